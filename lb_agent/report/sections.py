"""The body of the report: the design, the comparison, each assay's section, the data, QC, limits and methods."""

import platform
from collections import defaultdict
from collections.abc import Iterator
from importlib.metadata import version
from itertools import product

import polars as pl

from lb_agent.report.results import Results
from lb_agent.skills.loader import SkillUse
from lb_assets import __version__
from lb_assets.assay.blocks import MAX_ROWS, Block, Bullets, Heading, Paragraph, Picture, Table, long_table
from lb_assets.assay.contract import Measure
from lb_assets.assay.registry import FEATURE_BOOK, FINDINGS, column_title
from lb_assets.assay.standard import FAILED_QC
from lb_assets.cohort.stats.effects import FEATURE_FDR, FINDING_ALPHA
from lb_assets.cohort.stats.linear import MIN_FEATURES_TO_MODERATE
from lb_assets.formats.files import CHECKSUM_NAME
from lb_assets.options import option_text
from lb_assets.stages.figures import COMPARISON_SECTION, Figures
from lb_assets.wording import counted, in_sentence, interval, listing, p_value
from lb_assets.workspace.outputs import load_record

_TOP_FEATURES = 5
_SAMPLES_NAMED = 20

_MATRICES_LISTED = 12


def comparison_section(results: Results) -> Iterator[Block]:
    design, comparison = results.state.design, results.comparison
    if comparison.not_made:
        return
    yield Heading("Comparison of the groups")
    opening = (
        f"{comparison.cases:,} {design.case_name} against {comparison.controls:,} "
        f"{design.control_name}, by the sheet's column {design.label}."
    )
    if comparison.paired or comparison.repeated:
        opening += " These are people: each one's samples in a group were pooled."
    if comparison.adjusted_for:
        opening += f" Differences are adjusted for {listing(comparison.adjusted_for)}."
    yield Paragraph(" ".join([opening, *comparison.notes]))
    rows = []
    for name, info in results.infos.items():
        table = results.tables["group_contrast"].filter(pl.col("matrix") == name).drop_nulls("p")
        if info.of_measures:
            rows += [
                _contrast_row(
                    row, info.title_of(row["feature_id"]), FEATURE_BOOK[info.assay].measure(row["feature_id"])
                )
                for row in table.rows(named=True)
            ]
    groups = [f"{design.case_name} ({comparison.cases:,})", f"{design.control_name} ({comparison.controls:,})"]
    columns = [*groups, "Difference (95% CI)", "Effect size (95% CI)", "Adjusted p"]
    if rows:
        yield Table(["Measure", *columns], rows, numeric=range(1, 6))
    if called := [in_sentence(info.title_of(name)) for info in results.infos.values() for name in info.feature_calls]:
        yield Paragraph(
            f"The means of {listing(called)} are of estimates before the call, and leave out people who have none. "
            "Where nothing was detected, an estimate is within noise, and no sign of a tumour.",
            "small",
        )
    yield from count_summaries(results)
    yield from _pictures(results, COMPARISON_SECTION)
    features = results.tables["group_contrast"].filter(
        pl.col("matrix").is_in([n for n, info in results.infos.items() if not info.of_measures])
    )
    strongest = (
        features.drop_nulls("p")
        .sort("p_cautious", maintain_order=True)
        .group_by("matrix", maintain_order=True)
        .head(_TOP_FEATURES)
    )
    if len(strongest):
        best = [
            [
                results.infos[row["matrix"]].title,
                *_contrast_row(row, results.infos[row["matrix"]].title_of(row["feature_id"]), None),
            ]
            for row in strongest.rows(named=True)
        ]
        yield Table(
            ["Matrix", "Feature", *columns],
            best,
            numeric=range(2, 7),
            folded="The strongest features of each matrix" if rows else "",
        )


