import polars as pl

from lb_agent.autopilot.audit_signals import audit_signals
from lb_agent.report.long_table import long_table
from lb_assets.cohort.design import Design


def test_a_rare_failed_check_is_named_by_its_value_unless_it_has_a_finding_of_its_own():
    flags = ["variants_are_deep,targets_are_deep", "haemoglobin_rna_is_usual,targets_are_deep", "targets_are_deep", ""]
    columns = {"sample_id": list("abcd"), "status": "ok", "qc_flags": flags, "variant_depth": [70, 900, 900, 900]}
    (signal,) = audit_signals({"samples": pl.DataFrame(columns)}, Design(), {})
    assert (signal.kind, signal.text) == ("failed_qc", "Outside the range of a check: a (variant depth 70).")


def test_a_table_that_is_cut_says_so():
    short, cut = (next(long_table(["Sample"], [["a"]] * rows, 1, "Calls")) for rows in (12, 301))
    assert (short.folded, len(cut.rows), cut.folded) == ("", 300, "Calls (300 of 301; samples.tsv has all)")
