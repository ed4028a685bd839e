"""What small RNAs find and report: haemolysis in each class, and whether it is tied to the groups."""

from collections.abc import Iterator

import polars as pl

from lb_assets.assay.blocks import Block, Paragraph, Table
from lb_assets.assay.findings import ResultSignal
from lb_assets.assay.headline import Doubt, Gravity, Statement
from lb_assets.assay.records import AssayResults
from lb_assets.assay.standard import HAEMOLYSIS
from lb_assets.assays.small_rna.contract import DELTA_CQ_LIMIT, SCORE_LIMIT
from lb_assets.wording import counted, listing

_RULES = {"haemolysis_score": ("score", SCORE_LIMIT), "haemolysis_delta_cq": ("ΔCq", DELTA_CQ_LIMIT)}
_MAX_CLASSES = 6
_CALLS = ("clear", "suspect", "haemolysed", None)
_TIED_P = 0.01


def find_signals(results: AssayResults) -> Iterator[ResultSignal]:
    if "small_rna_tables" not in results.tables:
        return
    judged = results.samples.drop_nulls("haemolysis_call").with_columns(red=pl.col("haemolysis_call") == "haemolysed")
    if not len(red := judged.filter("red").sort(list(_RULES), descending=True, nulls_last=True)):
        return
    named = (f"{row['sample_id']} ({_evidence(row)})" for row in red.rows(named=True))
    text = f"Red-cell miRNAs are raised in {len(red):,} of {counted(len(judged), 'sample')}: {listing(named, 5)}."
    classes = judged.drop_nulls("label").group_by("label").agg(pl.sum("red"), pl.len()).sort("label")
    if 1 < len(classes) <= _MAX_CLASSES:
        text += f" By group, that is {listing(f'{count} of {size} {label}' for label, count, size in classes.rows())}."
    yield HAEMOLYSIS.signal(
        text,
        subject="small_rna",
        source="samples.tsv",
        samples=red["sample_id"].to_list(),
    )


def _evidence(row: dict) -> str:
    over = (f"{title} {row[name]:.1f}" for name, (title, limit) in _RULES.items() if (row[name] or 0) >= limit)
    return ", ".join(over) or "in a second table"


def headline(results: AssayResults) -> list[Statement]:
    from scipy.stats import fisher_exact

    design, judged = results.design, results.samples.drop_nulls("haemolysis_call")
    sides = [judged.filter(pl.col("label").is_in(side))["haemolysis_call"] for side in (design.case, design.control)]
    red = [int((calls == "haemolysed").sum()) for calls in sides]
    counts = [[count, len(calls) - count] for count, calls in zip(red, sides, strict=True)]
    if fisher_exact(counts).pvalue >= _TIED_P:
        return []
    text = (
        f"Haemolysis differs between the groups ({red[0]} of {len(sides[0])} {design.case_name}, {red[1]} of "
        f"{len(sides[1])} {design.control_name}), which alone changes many miRNAs."
    )
    return [Doubt(text, Gravity.GRAVE)]


def report_blocks(results: AssayResults) -> Iterator[Block]:
    measured = list(results.measures)
    samples = results.samples.filter(pl.col("sample_id").is_in(measured))
    if not samples["haemolysis_call"].count():
        return
    described = results.tables["small_rna_tables"]
    for rule in described["haemolysis_rule"].drop_nulls().unique(maintain_order=True):
        yield Paragraph(f"Haemolysis was judged by {rule}.")
    calls = [call for call in _CALLS if call in ("clear", "haemolysed", *samples["haemolysis_call"])]
    rows = [
        [own["label"][0] or "no label", *(f"{own['haemolysis_call'].to_list().count(call):,}" for call in calls)]
        for own in samples.sort("label", nulls_last=True).partition_by("label")
    ]
    yield Table(["Class", *((call or "not assessed").capitalize() for call in calls)], rows, range(1, len(calls) + 1))
