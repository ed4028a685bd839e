"""Technical measures, families of IDs and markers against the label, and what is left of an effect without them."""

import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from assay_stages import measured
from cohort_builders import cohort_of, signals
from cohorts import write_sheet

from lb_agent.autopilot.stages import AGENDA, answer_concept
from lb_agent.report.findings import findings_section
from lb_agent.report.headline import headline
from lb_agent.report.results import load_results
from lb_assets.assay.registry import FEATURE_BOOK, is_finding
from lb_assets.cohort.audits.id_families import with_id_families
from lb_assets.cohort.audits.ties import audit_ties
from lb_assets.cohort.follow_ups import robustness
from lb_assets.cohort.follow_ups.confounding import adjust, within_strata
from lb_assets.cohort.units import ID_FAMILY, Variable, comparison_units
from lb_assets.formats.genes import symbols_by_id
from lb_assets.workspace.registry import find_dataset, register
from lb_assets.workspace.stage import run_stage

PEOPLE = np.arange(60)
IS_CASE = PEOPLE < 30
GROUPS = {"group": np.where(IS_CASE, "cancer", "healthy")}


def moved_by(cause, **columns):
    values = np.random.default_rng(1).normal(size=(100, 60))
    values[:20] += cause
    return cohort_of(values, GROUPS | columns)


def with_measure(cohort, numbers, negligible=0):
    samples = cohort.samples.with_columns(lysis=pl.Series(numbers))
    return replace(cohort, samples=samples, technical_measures={"lysis": negligible})


def families(cohort):
    return [cells.get(ID_FAMILY) for cells in with_id_families(cohort).sheet.values()]


def test_contracts_declare_only_measures_of_their_own():
    for spec in FEATURE_BOOK.values():
        assert set(spec.negligible) <= set(spec.technical_measures) <= {m.name for m in spec.measures if not m.compared}


@pytest.mark.parametrize(
    ("tie", "noise", "is_real", "verdict"),
    [
        (2, 0.1, False, "does_not_hold"),
        (2, 1.2, False, "inseparable"),  # most of the effect remains, only because the measure is noisy
        (2, 0.1, True, "holds"),
        (5, 0.1, True, "inseparable"),
    ],
)
def test_a_result_holds_only_where_the_measure_could_have_explained_it(tie, noise, is_real, verdict):
    rng = np.random.default_rng(2)
    handling = tie * IS_CASE + rng.normal(size=60)
    cohort = with_measure(moved_by(2 * IS_CASE if is_real else handling), np.exp(handling + rng.normal(0, noise, 60)))
    assert audit_ties(cohort).select("column", "flagged", "inseparable").rows() == [("lysis", True, tie == 5)]
    assert within_strata(cohort, column="lysis").verdict == verdict


def test_a_negligible_difference_in_a_measure_is_no_tie():
    assert isinstance(audit_ties(with_measure(moved_by(IS_CASE), 0.001 * IS_CASE, negligible=0.01)), str)


def test_ages_that_do_not_overlap_are_not_extrapolated_across():
    cohort = moved_by(2 * IS_CASE, age=80 - PEOPLE)
    assert within_strata(cohort, column="age").verdict == "inseparable"
    assert robustness.test_robustness(cohort, matrix="table").verdict == "inseparable"


def test_two_follow_ups_give_one_share_of_the_effect():
    batch = IS_CASE ^ (PEOPLE % 5 == 0)
    values = np.random.default_rng(1).normal(size=(100, 60))
    values[:20] += 2 * IS_CASE - 1.5 * batch
    values[20:60] += 0.5 * IS_CASE + 2 * batch
    cohort = cohort_of(values, GROUPS | {"batch": batch})
    texts = within_strata(cohort, column="batch").text, robustness.test_robustness(cohort, matrix="table").text
    assert len({re.search(r"\d+% of the effect", text)[0] for text in texts}) == 1


def test_the_share_is_of_the_effect_in_the_main_model():
    rng, units = np.random.default_rng(0), comparison_units(moved_by(0))
    batch, age = IS_CASE ^ (PEOPLE % 4 == 0), rng.normal(size=60) + IS_CASE
    score = IS_CASE + age - batch + rng.normal(size=60)
    before, after = (sm.OLS(score, np.column_stack([IS_CASE, np.ones(60), batch, *more])).fit() for more in ([], [age]))
    result = adjust(score, units, [Variable("age", age, None)], [Variable("batch", batch * 1.0, ["a", "b"])])
    assert result.retained == pytest.approx(after.params[0] / before.params[0])


