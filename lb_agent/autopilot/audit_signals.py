"""Signals that cast doubt on the data: from the audits, the QC checks and the checks of the models."""

from collections import Counter
from collections.abc import Iterator, Mapping

import polars as pl

from lb_assets.assay.findings import ResultSignal
from lb_assets.assay.registry import FEATURE_BOOK, column_title
from lb_assets.assay.standard import (
    COHORT_SHIFT,
    CONFOUNDER,
    DUPLICATE_SAMPLE,
    FAILED_QC,
    LABEL_LEAK,
    LOW_DEPTH,
    MARKER,
    OUTLIER,
    SAMPLE_SWAP,
    SEX_MISMATCH,
    SHARED_SAMPLE,
)
from lb_assets.cohort.audits.ties import confounders
from lb_assets.cohort.units import ID_FAMILY
from lb_assets.stages.model_records import Models
from lb_assets.stages.models import MODELS
from lb_assets.study.design import BY_MOLECULES, BY_NAMES, Design
from lb_assets.study.matrix_info import MatrixInfo
from lb_assets.wording import counted, in_sentence, listing, p_value
from lb_assets.workspace.outputs import load_record, load_tables
from lb_assets.workspace.registry import Dataset
from lb_assets.workspace.stage import stage_folder

Tables = Mapping[str, pl.DataFrame]

_LEAKS = {
    "detection_limits": (
        "The detection limits alone predict the label ({}), so the groups were probably measured on different "
        "plates or runs, or at different dilutions. Values past a limit were drawn so that the limits tell the "
        "classifier nothing, but it can still learn other differences between those runs."
    ),
    "missingness": (
        "Which values are missing predicts the label by itself ({}). That may be biology, or a difference in how "
        "the groups were measured; a model can use it either way."
    ),
}


def audit_signals(tables: Tables, design: Design, infos: Mapping[str, MatrixInfo]) -> list[ResultSignal]:
    """Low depth and some assays' audits explain an outlier or a failed check, which is then not reported again."""
    causes = [*_depth(tables), *_of_assays(tables, explains_outliers=True)]
    explained = {sample for signal in causes for sample in signal.samples}
    notes = _of_assays(tables, explains_outliers=False)
    others = [*_outliers(tables, infos, explained), *notes, *_failed_qc(tables, explained)]
    identities = [*_duplicates(tables, design, infos), *_swaps(tables, infos)]
    pairs = [pair for signal in identities for pair in signal.details["counted_apart"]]
    for signal in (signal for signal in identities if signal.details["counted_apart"]):
        signal.details["counted_apart"] = pairs  # so that they raise one question, about all pairs at once
    return [*_ties(tables, design), *identities, *_sex(tables), *causes, *others]


def _flagged(tables: Tables, name: str) -> list[dict]:
    return tables[name].filter("flagged").rows(named=True) if name in tables else []


def _of_assays(tables: Tables, *, explains_outliers: bool) -> Iterator[ResultSignal]:
    for audit in (audit for spec in FEATURE_BOOK.values() for audit in spec.audits):
        if audit.explains_outliers == explains_outliers and (rows := _flagged(tables, audit.table)):
            yield from audit.describe.load()(rows, f"tables/{audit.table}.tsv")


