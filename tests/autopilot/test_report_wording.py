from dataclasses import replace

import polars as pl
import pytest

from lb_agent.autopilot.audit_signals import audit_signals
from lb_agent.autopilot.effect_signals import effect_signals
from lb_assets.assay.blocks import long_table
from lb_assets.assay.records import AssayResults
from lb_assets.cohort.stats.effects import matrix_effects
from lb_assets.study.design import Design
from lb_assets.study.matrix_info import MatrixInfo


def test_a_rare_failed_check_is_named_by_its_value_unless_it_has_a_finding_of_its_own():
    flags = ["variants_are_deep,targets_are_deep", "haemoglobin_rna_is_usual,targets_are_deep", "targets_are_deep", ""]
    columns = {"sample_id": list("abcd"), "status": "ok", "qc_flags": flags, "variant_depth": [70, 900, 900, 900]}
    (signal,) = audit_signals({"samples": pl.DataFrame(columns)}, Design(), {})
    assert (signal.kind, signal.text) == ("failed_qc", "Outside the range of a check: a (variant depth 70).")


def test_a_table_that_is_cut_says_so():
    short, cut = (next(long_table(["Sample"], [["a"]] * rows, 1, "Calls")) for rows in (12, 301))
    assert (short.folded, len(cut.rows), cut.folded) == ("", 300, "Calls (300 of 301; samples.tsv has all)")


@pytest.mark.parametrize(("padj", "is_named"), [(0.02, True), (0.2, False)])
def test_a_difference_just_short_of_a_finding_is_named_as_weak_evidence(padj, is_named):
    numbers = {"difference": 1.0, "effect_size": 0.9, "effect_ci_low": 0.2, "effect_ci_high": 1.5, "padj": padj}
    contrast = pl.DataFrame(
        {"matrix": "m", "feature_id": "CEA", "p": 0.002, "p_cautious": 0.002, "beta_difference": None} | numbers
    )
    tables = {"group_contrast": contrast, "matrix_effects": matrix_effects(contrast)}
    design, infos = Design(case=["cancer"], control=["healthy"]), {"m": MatrixInfo(name="m", title="m")}
    (signal,) = effect_signals(tables, design, infos)
    assert signal.kind == "no_effect"
    assert signal.details.get("nearest", "").startswith("CEA, higher in cancer") == is_named


def test_calls_are_counted_as_people():
    samples = pl.DataFrame({"sample_id": list("abcd"), "label": ["cancer", "cancer", "cancer", "healthy"]})
    results = AssayResults(None, Design(label="group", case=["cancer"], control=["healthy"]), samples, {})
    calls = {"a": True, "b": False, "c": False, "d": False}
    assert results.tally(calls) == "1 of 3 cancer and 0 of 1 healthy samples"
    serial = replace(results, people={"a": "Ann", "b": "Ann", "c": "Bob", "d": "Cy"})
    assert serial.tally(calls) == "1 of 2 cancer and 0 of 1 healthy people (in 1 of 4 samples)"
    unlabelled = replace(results, samples=samples.with_columns(label=pl.Series(["cancer", None, None, "healthy"])))
    assert unlabelled.tally(calls) == "1 of 1 cancer and 0 of 1 healthy samples"
    assert unlabelled.tally(calls | {"b": True}).endswith("healthy samples, and in 1 sample of neither group")
