import shutil

import polars as pl
import pytest
from cohorts import lb, read_tsv, summary
from sklearn.metrics import roc_auc_score


def test_a_model_of_one_cfmedip_cohort_scores_the_other(shared_data, tmp_path):
    source = shared_data / "tables" / "cfmedip_gastric"
    for cohort in ("cohort1", "cohort2"):
        (tmp_path / cohort).mkdir()
        for name in (f"counts_{cohort}.csv.gz", "samples.csv"):
            shutil.copyfile(source / name, tmp_path / cohort / name)
    lb("run", tmp_path / "cohort1", "--assay", "cfmedip", "--budget", 0, "--out", tmp_path / "model")
    scoring = ("predict", tmp_path / "model", tmp_path / "cohort2", "--assay", "cfmedip", "--budget", 0)
    lb(*scoring, "--out", tmp_path / "scored")

    groups = dict(pl.read_csv(source / "samples.csv", columns=["Sample", "Group"]).rows())
    scores = [row for row in read_tsv(tmp_path / "scored" / "tables" / "predictions.tsv") if row["sample_id"] != "ZXP7"]
    auc = roc_auc_score([groups[row["sample_id"]] == "Cancer" for row in scores], [float(r["score"]) for r in scores])
    found = summary(tmp_path / "scored")
    assert (len(scores), found["models"][0]["auc"]) == (46, pytest.approx(auc))
    assert auc > 0.93
    assert [own["samples"] for own in found["findings"] if own["kind"] == "shared_sample"] == [["ZXP7"]]
    assert "The groups seem to differ in source" in summary(tmp_path / "model")["headline"]
    assert "tied to Age" in found["headline"]  # too few share a prefix here to show that their data differ
    confounders = [own["columns"] for own in summary(tmp_path / "model")["findings"] if own["kind"] == "confounder"]
    assert len(confounders) < 10
    assert any({"Raw_Data", "Mapped_Reads", "Read1", "depth"} <= set(columns) for columns in confounders)