def _ties(tables: Tables, design: Design) -> Iterator[ResultSignal]:
    if "audit_ties" not in tables:
        return
    ties, source = tables["audit_ties"], "tables/audit_ties.tsv"
    groups_differ = "matrix_effects" in tables and bool(tables["matrix_effects"]["finding"].any())
    rows = confounders(ties, groups_differ=groups_differ).sort("strength", descending=True, maintain_order=True)
    for row in rows.filter(pl.col("reported_with").is_null()).rows(named=True):
        column, alike = row["column"], rows.filter(reported_with=row["column"])
        text = f"The groups are tied to {column_title(column)} {_measured(row)}, so a difference may be due to that."
        inseparable = [own["column"] for own in [row, *alike.rows(named=True)] if own["inseparable"]]
        details = {"inseparable": inseparable, "values": row["values"]}
        if column == ID_FAMILY:
            text = f"The sample IDs follow several naming patterns, or ID families: {row['values']}. Within one class "
            text += "their data differ, as those of two sources or pipelines do"
            if inseparable:  # IDs that each name one group are tied to the groups by definition
                text += ", or of two diagnoses. Each holds one group, or nearly."
                details |= {"inseparable": [], "unshared": True}
            else:
                text += f", and the groups are tied to them {_measured(row | {'values': None})}."
        if len(alike):
            others = listing(map(column_title, alike["column"]), 4)
            text += f" It stands for {counted(len(alike), 'more column')} that it varies with: {others}."
        yield CONFOUNDER.signal(
            text,
            subject=column,
            source=source,
            columns=[column, *alike["column"]],
            strength=row["strength"],
            details=details,
        )
    if leaks := ties.filter("flagged", kind="label_leak").rows(named=True):
        columns = [row["column"] for row in leaks]
        text = f"The sheet's columns {listing(columns, 12)} give the label away. None may be a covariate or a feature."
        if len(leaks) == 1:
            text = f"The sheet's column {columns[0]} gives the label away {_measured(leaks[0])}. "
            text += "It must not be a covariate or a feature."
        strength = max(row["strength"] for row in leaks)
        yield LABEL_LEAK.signal(text, subject=columns[0], source=source, columns=columns, strength=strength)
    if markers := ties.filter("suspect", kind="marker").sort("strength", descending=True)["column"].to_list():
        text = (
            f"The sheet holds measurements that differ between {design.case_name} and {design.control_name}: "
            f"{listing(markers)}. A disease can itself move them, so they are taken as markers, and no result is "
            "adjusted for them. --covariates holds one fixed."
        )
        yield MARKER.signal(text, source=source, columns=markers)


def _measured(row: dict) -> str:
    parts = [row["values"], f"strength {row['strength']:.2f} of 1", f"p = {p_value(row['p'])}"]
    return f"({'; '.join(filter(None, parts))})"


def _duplicates(tables: Tables, design: Design, infos: Mapping[str, MatrixInfo]) -> Iterator[ResultSignal]:
    if not (rows := [row for row in _flagged(tables, "audit_identity") if not row["misplaced"]]):
        return

    def described(row: dict) -> str:
        if row["evidence"] == BY_NAMES:
            evidence = "by their IDs"
        elif row["evidence"] == BY_MOLECULES:
            evidence = f"{row['value']:,.0f} sampled molecules in common, where chance gives {row['expected']:,.0f}"
        else:
            evidence = f"correlation {row['value']:.2f} in {infos[row['evidence']].title}"
        return f"{row['sample_a']} with {row['sample_b']} ({evidence})"

    text = f"{counted(len(rows), 'pair')} of samples {'seems' if len(rows) == 1 else 'seem'} to come from one person"
    text += f"{' each' if len(rows) > 1 else ''}: {listing(map(described, rows), 4)}. "
    if design.independent:
        text += "They are tested as different people, as --duplicates asks."
    else:
        text += "Each such person counts once, and is left out of a test in which their samples' records disagree."
    pairs = [[row["sample_a"], row["sample_b"]] for row in rows]
    yield DUPLICATE_SAMPLE.signal(
        text,
        source="tables/audit_identity.tsv",
        samples=sorted({sample for pair in pairs for sample in pair}),
        details={"counted_apart": pairs if design.independent else []},
    )


def _swaps(tables: Tables, infos: Mapping[str, MatrixInfo]) -> Iterator[ResultSignal]:
    """A swap names only the misplaced sample, where the data tell which of a pair that is."""
    signals: dict[str, ResultSignal] = {}
    for row in (row for row in _flagged(tables, "audit_identity") if row["misplaced"]):
        pair, misplaced = [row["sample_a"], row["sample_b"]], row["misplaced"]
        named = [misplaced] if misplaced in pair else pair
        if misplaced in pair:
            match = pair[pair[0] == misplaced]
            text = (
                f"{misplaced} may have been swapped: in {infos[row['evidence']].title} it resembles {match}, "
                "and not its own patient's other samples."
            )
        else:
            text = (
                f"{' or '.join(pair)} may have been swapped: in {infos[row['evidence']].title} they resemble "
                "each other, and not their own patients' other samples."
            )
        signal = SAMPLE_SWAP.signal(
            text,
            subject="+".join(named),
            source="tables/audit_identity.tsv",
            samples=named,
            details={"counted_apart": [named]},
        )
        signals.setdefault(signal.key, signal)
    return iter(signals.values())


def _sex(tables: Tables) -> Iterator[ResultSignal]:
    cases = {
        row["sample_id"]: f"{row['stated']} in the sheet, {row['inferred']} in the data"
        for row in _flagged(tables, "audit_sex")
    }
    return SEX_MISMATCH.about_samples("tables/audit_sex.tsv", "The sex chromosomes contradict the sheet", cases)


