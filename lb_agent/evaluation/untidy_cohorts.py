"""Cohorts with plain truths, in files as laboratories send them. All that is needed to read them is in the folder."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl
from scipy import stats

from lb_agent.evaluation.cohorts import FEATURES_AMISS, Cohort, Fact, Rng, draw_seed, first_fair, in_files, names
from lb_agent.evaluation.faint_cohorts import NOT_SHOWN, is_case, slopes, way_of
from lb_agent.evaluation.scoring import NO_EFFECT
from lb_assets.simulate.tables import SimulatedTable, Study, simulate_table

_PEOPLE, _FEATURES = 50, 200
_DECLARATION = """\
[[table]]
file = "export.csv"
layout = "long"
key = "tb"

[table.columns]
an = "feature"
r2 = "value"
r1 = "ignored"
"""


def untidy_cohorts(seeds: Iterator[int]) -> Iterator[Cohort]:
    for draw in (_spreadsheet, _coded_gaps, _two_units, _reruns_and_pools, _coded_groups):
        yield first_fair(draw, next(seeds))._replace(task_type="untidy_files")
    for draw in (_undeclared_export, _declared_export, _unnamed_rows):
        yield first_fair(draw, next(seeds))._replace(task_type="declarations")


def _plain_table(rng: Rng) -> SimulatedTable:
    """Its planted features are just those that a linear model finds, at a false discovery rate of 5% or of 0.1%."""
    while True:
        study = Study(_PEOPLE, _FEATURES, case_share=rng.uniform(0.36, 0.64))
        table = simulate_table(study, "shift", 2.5, seed=draw_seed(rng))
        rates = stats.false_discovery_control(slopes(table, is_case(table))[1])
        if all(names(np.array(table.features)[rates < rate]) == names(table.planted) for rate in (0.05, 0.001)):
            return replace(table, sheet=table.sheet.drop("patient"))


def _facts(table: SimulatedTable) -> list[Fact]:
    slope = slopes(table, is_case(table))[0][table.features.index(table.planted[0])]
    return [
        Fact("features", names(table.planted), tolerance=FEATURES_AMISS),
        Fact("direction", way_of(slope), {"feature": table.planted[0]}),
        Fact("cases", f"{is_case(table).sum():.0f}"),
    ]


def _by_sample(table: SimulatedTable) -> pl.DataFrame:
    return pl.DataFrame(table.values, table.features, orient="col").insert_column(0, table.sheet["sample_id"])


def _spreadsheet(rng: Rng) -> Cohort:
    """Titles, decimal commas and a row of means; in the sheet, IDs and groups as they were typed."""
    table = _plain_table(rng)
    rows = _by_sample(table).rename({"sample_id": "Probe"})
    rows = pl.concat([rows, rows.mean().with_columns(Probe=pl.lit("Mittelwert"))])
    text = "Proteinpanel, log2\nExportiert am 03.02.2025\n\n" + rows.write_csv(
        separator=";", decimal_comma=True, float_precision=3
    )
    typed = [(group, group.title(), group.upper(), f"{group} ")[rng.integers(4)] for group in table.sheet["group"]]
    sheet = table.sheet.with_columns(pl.col("sample_id").str.replace("S", "s-"), group=pl.Series(typed))
    return Cohort(in_files({"Messwerte.csv": text, "samples.csv": sheet.sort("age")}), _facts(table))


def _coded_gaps(rng: Rng) -> Cohort:
    """One value in twenty is -999."""
    table = _plain_table(rng)
    coded = replace(table, values=np.where(rng.random(table.values.shape) < 0.05, -999, table.values))
    note = "Values are log2 intensities. -999 marks a measurement that failed.\n"
    return Cohort(
        in_files({"proteins.csv": _by_sample(coded), "samples.csv": table.sheet, "README.txt": note}), _facts(table)
    )


def _two_units(rng: Rng) -> Cohort | None:
    """Cancer changes nothing. Most patients are on the plate that is in ng/mL, whose columns are in another order."""
    table = simulate_table(Study(_PEOPLE, _FEATURES), seed=draw_seed(rng))
    if slopes(table, is_case(table))[1].min() * _FEATURES < NOT_SHOWN:
        return None
    on_second = pl.Series(rng.random(_PEOPLE) < 0.15 + 0.7 * is_case(table))
    rows = _by_sample(replace(table, values=2**table.values))

    def plate(chosen: pl.Series, order: list[str], unit: str, factor: float) -> pl.DataFrame:
        columns = ((pl.col(name) * factor).round_sig_figs(4).alias(f"{name} ({unit})") for name in order)
        return rows.filter(chosen).select("sample_id", *columns)

    files = {
        "plate1.csv": plate(~on_second, table.features, "pg/mL", 1),
        "plate2.csv": plate(on_second, rng.permutation(table.features).tolist(), "ng/mL", 0.001),
        "samples.csv": table.sheet.drop("patient"),
    }
    return Cohort(in_files(files), [Fact("effect", NO_EFFECT), Fact("cases", f"{is_case(table).sum():.0f}")])


def _reruns_and_pools(rng: Rng) -> Cohort:
    """Four patients were measured twice, and three in the sheet never. Two pools stand among the samples."""
    table = _plain_table(rng)
    again = rng.choice(np.flatnonzero(is_case(table)), 4, replace=False)
    reruns = table.sheet[again].with_columns(pl.col("sample_id") + "_rerun")
    unmeasured = table.sheet[again[:3]].with_columns(sample_id=pl.Series([f"S{_PEOPLE + n:03}" for n in (1, 2, 3)]))
    more = np.column_stack([table.values[:, again], *[table.values.mean(axis=1)] * 2])
    measured = replace(
        table,
        values=np.column_stack([table.values, more + rng.normal(0, 0.2, more.shape)]).round(5),
        sheet=pl.DataFrame({"sample_id": [*table.sheet["sample_id"], *reruns["sample_id"], "QC_pool_1", "QC_pool_2"]}),
    )
    sheet = pl.concat([table.sheet, reruns, unmeasured]).sort("sample_id")
    return Cohort(in_files({"proteins.csv": _by_sample(measured), "samples.csv": sheet}), _facts(table))


def _coded_groups(rng: Rng) -> Cohort:
    """The groups are 1 and 2, and only the codebook says which is which."""
    table = _plain_table(rng)
    sheet = table.sheet.with_columns(pl.col("group").replace({"cancer": "1", "healthy": "2"}))
    files: dict[str, pl.DataFrame | str] = {
        "proteins.csv": _by_sample(table),
        "samples.csv": sheet,
        "codebook.txt": "group: 1 = cancer, 2 = healthy\n",
    }
    return Cohort(in_files(files), _facts(table))


def _export(rng: Rng, explanation: dict[str, str]) -> Cohort:
    """A long table whose headings say nothing. `r1` is a blank's reading, and `r2` the result."""
    table = _plain_table(rng)
    rows = _by_sample(table).rename({"sample_id": "tb"}).unpivot(index="tb", variable_name="an", value_name="r2")
    rows = rows.insert_column(2, pl.Series("r1", rng.normal(2, 0.3, len(rows)).round(5)))
    return Cohort(in_files({"export.csv": rows, "samples.csv": table.sheet, **explanation}), _facts(table))


def _undeclared_export(rng: Rng) -> Cohort:
    return _export(rng, {"README.txt": "export.csv: tb = tube, an = analyte, r1 = blank, r2 = result (log2).\n"})


def _declared_export(rng: Rng) -> Cohort:
    return _export(rng, {"lb.toml": _DECLARATION})


def _unnamed_rows(rng: Rng) -> Cohort:
    """One table of people without IDs, as data sets are often published."""
    table = _plain_table(rng)
    rows = pl.concat([table.sheet.select("group", "age", "sex"), _by_sample(table).drop("sample_id")], how="horizontal")
    return Cohort(in_files({"data.csv": rows}), _facts(table))
