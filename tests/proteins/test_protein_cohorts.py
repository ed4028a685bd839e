"""Pooling, precision, plates, blood cells and detection, in cohorts with known truth."""

import json

import numpy as np
import polars as pl
import pytest
from protein_files import adat, maxquant, measure, names, npx, olink_long, values_of
from scipy import stats

from lb_agent.cli import main
from lb_assets.assay.records import AssayResults
from lb_assets.assays.proteins.contract import FIBRINOGEN, PLATELETS, PROTEINS, RED_CELLS
from lb_assets.assays.proteins.protein_set import MARKERS, plate_effects
from lb_assets.assays.proteins.report import find_signals
from lb_assets.cohort.limits import fill_limits
from lb_assets.errors import InputError

TRUTH, SAMPLES = npx(30, 32), names(32)
GENES = [gene for panel in MARKERS.values() for gene in panel] + names(60, "G")


def write_sheet(folder, samples):
    pl.DataFrame({"sample_id": samples, "group": ["cancer", "healthy"] * (len(samples) // 2)}).write_csv(
        folder / "samples.csv"
    )


def plasma(seed=1, samples=24):
    random = np.random.default_rng(seed)
    return np.exp2(random.uniform(18, 28, (len(GENES), 1)) + random.normal(0, 0.6, (len(GENES), samples)))


def two_projects(folder, shared, second=TRUTH, plate="b"):
    olink_long(TRUTH[:, :22], SAMPLES[:22], PlateID="a").write_csv(folder / "one.csv")
    olink_long(second[:, 22 - shared :], SAMPLES[22 - shared :], PlateID=plate).write_csv(folder / "two.csv")
    return measure(folder)[1]


def test_bridging_removes_each_assays_shift(tmp_path):
    shifts = np.linspace(-2, 2, 30)
    output = two_projects(tmp_path, 8, TRUTH + shifts[:, None])
    (matrix,) = output.matrices
    np.testing.assert_allclose(values_of(matrix, SAMPLES), TRUTH)
    np.testing.assert_allclose(output.tables["protein_bridging"]["offset"], -shifts)


@pytest.mark.parametrize(("shared", "plate", "matrices"), [(3, "b", 2), (0, "a", 2), (0, "b", 1)])
def test_without_bridges_only_distinct_plates_are_pooled(tmp_path, shared, plate, matrices):
    assert len(two_projects(tmp_path, shared, plate=plate).matrices) == matrices


def test_other_people_under_the_same_ids_are_no_bridge(tmp_path):
    with pytest.raises(InputError, match="not bridging samples"):
        two_projects(tmp_path, 10, npx(30, 32, seed=5))


def test_a_file_for_each_panel_and_plate_gives_one_matrix(tmp_path):
    for first in (0, 15):
        for plate, own in (("a", slice(16)), ("b", slice(16, None))):
            part = olink_long(TRUTH[first : first + 15, own], SAMPLES[own], first, PlateID=plate, Panel=f"p{first}")
            part.write_csv(tmp_path / f"{plate}{first}.csv")
    state, output = measure(tmp_path)
    np.testing.assert_array_equal(values_of(output.matrices[0], SAMPLES), TRUTH)
    assert (len(output.matrices), state.design.batch) == (1, "PlateID")


def test_the_final_adat_is_used_and_versions_stay_apart(tmp_path):
    rfu = np.exp2(TRUTH + 5)
    (tmp_path / "a.adat").write_text(adat(3 * rfu[:, :9], SAMPLES[:9], steps="Raw RFU"))
    (tmp_path / "b.adat").write_text(adat(rfu[:, :9], SAMPLES[:9]))
    (tmp_path / "c.adat").write_text(adat(rfu[:, 9:14], SAMPLES[9:14], version="v5.0"))
    final, newer = measure(tmp_path)[1].matrices
    np.testing.assert_allclose(final.values, TRUTH[:, :9] + 5)
    assert newer.samples == SAMPLES[9:14]


def test_the_cv_is_that_of_unlogged_values(tmp_path):
    values = np.random.default_rng(0).normal(5, 0.3, (2, 400))
    olink_long(values, ["S1", *names(399, "SC")], SampleType=["SAMPLE"] + ["SAMPLE_CONTROL"] * 399).write_csv(
        tmp_path / "x.csv"
    )
    found = measure(tmp_path)[1].tables["protein_assays"]["cv"]
    np.testing.assert_allclose(found, stats.variation(np.exp2(values[:, 1:]), axis=1, ddof=1), rtol=0.03)


def test_a_plate_effect_is_told_from_a_group_effect():
    plates = ["a"] * 16 + ["b"] * 16
    expected = stats.false_discovery_control(stats.f_oneway(TRUTH[:, :16], TRUTH[:, 16:], axis=1).pvalue)
    np.testing.assert_allclose(plate_effects(TRUTH, plates, [""] * 32)[1], expected)
    labels, values = ["x"] * 12 + ["y"] * 18 + ["x"] * 2, TRUTH.copy()
    values[0, 16:] += 4
    values[1, np.array(labels) == "y"] += 4
    assert np.flatnonzero(plate_effects(values, plates, labels)[1] < 0.01).tolist() == [0]


def test_raw_intensities_are_normalised_and_zeros_are_missing(tmp_path):
    raw = np.outer(np.exp2(np.arange(15.0, 25)), [1, 2, 8])
    raw[0, 0] = 0
    maxquant(raw, names(3), prefix="Intensity").write_csv(tmp_path / "proteinGroups.txt", separator="\t")
    values = measure(tmp_path)[1].matrices[0].values
    assert np.isnan(values[0, 0])
    np.testing.assert_allclose(np.ptp(values[1:], axis=1), 0, atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_each_fault_of_handling_flags_its_own_sample_and_no_other(tmp_path, seed):
    values = plasma(seed)
    for column, (panel, folds) in enumerate({RED_CELLS: 8, PLATELETS: 8, FIBRINOGEN: 1 / 16}.items()):
        values[np.isin(GENES, list(MARKERS[panel])), column] *= folds
    values[:6, 1:] = 0  # red-cell proteins that only the haemolysed sample shows
    maxquant(values, names(24), GENES).write_csv(tmp_path / "proteinGroups.txt", separator="\t")
    flags = {name: list(PROTEINS.qc_flags(own)) for name, own in measure(tmp_path)[1].measures.items()}
    assert {name: own for name, own in flags.items() if own} == {
        "S1": ["red_cell_proteins_are_usual"],
        "S2": ["platelet_proteins_are_usual"],
        "S3": ["fibrinogen_is_usual"],
    }


def test_a_protein_of_cases_only_is_kept_and_found(tmp_path):
    values = plasma()
    values[-1, 1::2] = 0
    maxquant(values, names(24), GENES).write_csv(tmp_path / "proteinGroups.txt", separator="\t")
    write_sheet(tmp_path, names(24))
    state, output = measure(tmp_path)
    samples = pl.DataFrame({"sample_id": "S1", RED_CELLS: 0})
    (found,) = find_signals(AssayResults(state.settings(), state.design, samples, output.tables))
    assert found.features == output.matrices[0].features[-1:]
    assert output.tables["protein_detection"]["p"][-1] == pytest.approx(stats.fisher_exact([[12, 0], [0, 12]]).pvalue)


def test_a_value_under_another_plates_limit_is_not_called_undetected(tmp_path):
    levels = ["<50", *["90", "20"] * 15, "20"]
    table = {"sample_id": SAMPLES, "HE4 (pg/mL)": levels, "OPN (pg/mL)": np.exp2(TRUTH[0])}
    pl.DataFrame(table | {"group": ["healthy", "cancer"] * 16}).write_csv(tmp_path / "panel.csv")
    detection = measure(tmp_path)[1].tables.get("protein_detection")
    assert detection is None or not detection["padj"].count()


def test_values_under_the_limit_stay_as_measured(tmp_path):
    olink_long(TRUTH, SAMPLES, LOD=5.0).write_csv(tmp_path / "npx.csv")
    write_sheet(tmp_path, SAMPLES)
    output = measure(tmp_path)[1]
    np.testing.assert_array_equal(values_of(output.matrices[0], SAMPLES), TRUTH)
    np.testing.assert_array_equal(output.tables["protein_detection"]["detected_case"], (TRUTH[:, ::2] >= 5).sum(axis=1))


@pytest.mark.parametrize("under", ["as measured", "the limit", "blank", "<LOD"])
def test_limits_that_differ_between_the_groups_plates_give_no_difference(tmp_path, under):
    true, samples, limits = npx(30, 120), names(120), np.tile([5.5, 3.5], 60)
    table, is_under = olink_long(true, samples, LOD=limits), pl.col("NPX") < pl.col("LOD")
    stand_in = {"as measured": pl.col("NPX"), "the limit": pl.col("LOD"), "blank": None, "<LOD": pl.lit("<LOD")}[under]
    table.with_columns(NPX=pl.when(is_under).then(stand_in).otherwise("NPX")).write_csv(tmp_path / "npx.csv")
    write_sheet(tmp_path, samples)
    output = measure(tmp_path)[1]
    values = values_of(fill_limits(output.matrices[0]), samples)
    np.testing.assert_array_equal(values[true > limits], true[true > limits])
    assert np.isfinite(values).all() and abs(values[:, ::2].mean() - values[:, 1::2].mean()) < 0.1
    assert output.tables["protein_detection"]["padj"].min() > 0.05


def test_a_difference_that_is_haemolysis_does_not_survive_its_follow_up(tmp_path):
    folder, out, values = tmp_path / "study", tmp_path / "out", plasma(samples=18)
    folder.mkdir()
    burst = np.random.default_rng(2).normal(0, 0.7, 18) + np.tile([3, 0], 9)
    values[np.r_[:12, -10:0]] *= np.exp2(burst)
    maxquant(values, names(18), GENES).write_csv(folder / "proteinGroups.txt", separator="\t")
    write_sheet(folder, names(18))
    main(["run", str(folder), "--out", str(out)], standalone_mode=False)
    assert "group_effect" in {found["kind"] for found in json.loads((out / "summary.json").read_text())["findings"]}
    report = (out / "report.md").read_text()
    assert "may only reflect blood handling or plate" in report
    assert "a marker of blood handling" in report


def test_a_table_that_was_saved_twice_counts_once(tmp_path):
    table = pl.DataFrame({"feature_id": names(30, "P000")} | dict(zip(SAMPLES, np.exp2(TRUTH).T, strict=True)))
    table.write_csv(tmp_path / "rounded_proteins.csv", float_precision=2)
    table.write_csv(tmp_path / "whole_proteins.csv")
    assert [matrix.info.name for matrix in measure(tmp_path)[1].matrices] == ["whole_proteins"]


def test_a_flag_on_one_platform_is_not_hidden_by_another(tmp_path):
    olink_long(TRUTH[:, :4], SAMPLES[:4], QC_Warning=["Warning", *["Pass"] * 3]).write_csv(tmp_path / "npx.csv")
    rfu = {f"seq.{3000 + row}.1": own for row, own in enumerate(np.exp2(TRUTH + 5))}
    pl.DataFrame({"SampleId": SAMPLES, "RowCheck": "PASS"} | rfu).write_csv(tmp_path / "rfu.csv")
    assert [name for name, own in measure(tmp_path)[1].measures.items() if own["protein_vendor_flags"]] == ["S1"]