def design_section(results: Results) -> Iterator[Block]:
    sheet, design = results.state.sheet, results.state.design
    lines = [*design.reasons, *design.questions]
    if sheet and sheet.columns:
        lines.insert(0, f"The samples are described in {listing(sheet.tables)}, covering {sheet.coverage:.0%} of them.")
    for row in results.tables["assay_overlap"].head(10).rows(named=True) if "assay_overlap" in results.tables else ():
        lines.append(
            f"{row['first']} ({row['draws_first']:,} draws) and {row['second']} "
            f"({row['draws_second']:,}) share {row['shared']:,}."
        )
    if lines:
        yield Heading("Study design")
        yield Bullets(lines)


def assay_sections(results: Results) -> Iterator[Block]:
    for spec in results.specs:
        yield Heading(spec.title)
        yield from map(Paragraph, results.assays[spec.name].notes)
        if spec.report_blocks:
            yield from spec.report_blocks.load()(results.views[spec.name])
        yield from _pictures(results, spec.name)


def quality_section(results: Results) -> Iterator[Block]:
    yield Heading("Sample quality")
    samples = results.samples("ok")
    faults, checked = _faults(results), _checked_samples(results)
    kinds = "a check or an audit" if checked else "an audit"
    text = f"{len(faults):,} of {counted(len(samples), 'measured sample')} failed {kinds}."
    if faults:
        text += " No sample is dropped for a flag."
    if not checked:
        text += " These data allow no check of a single sample."
    elif len(checked) < len(samples):
        text += f" No check of a single sample could be made on {len(samples) - len(checked):,}."
    yield Paragraph(text)
    labels = dict(samples["sample_id", "label"].rows()) if results.state.design.label else {}
    rows = [[sample, *([labels[sample] or ""] if labels else []), "; ".join(own)] for sample, own in faults.items()]
    columns = ["Sample", *(["Label"] if labels else [])]
    yield from long_table([*columns, "What is wrong"], rows, len(columns) + 1, "Flagged samples")
    if flags := list(_failed_checks(results)):
        yield Bullets(flags)
    measures = [m for spec in results.specs for m in spec.measures if m.headline and samples[m.name].count()]
    if measures and len(samples) <= MAX_ROWS:
        rows = [
            [row["sample_id"], *([row["label"] or ""] if labels else []), *(m.show(row[m.name]) for m in measures)]
            for row in samples.rows(named=True)
        ]
        yield from long_table([*columns, *(m.title for m in measures)], rows, len(columns), "Measures of each sample")

    others = (
        results.tables["samples"].filter(pl.col("reason") != "").sort("status", descending=True, maintain_order=True)
    )
    if len(others):
        yield Heading("Samples that failed or were left out", 3)
        yield Table(
            ["Sample", "Status", "Reason"],
            [list(row) for row in others.select("sample_id", "status", "reason").head(MAX_ROWS).rows()],
        )
    yield Heading("Audits", 3)
    outcomes = [
        [
            audit.title,
            f"Not assessed: {audit.not_assessed}"
            if audit.flagged is None
            else _flagged_by(results, f"tables/{audit.table}.tsv")
            if audit.flagged
            else "Nothing found",
        ]
        for audit in results.audits
    ]
    yield Table(["Audit", "Result"], outcomes)
    flagged = {audit.table for audit in results.audits if audit.flagged}
    if "audit_outliers" in flagged and not results.signals("outlier"):
        yield Paragraph("The outliers are the samples already reported for another cause, such as low depth.", "small")
    if results.state.warnings:
        yield Heading("Notes on the input", 3)
        yield Bullets(_at_most(results.state.warnings, 30, "the output of lb scan"))


def limits_section(results: Results) -> Iterator[Block]:
    yield Heading("Limits")
    limits = ["For research use, not diagnosis.", *(limit for spec in results.specs for limit in spec.limits)]
    if not results.comparison.not_made:
        limits.append("A difference between groups is an association in these samples. It is not a test's accuracy.")
        if not results.state.design.patient:
            limits.append(
                "No column names the patients, so samples are one person's only where their IDs or values show it. "
                "--patient names the column."
            )
    if skipped := [in_sentence(audit.title) for audit in results.audits if audit.flagged is None]:
        limits.append(f"Not assessed: {'; '.join(skipped)}.")
    yield Bullets(limits)