@pytest.mark.parametrize(
    ("usual", "other"),
    [
        ("S{:02}", "BB{:02}"),
        ("pt_{}", "pt_{}_merged"),
        ("lab-cf-{}", "lab-ext-cf-{}"),
        ("X-{}", "X_{}"),
        ("P{}", "P{}_v2"),
        ("{}_210304_cf", "{}_220611_cf"),
        ("SRR1082{:03}", "SRR1551{:03}"),
    ],
)
def test_a_family_counts_only_where_its_data_differ(usual, other):
    is_other = PEOPLE >= 40
    ids = [(other if own else usual).format(number + 100) for number, own in zip(PEOPLE, is_other, strict=True)]
    found = families(moved_by(is_other, sample_id=ids))
    assert len(set(found)) == len(set(zip(found, is_other, strict=True))) == 2
    assert not any(families(moved_by(2 * IS_CASE, sample_id=ids)))


@pytest.mark.parametrize(
    ("names", "columns"),
    [
        (["PT_{}", "PT_{}", "HD_{}", "HD_{}"], {}),
        (["Breast-{}", "Lung-{}", "Control-{}", "Control-{}"], {}),
        (["BC-{}", "OV-{}", "HD-{}", "HD-{}"], {}),
        (["ColonCancer{}", "LungCancer{}", "H{}", "H{}"], {}),
        (["CRC_1{:03}", "LUNG_2{:03}", "CTRL_3{:03}", "CTRL_3{:03}"], {}),
        (["AA{}", "BB{}", "H{}", "H{}"], {"primary": np.repeat(["colon", "lung", "", ""], 15)}),
        (["early{}", "late{}", "HD{}", "HD{}"], {"stage": np.repeat(["I", "IV", "", ""], 15)}),
        (["S{}_T1", "S{}_T2", "S{}_T1", "S{}_T1"], {}),
        (["S{}", "S{}_rep2", "S{}", "S{}"], {}),
    ],
)
def test_groups_subtypes_times_and_replicates_are_no_families(names, columns):
    ids = [names[number // 15].format(number) for number in PEOPLE]
    assert not any(families(moved_by(IS_CASE * (1 + PEOPLE // 15), sample_id=ids, **columns)))


def test_a_family_of_two_diagnoses_is_named_for_both():
    names = np.repeat(["CRC_", "LUNG_", "EXT_", "H_"], [10, 10, 10, 30])
    found = families(moved_by(2 * (names == "EXT_"), sample_id=[f"{name}{at}" for at, name in enumerate(names)]))
    assert set(found) == {"CRC/H/LUNG_*", "EXT_*"}


def test_a_serial_number_is_not_taken_for_the_number_of_a_run():
    is_other = (PEOPLE >= 10) & IS_CASE
    ids = [f"P{number}_run{1 + own}" for number, own in zip(PEOPLE, is_other, strict=True)]
    assert families(moved_by(is_other, sample_id=ids)) == [f"P*_run{1 + own}" for own in is_other]


@pytest.mark.parametrize(("shifts", "verdict"), [((2, 4, 0), "described"), ((0, 3, 0), "does_not_hold")])
def test_families_of_one_group_are_each_set_against_the_other_group(shifts, verdict):
    names, cause = (np.repeat(own, [10, 20, 30]) for own in (["Mamma", "Darm", "Gesund"], shifts))
    cohort = moved_by(cause, sample_id=[f"{name}_{number}" for number, name in enumerate(names)])
    answer = within_strata(cohort, column=ID_FAMILY)
    assert answer.verdict == verdict
    shares = dict(answer.tables["effects"].select("family", "retained").rows())
    assert shares["Mamma_*"] == pytest.approx(shifts[0] / cause[IS_CASE].mean(), abs=0.1)
    assert not any(signal.details.get("inseparable") for signal in signals(cohort))


def test_a_very_noisy_measure_does_not_clear_a_technical_effect():
    rng, units, verdicts = np.random.default_rng(0), comparison_units(moved_by(0)), []
    for _ in range(100):
        handling = rng.uniform(1.2, 3) * IS_CASE + rng.normal(size=60)
        measure = Variable("lysis", handling + rng.normal(0, np.sqrt(0.7 / 0.3), 60), None)
        verdicts.append(replace(adjust(handling + rng.normal(0, 0.2, 60), units, [measure]), by_proxy=True).verdict)
    assert verdicts.count("holds") <= 5


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("marker", ["TIMP1", "serum Osteopontin", "cancer_antigen_125", "disease_index", "RUNX3", "DNA yield"]),
        ("confounder", ["BMI", "hours_to_spin", "dup_level", "Read1", "Raw_Data", "Wartezeit", "DV200"]),
    ],
)
def test_analytes_are_told_from_what_befell_a_sample(kind, names):
    numbers = np.exp(2 * IS_CASE + np.random.default_rng(0).normal(size=(len(names), 60)))
    assert set(audit_ties(moved_by(0, **dict(zip(names, numbers, strict=True))))["kind"]) == {kind}


def test_sparse_counts_make_no_family_of_a_few_people():
    ids = [f"{'AA' if number < 25 else 'BB' if number < 30 else 'CC'}{number}" for number in PEOPLE]
    for seed in range(3):
        counts = np.random.default_rng(seed).poisson(0.6, (3000, 60)) + 0.0
        cohort = cohort_of(counts, GROUPS | {"sample_id": ids, "stage": np.where(IS_CASE, PEOPLE % 2 + 1, 0)})
        raw = replace(cohort.matrices["table"], values=counts)
        assert not any(families(replace(cohort, matrices={"table": raw})))


def test_a_measurement_is_a_marker_and_what_restates_the_label_is_a_leak():
    rng = np.random.default_rng(0)
    high = 5 * IS_CASE + rng.normal(size=(5, 60))
    columns = dict(zip(["ctDNA score", "max_VAF", "IL6 (pg/mL)", "library_conc", "predicted"], high, strict=True))
    columns |= {"location": np.where(IS_CASE, rng.choice(["left", "right"], 60), ""), "No.": PEOPLE + 1}
    columns |= {"lesions_cm": IS_CASE * rng.uniform(1, 9, 60), "smoking_score": high[0][::-1], "DFS": high[1]}
    raised = signals(moved_by(0, **columns))
    assert {(signal.kind, column) for signal in raised if is_finding(signal) for column in signal.columns} == {
        ("marker", "ctDNA score"), ("marker", "max_VAF"), ("marker", "IL6 (pg/mL)"), ("confounder", "library_conc"),
        ("label_leak", "predicted"), ("label_leak", "location"), ("label_leak", "lesions_cm"),
        ("confounder", "smoking_score"),
    }  # fmt: skip


def test_platelets_that_part_the_groups_reach_the_headline(tmp_path):
    rng, ids = np.random.default_rng(0), [f"S{number}" for number in range(14)]
    means = rng.lognormal(5, 1, (300, 1)) * rng.lognormal(0, 0.2, (300, 14))
    means[:30, ::2] *= 5
    genes = ["PPBP", "PF4", *sorted(set(symbols_by_id().values()))[:298]]
    (folder := tmp_path / "in").mkdir()
    pl.DataFrame({"gene": genes} | dict(zip(ids, rng.poisson(means).T, strict=True))).write_csv(folder / "cfrna.csv")
    write_sheet(folder, ids, group=["cancer", "healthy"] * 7)
    register(dataset := find_dataset(folder, out=tmp_path / "out"))
    for _ in range(2):
        for stage in [*AGENDA.ancestors(), AGENDA]:
            run_stage(stage, dataset)
        results = load_results(dataset)
        assert re.search("Platelet RNA.* cannot be told apart", headline(results).text)
        for concept in results.agenda.pending:
            answer_concept(dataset, concept.run_name)
    assert not results.agenda.pending
    assert "depth" not in headline(results).text  # the changed genes alone made those libraries larger
    assert "The result holds" not in str(list(findings_section(results)))
    assert "passed" not in headline(results).text


def test_liver_cancer_cannot_be_told_from_platelets(shared_data, tmp_path):
    cohort, _ = measured(shared_data / "tables/cfrna_gse142987", tmp_path, "cell_free_rna")
    assert "platelet_rna_fraction" in audit_ties(cohort).filter("flagged", "inseparable")["column"]


def test_the_families_of_loy_and_metdecode(shared_data, tmp_path):
    loy, _ = measured(shared_data / "tables/cfrna_loy2024", tmp_path / "loy", "cell_free_rna", case=["MISC"])
    assert set(families(loy)) - {None} == {"cfrna_kd_*", "cfrna_kd_*_trimmed", "prevail_cu_cfrna_*"}

    table = pl.read_csv(shared_data / "methylation/metdecode_plasma/cfdna.tsv", separator="\t")
    ids = [name.removesuffix("_METH") for name in table.columns if name.endswith("_METH")]
    levels = table.select(pl.col(f"{name}_METH") / pl.col(f"{name}_DEPTH") for name in ids).to_numpy()
    groups = ["control" if name.startswith("Control") else "cancer" for name in ids]
    found = families(cohort_of(levels, {"sample_id": ids, "group": groups}))
    assert found == ["Control-GRP-GC*" if "GRP" in name else "*-GC*" for name in ids]


def test_cancerseek_measurements_are_markers(shared_data, tmp_path):
    cohort, _ = measured(shared_data / "tables/cancerseek", tmp_path, "proteins", control=["Normal"])
    kinds = dict(audit_ties(cohort).select("column", "kind").rows())
    markers = ("Ω score", "Mutant allele frequency (%)", "Plasma DNA concentration (ng/mL)")
    assert {kinds[column] for column in markers} == {"marker"}
    assert kinds["CancerSEEK Logistic Regression Score"] == kinds["AJCC Stage"] == "label_leak"
