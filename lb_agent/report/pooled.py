"""The joint report's sections on the pooled effects, and on each study left out of training."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from lb_assets.assay.blocks import Block, Bullets, Heading, Paragraph, Picture, Table
from lb_assets.cohort.stats.effects import FEATURE_FDR
from lb_assets.cohort.studies.joint import HETEROGENEOUS, LEFT_OUT, POOLED, Pooled, counts_text
from lb_assets.wording import interval, listing, p_value

_TOP_FEATURES = 8


def pooled_sections(pooled: Pooled, pictures: list[Picture]) -> Iterator[Block]:
    yield Heading("Pooled effects")
    if not pooled.sets:
        yield Paragraph(" ".join(["Not assessed.", *pooled.notes]))
        return
    for facts in pooled.sets:
        yield from _effects_section(facts, pooled.tables[POOLED].filter(matrix=facts["matrix"]), pooled.titles)
    if pooled.notes:
        yield Bullets(pooled.notes)
    yield Paragraph(
        "Effects are Hedges' g. The common effect and its p-value describe these studies. The random-effects mean "
        "allows for studies that differ, so among two or three its interval is wide. I² is the share of the "
        f"effects' variance that is no sampling error. Features differ at a false discovery rate of {FEATURE_FDR:.0%}, "
        f"and studies disagree at p < {HETEROGENEOUS} by Cochran's Q. tables/{POOLED}.tsv has every feature.",
        "small",
    )
    yield from pictures
    yield from _left_out_section(pooled.tables[LEFT_OUT])


def _effects_section(facts: dict[str, Any], table: pl.DataFrame, titles: dict[str, str]) -> Iterator[Block]:
    yield Paragraph(f"{facts['matrix']}, over {listing(facts['sources'], 12)}: {counts_text(facts)}")
    rows = [
        [
            titles.get(row["feature_id"], row["feature_id"]),
            f"{row['same_direction']} of {row['studies']}",
            _interval(row, "effect", "ci_low", "ci_high"),
            p_value(row["padj"]),
            f"{row['common_effect']:z.2f}",
            p_value(row["padj_common"]),
            f"{row['i2']:.0%}",
        ]
        for row in table.head(_TOP_FEATURES).rows(named=True)
    ]
    effects = ["Random effects (95% CI)", "Adjusted p", "Common effect", "Its adjusted p"]
    yield Table(["Feature", "Same direction", *effects, "I²"], rows, range(1, 7))


def _left_out_section(table: pl.DataFrame) -> Iterator[Block]:
    yield Heading("Each study left out of training")
    rows = [
        [
            row["matrix"],
            row["left_out"],
            f"{row['cases']:,} and {row['controls']:,}",
            _interval(row, "auc", "auc_low", "auc_high"),
            *("too few controls" if own is None else f"{own:.0%}" for own in calls),
        ]
        for row in table.drop_nulls("auc").rows(named=True)
        for calls in [(row["sensitivity_at_95"], row["specificity_at_95"])]
    ]
    if rows:
        columns = ["Matrix", "Left out", "Cases and controls", "AUC (95% CI)", "Sensitivity", "Specificity"]
        yield Table(columns, rows, range(2, 6))
        yield Paragraph(
            "A model of the features that all share was trained on the other studies, with its threshold set for 95% "
            "specificity there. A lower specificity here means that the threshold does not carry over.",
            "small",
        )
    if reasons := table.drop_nulls("not_assessed").select("left_out", "not_assessed").rows():
        yield Bullets([f"{study} was not assessed. {reason}" for study, reason in reasons])


def _interval(row: dict[str, Any], name: str, low: str, high: str) -> str:
    return interval(row[name], row[low], row[high], "z.2f")