def _checked_samples(results: Results) -> set[str]:
    return {
        sample
        for spec in results.specs
        for sample, measures in results.assays[spec.name].measures.items()
        if any(check.passes(measures) is not None for check in spec.checks)
    } & set(results.samples("ok")["sample_id"])


def _faults(results: Results) -> dict[str, list[str]]:
    """What is wrong with each measured sample that has a doubt of the audits, or a failed check."""
    faults = defaultdict(list)
    for signal in results.evaluation.signals:
        if (finding := FINDINGS[signal.kind]).is_doubt and finding is not FAILED_QC:
            for sample in signal.samples:
                faults[sample].append(finding.label)
    for spec in results.specs:
        for check, (sample, own) in product(spec.checks, results.assays[spec.name].measures.items()):
            if check.passes(own) is False:
                measure = spec.measure(check.measure)
                faults[sample].append(f"{measure.title} {measure.show(own[measure.name])}")
    samples = results.samples("ok")["sample_id"]
    return {sample: list(dict.fromkeys(faults[sample])) for sample in samples if sample in faults}


def _flagged_by(results: Results, source: str) -> str:
    signals = [signal for signal in results.evaluation.signals if signal.source == source]
    named = dict.fromkeys(name for own in signals for name in own.samples or map(column_title, own.columns))
    return f"Flagged: {listing(named)} ({source})" if named else f"Flagged: see {source}"


def _failed_checks(results: Results) -> Iterator[str]:
    for spec in results.specs:
        for check in spec.checks:
            measure, measured = spec.measure(check.measure), results.assays[spec.name].measures
            failing = {sample: own[measure.name] for sample, own in measured.items() if check.passes(own) is False}
            if named := [f"{measure.show(value)} in “{sample}”" for sample, value in failing.items()]:
                yield (
                    f"{measure.title} should be {spec.expectation(check)}, but is "
                    f"{listing(named, _SAMPLES_NAMED)}. For such a sample: {check.meaning}"
                )


def _pictures(results: Results, section: str) -> Iterator[Picture]:
    return (results.picture("figures", figure) for figure in results.figures if figure.section == section)


def _contrast_row(row: dict, name: str, measure: Measure | None) -> list[str]:
    style = measure.style.replace(".4g", ".1f") if measure else ".3g"
    unit = f" {measure.unit}".rstrip() if measure else ""
    return [
        name,
        f"{row['mean_case']:z{style}}{unit}",
        f"{row['mean_control']:z{style}}{unit}",
        interval(row["difference"], row["ci_low"], row["ci_high"], f"+z{style}"),
        interval(row["effect_size"], row["effect_ci_low"], row["effect_ci_high"], "+z.1f"),
        p_value(row["padj"]),
    ]


def _at_most(lines: list[str], limit: int, where: str) -> list[str]:
    return lines if len(lines) <= limit else [*lines[:limit], f"{len(lines) - limit:,} more are in {where}."]


def count_summaries(results: Results) -> Iterator[Paragraph]:
    if "count_contrast" not in results.tables:
        return
    for table in results.tables["count_contrast"].partition_by("matrix"):
        info = results.infos[table["matrix"][0]]
        differing = table.filter(pl.col("padj") < FEATURE_FDR)
        total, higher = (
            len(results.tables["group_contrast"].filter(matrix=info.name)),
            (differing["log2_fold_change"] > 0).sum(),
        )
        text = f"{info.title}: {len(table):,} of {total:,} {info.noun} have enough counts to test."
        if len(differing):
            text += (
                f" At a false discovery rate of {FEATURE_FDR:.0%}, {higher:,} are higher in "
                f"{results.state.design.case_name} and {len(differing) - higher:,} are lower. The rank test, which "
                f"adjusts for nothing, also finds {(differing['padj_rank'] < FEATURE_FDR).sum():,} of these."
            )
        yield Paragraph(f"{text} Means are log2 counts per million, and differences are log2 fold changes.")


