"""A selected region is answered in the plotted quantity, for the sample shown, against the controls."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from bin_counts import GRID, write_counts, write_gc
from cohorts import write_sheet
from scipy import stats

from lb_agent import run_autopilot
from lb_agent.autopilot.requests import FollowUpRequest, compile_goal, question_of
from lb_assets.assay.registry import FEATURE_BOOK, FOLLOW_UPS, genome_figures
from lb_assets.assays.copy_number.region import copy_number_region
from lb_assets.cohort.data import Matrix, MatrixInfo
from lb_assets.cohort.follow_ups.answer import Unanswerable
from lb_assets.cohort.follow_ups.region import Region, answer_region, matrix_bins
from lb_assets.stages.inputs import load_state
from lb_assets.stages.matrices import load_cohort
from lb_assets.workspace.registry import dataset_at

NAMES = [f"S{number}" for number in range(8)]
GAIN, BESIDE = "chr2:20000000-50000000", "chr2:50000000-80000000"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Read counts alone. Three cases have one gain, and five controls have none."""
    root = tmp_path_factory.mktemp("regions")
    starts = GRID.table["start"].to_numpy()
    copies = np.where((GRID.chroms == "chr2") & (starts >= 20e6) & (starts < 50e6), 4, 2)
    for seed, name in enumerate(NAMES):
        write_counts(root / "in" / f"{name}.wig", 0.3 * (seed < 3), copies, seed=seed)
    write_sheet(root / "in", NAMES, group=["cancer"] * 3 + ["healthy"] * 5)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LB_HOME", str(root / "home"))
        run_autopilot(root / "in", out=root / "out", gc=write_gc(root), budget=0)
        dataset = dataset_at(root / "out")
        return load_state(dataset), load_cohort(dataset), pl.read_parquet(root / "out/matrices/copy_ratios.parquet")


def answer(study, region, samples=()):
    question = question_of(FollowUpRequest(kind="region_detail", region=region, samples=list(samples)), study[0])
    return FOLLOW_UPS[question.kind].answer.load()(study[1], **question.parameters)


def region_means(ratios):
    names = [f"chr2:{start}000000-{start + 1}000000" for start in range(20, 50)]
    return ratios.filter(pl.col("feature_id").is_in(names)).select(NAMES).mean().row(0)


def test_a_gain_in_read_counts_is_set_against_the_controls(study):
    found, means = answer(study, GAIN, ["S1"]), region_means(study[2])
    (row,) = found.tables["samples"].to_dicts()
    assert row["value"] == pytest.approx(means[1], rel=1e-4) == pytest.approx(np.log2(1.3), abs=0.03)
    assert row["p"] == pytest.approx(stats.ttest_ind(means[1:2], means[3:]).pvalue, rel=1e-2)
    assert found.text.startswith(f"In chr2:20-50 Mb, S1 has a log2 copy ratio of {means[1]:.2f} (30 bins)")
    assert "in 5 controls: higher" in found.text and found.text.endswith("a gain of chr2:20-50 Mb.")


def test_a_gain_beside_the_region_does_not_speak_for_it(study):
    text = answer(study, BESIDE, ["S1"]).text
    assert "not clearly different" in text.partition("Outside it")[0] and "Outside it" in text
    assert text.endswith("No gain or loss was called there.")


def test_a_control_is_not_its_own_reference_and_groups_are_compared_without_samples(study):
    assert "in 4 controls: not clearly different" in answer(study, GAIN, ["S5"]).text
    means, text = region_means(study[2]), answer(study, GAIN).text
    assert f"is higher in cancer: {np.mean(means[:3]):.2f} in 3 people" in text and "a gain in 3 samples" in text


def test_a_region_without_data_is_not_assessed(study):
    with pytest.raises(Unanswerable, match="Not assessed: S1 has no log2 copy ratio in chr2:900-910 Mb"):
        answer(study, "chr2:900-910Mb", ["S1"])


def test_a_control_with_a_gap_is_not_shifted_by_it(study):
    values = np.array([[10.0], [0.0]]) + np.linspace(-0.01, 0.01, 8)
    values[0, 4], values[:, 0] = np.nan, np.nan
    matrix = Matrix(MatrixInfo(name="m", title="M"), ["1:0-10", "1:10-20"], NAMES, values)
    found = answer_region(study[1], matrix_bins(matrix, Region("chr1", 0, 20), "score"), ["S0", "S1"])
    assert found.tables["samples"]["their_mean"].to_list() == [None, pytest.approx(5, abs=0.01)]
    assert "S0 was not assessed" in found.text


def test_a_goal_and_each_figure_find_their_assay(study):
    assert [question.kind for question in compile_goal("show chr2:20-50Mb", study[0]).questions] == [
        "copy_number_region"
    ]
    for figure, expected in {
        "copy_number_genome_2": [("copy_number_region", "copy_ratios")],
        "short_long_ratio": [("region_detail", "short_long_ratio")],
        "track_heatmap_h3k4me3": [("track_region", "track_bins_h3k4me3")],
        "projections": [],
    }.items():
        pairs = [(card.kind, own.matrix_of(figure)) for card, own in genome_figures(FEATURE_BOOK)]
        assert [pair for pair in pairs if pair[1]] == expected


def test_imported_segments_stand_in_for_bins(study):
    levels = {"sample_id": NAMES, "chrom": "chr2", "start": 0, "end": 35_000_000, "log2": np.arange(8) / 10}
    cohort = replace(study[1], matrices={}, tables={"imported_segments": pl.DataFrame(levels)})
    text = copy_number_region(cohort, region=GAIN, matrix="copy_ratios", samples=["S1"]).text
    assert "S1 has a log2 copy ratio of 0.10 (5 bins), against 0.50 in 5 controls" in text
