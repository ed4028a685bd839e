"""What tissue of origin finds, follows up and reports: each tissue's share, and its rises against the controls.

A real rise shows in either half of the markers.
"""

from collections.abc import Iterator

import polars as pl

from lb_assets.assay.blocks import Block, Table, long_table
from lb_assets.assay.findings import ResultSignal
from lb_assets.assay.headline import Conclusion, Doubt, Statement
from lb_assets.assay.records import AssayResults
from lb_assets.assays.tissue_of_origin.contract import LEAST_GOOD_FIT, RAISED, UNKNOWN
from lb_assets.cohort.data import Cohort
from lb_assets.cohort.follow_ups.answer import Answer, Verdict
from lb_assets.study.labels import control_classes
from lb_assets.wording import counted, interval, listing

_COHORT_P = 0.05
_MAX_GROUPS, _MAX_NAMED = 6, 3
_NOTABLE_UNKNOWN = 0.01
_NONE = 0.0005  # shown as 0.0%


def find_signals(results: AssayResults) -> Iterator[ResultSignal]:
    """A few rises among many samples are expected by chance, so a tissue's clearest must allow for their number."""
    if "tissue_fractions" not in results.tables:
        return
    fitting = results.samples.filter(pl.col("atlas_fit") >= LEAST_GOOD_FIT).select("sample_id")
    judged = results.tables["tissue_fractions"].drop_nulls("p").join(fitting, on="sample_id", maintain_order="left")
    for own in judged.filter("raised").sort("p", maintain_order=True).partition_by("tissue"):
        if own["p"][0] * len(judged) < _COHORT_P:
            tissue = own["tissue"][0]
            named = (f"{sample} ({fraction:.1%})" for sample, fraction in own["sample_id", "fraction"].rows())
            text = (
                f"The share of {'unknown tissue' if tissue == UNKNOWN else tissue} is raised in {len(own):,} of "
                f"{counted(judged['sample_id'].n_unique(), 'sample')}: {listing(named, 5)}. Controls average "
                f"{own['control_mean'][0]:.1%}. It is a weight in a fit, not a tumour fraction."
            )
            yield RAISED.signal(
                text,
                subject=tissue,
                source="tables/tissue_fractions.tsv",
                samples=own["sample_id"].to_list(),
                features=[tissue],
            )


def headline(results: AssayResults) -> Iterator[Statement]:
    if (table := results.tables.get("tissue_fractions")) is None or table.is_empty():
        return
    samples, judged = table["sample_id"].n_unique(), table.drop_nulls("p")
    if rises := results.signals_of(RAISED):
        parts = (
            f"{own.features[0]} in {len(own.samples):,}" for own in sorted(rises, key=lambda own: -len(own.samples))
        )
        raised = {sample for own in rises for sample in own.samples}
        tally = results.tally({sample: sample in raised for sample in judged["sample_id"]})
        text = f"A tissue's share of the DNA is raised against the controls in {tally}: {listing(parts, 5)}."
        yield Conclusion(text, ("tissue_shares",), parts_groups=True)
        yield Doubt("A tissue's share is a weight in a fit to the atlas, and not a tumour fraction.")
        return
    known = table.filter(pl.col("tissue") != UNKNOWN).group_by("tissue").agg(pl.median("fraction"))
    largest = known.sort("fraction", "tissue", descending=True).head(_MAX_NAMED).filter(pl.col("fraction") > _NONE)
    whose = f"the medians of {samples:,} samples" if samples > 1 else table["sample_id"][0]
    shares = listing(f"{name} ({share:.0%})" for name, share in largest.rows()) or "no tissue of the atlas"
    text = f"The largest shares of the DNA are from {shares}: {whose}, fitted to an atlas of "
    text += f"{counted(len(known), 'tissue')}."
    if (unknown := table.filter(tissue=UNKNOWN).select(pl.median("fraction")).item() or 0) >= _NOTABLE_UNKNOWN:
        text += f" The unknown share, which fits none of them, is {unknown:.0%}."
    if len(judged):
        text += " No tissue is clearly raised against the controls."
    yield Conclusion(text, ("tissue_composition", "tissue_shares"))
    if judged.is_empty():
        cause = "No groups were given, so there are no healthy controls"
        if results.design.label:
            has_some = control_classes(results.design)
            cause = "Too few healthy controls fit the atlas" if has_some else "No group is marked as healthy controls"
        yield Doubt(
            f"{cause}, and no tissue could be judged as raised. A small share does not show that a tissue is there: "
            "an absent one can get 10%."
        )