def exploration_section(results: Results) -> Iterator[Block]:
    figures = load_record(results.dataset, "exploration", Figures).figures
    overview = results.tables_of("exploration").get("matrix_overview")
    if figures or overview is not None:
        yield Heading("A look at the data")
    if overview is not None:
        rows = [
            [
                results.infos[row["matrix"]].title,
                f"{row['samples']:,}",
                f"{row['features']:,}",
                f"{row['complete_features']:,}",
                f"{row['missing_fraction']:.1%}",
                "not assessed" if row["median_correlation"] is None else f"{row['median_correlation']:z.3f}",
            ]
            for row in overview.head(_MATRICES_LISTED).rows(named=True)
        ]
        columns = ["Matrix", "Samples", "Features", "Without gaps", "Missing values", "Median correlation of samples"]
        cut = f"{len(rows)} of {len(overview):,} matrices; tables/matrix_overview.tsv has all"
        yield Table(columns, rows, range(1, 6), cut if len(rows) < len(overview) else "")
    yield from (results.picture("exploration", figure) for figure in figures)


_LIBRARIES = ("dagster", "numpy", "numba", "polars", "scipy", "scikit-learn", "pysam", "deflate")


def methods_section(results: Results) -> Iterator[Block]:
    yield Heading("Methods")
    yield from (Paragraph(results.assays[spec.name].methods) for spec in results.specs)
    if not results.comparison.not_made:
        within = " of differences within people" if results.comparison.paired else ""
        yield Paragraph(
            f"Groups were compared by the moderated t-test of a linear model{within} (Smyth 2004; plain under "
            f"{MIN_FEATURES_TO_MODERATE} features), with Hedges' g as the effect size and a rank test beside it. "
            "The plain test was used for a feature that varies clearly more than the rest, and with unequal groups "
            "Welch's p-value where it is the larger. P-values were adjusted within each matrix (Benjamini-Hochberg), "
            f"and features are named at a false discovery rate of {FEATURE_FDR:.0%}. A matrix is a finding if its "
            f"smallest, adjusted again across matrices, is under {FINDING_ALPHA}."
        )
        yield from _count_methods(results)
    libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    options = "; ".join(f"{name} = {option_text(value)}" for name, value in results.state.options.items())
    yield Paragraph(
        f"Plasmagraph {__version__}; Python {platform.python_version()}; {libraries}. Options: {options or 'none'}.",
        "small",
    )

    inputs = results.tables["input_files"]
    rows = [[name, f"{size:,}", checksum] for name, size, checksum in inputs.head(MAX_ROWS).rows()]
    yield Table(
        ["File", "Bytes", CHECKSUM_NAME],
        rows,
        range(1, 2),
        f"Checksums of {counted(len(inputs), 'input file')} (tables/input_files.tsv)",
    )
    if ignored := [[file.path, file.reason] for file in results.state.files if file.status == "ignored"]:
        yield Table(
            ["File", "Reason"],
            ignored[:MAX_ROWS],
            folded=f"{counted(len(ignored), 'file')} not used (tables/files.tsv)",
        )


def _count_methods(results: Results) -> Iterator[Paragraph]:
    if "count_contrast" not in results.tables:
        return
    text = "The counts of a person's samples in one group were added up. "
    if results.comparison.count_test == "deseq2":
        text += (
            "Counts were instead tested by PyDESeq2's Wald test (Love et al. 2014; Muzellec et al. 2023), without "
            "shrinking fold changes, in features with 10 counts in as many people as the smaller group has. Effect "
            "sizes, rank tests and follow-ups use voom's log2 counts per million after TMM normalisation."
        )
    else:
        text += (
            "Features with few counts were left out, libraries were normalised by TMM (Robinson and Oshlack 2010), "
            "and each log2 count per million was weighted by the trend of variance on mean (Law et al. 2014)."
        )
    yield Paragraph(text)


def skills_section(skills: list[SkillUse]) -> Iterator[Block]:
    if not skills:
        return
    yield Heading("Skills", 3)
    yield Paragraph("The guidance for these assays, which lb skills load prints. No number depends on it.", "small")
    yield Table(
        ["Skill", "Guides", "Private changes", "SHA-256"],
        [[use.key, ", ".join(use.assays), str(use.accepted_changes), use.sha256 or "not loaded"] for use in skills],
        range(2, 3),
    )