def _depth(tables: Tables) -> Iterator[ResultSignal]:
    rows = _flagged(tables, "audit_depth")
    cases = {
        row["sample_id"]: (
            f"{row['depth']:,.0f} {row['source'].replace('cpg_', 'CpG ')}, "
            f"against a median of {row['cohort_median']:,.0f}"
        )
        for row in rows
    }
    return LOW_DEPTH.about_samples("tables/audit_depth.tsv", "Far shallower than the rest", cases)


def _outliers(tables: Tables, infos: Mapping[str, MatrixInfo], explained: set[str]) -> Iterator[ResultSignal]:
    rows = sorted(_flagged(tables, "audit_outliers"), key=lambda row: row["fold"])
    worst = {row["sample_id"]: row for row in rows if row["sample_id"] not in explained}
    cases = {
        s: f"{worst[s]['fold']:.1f} times the usual deviation in {infos[worst[s]['matrix']].title}"
        for s in sorted(worst)
    }
    return OUTLIER.about_samples("tables/audit_outliers.tsv", "Unlike the rest of the cohort", cases)


def _failed_qc(tables: Tables, explained: set[str]) -> Iterator[ResultSignal]:
    """A check that most samples fail describes the assay, and singles nobody out."""
    samples = tables["samples"].filter(pl.col("status") == "ok")
    rows = samples.filter(pl.col("qc_flags") != "").rows(named=True)
    times = Counter(flag for row in rows for flag in row["qc_flags"].split(","))
    rare = {
        check.name: spec.measure(check.measure)
        for spec in FEATURE_BOOK.values()
        for check in spec.checks
        if 2 * times[check.name] < len(samples) and not check.has_own_finding
    }
    cases = {
        row["sample_id"]: ", ".join(f"{in_sentence(m.title)} {m.show(row[m.name])}" for m in measures)
        for row in rows
        if row["sample_id"] not in explained
        and (measures := [rare[flag] for flag in row["qc_flags"].split(",") if flag in rare])
    }
    return FAILED_QC.about_samples("samples.tsv", "Outside the range of a check", cases)


def model_signals(dataset: Dataset) -> list[ResultSignal]:
    tables = load_tables(stage_folder(dataset, MODELS.name))
    leaks, shifts = (
        tables[name].filter("flagged").rows(named=True) if name in tables else []
        for name in ("model_leaks", "cohort_shift")
    )
    shared = dict(tables["shared_samples"].rows()) if "shared_samples" in tables else {}
    titles = load_record(dataset, MODELS.name, Models).titles if shifts else {}
    return [*_leaks(leaks), *_shifts(shifts, titles), *_shared(shared)]


def _leaks(rows: list[dict]) -> Iterator[ResultSignal]:
    strongest = {row["column"]: row for row in sorted(rows, key=lambda row: row["auc"])}
    for column, row in strongest.items():
        people = f"{row['cases']:,} cases, {row['controls']:,} controls"
        yield CONFOUNDER.signal(
            _LEAKS[column].format(f"out-of-fold AUC {row['auc']:.3f} in {row['matrices']}; {people}"),
            subject=column,
            source="tables/model_leaks.tsv",
            columns=[column],
            strength=2 * row["auc"] - 1,
            details={"auc": row["auc"]},
        )


def _shifts(rows: list[dict], titles: dict[str, str]) -> Iterator[ResultSignal]:
    for row in rows:
        yield COHORT_SHIFT.signal(
            (
                f"The scored samples differ from the training set in {row['shifted']:,} of the {row['features']:,} "
                f"features that the model takes from {titles[row['matrix']]}, by more than another share of cases "
                "would explain. Its probabilities and thresholds may not hold here."
            ),
            subject=row["matrix"],
            source="tables/cohort_shift.tsv",
            matrix=row["matrix"],
            strength=row["shifted"] / row["features"],
        )


def _shared(reasons: dict[str, str]) -> Iterator[ResultSignal]:
    if reasons:
        named = listing((f"{sample} ({reason})" for sample, reason in reasons.items()), 5)
        yield SHARED_SAMPLE.signal(
            f"Not independent of the training set, and so in no validation result: {named}.",
            source="tables/shared_samples.tsv",
            samples=list(reasons),
        )