def report_blocks(results: AssayResults) -> Iterator[Block]:
    table = results.tables["tissue_fractions"]
    table = table.join(results.samples["sample_id", "label", "atlas_fit"], "sample_id", maintain_order="left")
    table = table.sort(pl.mean("fraction").over("tissue"), descending=True, maintain_order=True)
    if table["sample_id"].n_unique() == 1:
        rows = [[row["tissue"], _estimate(row)] for row in table.rows(named=True)]
        yield Table(["Tissue", "Fraction (95% interval)"], rows, range(1, 2))
        return
    yield _by_group(table)
    raised = table.filter("raised").sort("p", maintain_order=True)
    rows = [
        [
            *(row[name] or "" for name in ("sample_id", "label", "tissue")),
            _with_interval(row),
            *(f"{row[name]:.1%}" for name in ("control_mean", "control_highest")),
            f"{row['atlas_fit']:.2f}",
        ]
        for row in raised.rows(named=True)
    ]
    columns = ["Sample", "Label", "Raised tissue", "Fraction (95% interval)", "Controls' mean", "Highest control"]
    yield from long_table([*columns, "Atlas fit"], rows, 3, "Rises against the controls", "tables/tissue_fractions.tsv")


def _by_group(table: pl.DataFrame) -> Table:
    is_split = table["label"].count() and table["label"].n_unique() <= _MAX_GROUPS
    groups = table.with_columns(pl.col("label").fill_null("no label") if is_split else pl.lit("All").alias("label"))
    cells: dict[str, list[str]] = {tissue: [tissue] for tissue in table["tissue"]}
    columns = ["Tissue: median (range), and samples whose interval is above 0"]
    for own in groups.sort("label").partition_by("label"):
        columns.append(f"{own['label'][0]} (n = {own['sample_id'].n_unique():,})")
        spans = own.group_by("tissue").agg(
            pl.median("fraction"), low=pl.min("fraction"), high=pl.max("fraction"), shown=(pl.col("low") > _NONE).sum()
        )
        for row in spans.rows(named=True):
            cells[row["tissue"]].append(f"{_with_interval(row)}, {row['shown']:,}")
    return Table(columns, list(cells.values()), range(1, len(columns)))


def _estimate(row: dict) -> str:
    return _with_interval(row) if row["low"] > _NONE else f"under {row['high']:.1%}"


def _with_interval(row: dict) -> str:
    return interval(row["fraction"], row["low"], row["high"], ".1%")


_FITS = ("fraction_alone", "first_half", "second_half")
_CLEAR_Z = 2.0


def check_tissue(cohort: Cohort, *, tissue: str, samples: list[str]) -> Answer:
    rows = cohort.tables["tissue_fractions"].filter(tissue=tissue).select("sample_id", "fraction", _FITS[0])
    rows = rows.join(cohort.tables["tissue_halves"].filter(tissue=tissue).drop("tissue"), on="sample_id")
    rows = rows.join(cohort.tables["tissue_samples"].select("sample_id", "source"), on="sample_id")
    context = [name for name in ("label", "atlas_fit", "tumour_fraction") if name in cohort.samples]
    rows = rows.join(cohort.samples.select("sample_id", *context), on="sample_id").sort("sample_id")
    rows = rows.with_columns(person=pl.Series(cohort.patients(rows["sample_id"].to_list())))
    controls = rows.filter(pl.col("label").is_in(control_classes(cohort.design)), pl.col("atlas_fit") >= LEAST_GOOD_FIT)
    checks = pl.concat(_against(rows.filter(sample_id=sample), controls) for sample in samples)
    borne_out = checks.filter("holds")["sample_id"]
    text = (
        f"In {len(borne_out)} of {counted(len(checks), 'sample')}, {tissue} stays {_CLEAR_Z:g} SD above the controls "
        "in each half of the markers."
    )
    if len(doubtful := checks.filter(holds=False)["sample_id"]):
        text += f" In {listing(doubtful)} the rise rests on some of the markers."
    verdict: Verdict = (
        "holds" if 2 * len(borne_out) > len(checks) else "described" if len(borne_out) else "does_not_hold"
    )
    return Answer(verdict, text, {"checks": checks.drop("person", "source")})


def _against(own: pl.DataFrame, controls: pl.DataFrame) -> pl.DataFrame:
    others = controls.filter(pl.col("person") != own["person"][0], source=own["source"][0])
    others = others.group_by("person").agg(pl.mean(*_FITS))
    limits = {fit: others.select(pl.mean(fit) + _CLEAR_Z * pl.std(fit)).item() for fit in _FITS}
    return own.with_columns(
        *(pl.lit(limit).alias(f"{fit}_limit") for fit, limit in limits.items()),
        holds=pl.all_horizontal(pl.col(fit) > limit for fit, limit in limits.items()),
    )
