"""The figures of variants."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from matplotlib.axis import Axis
from matplotlib.collections import PolyCollection
from matplotlib.ticker import FuncFormatter, NullFormatter

from lb_assets.assays.variants.cohort import (
    CHANGES,
    EFFECTS,
    IS_CANDIDATE,
    IS_FOUND,
    OTHER_EFFECT,
    change_class,
    effect_class,
)
from lb_assets.assays.variants.contract import BLOOD, CONFIRMED, GERMLINE, LIKELY, ORIGIN_TITLES, UNRESOLVED
from lb_assets.cohort.data import PALETTE, Cohort
from lb_assets.cohort.outcomes.times import NotAssessed
from lb_assets.cohort.outcomes.trajectories import read_courses
from lb_assets.cohort.outcomes.trajectory_plots import label_times
from lb_assets.cohort.plots import Drawing, add_legend, new_figure, short

COLOURS = {CONFIRMED: "#8f2d1c", LIKELY: "#e58f6e", UNRESOLVED: "#a3a3a3", BLOOD: "#2a6f97", GERMLINE: "#588157"}
_UNANNOTATED = "class not given"
_CLASS_COLOURS = ("#c8553d", "#d9a404", "#8e6bbf", "#588157", "#c9d8b6", "#7a6a53", "#8c959c")
_CLASSES = dict(zip((*EFFECTS, OTHER_EFFECT, _UNANNOTATED), _CLASS_COLOURS, strict=True))
# Where no consequence is given, the change of the protein shows it: R213*, E746_A750del, V600E.
_PROTEINS = {
    "truncating": r"\d(\*|X|Ter)$|fs",
    "in-frame": r"\d(del|ins|dup)",
    "synonymous": "|".join([r"\d=$", *(rf"^(p\.)?{acid}\d+{acid}$" for acid in "ACDEFGHIKLMNPQRSTVWY")]),
    "missense": r"^(p\.)?[A-Z]\d+[A-Z]$",
}
_MAX_GENES, _MAX_NAMED, _MAX_PATIENTS, _MAX_LINES = 20, 60, 4, 6
_SHOWN = ("sample_id", "variant", "origin", "vaf")


def draw_figures(cohort: Cohort) -> Iterator[Drawing]:
    variants = cohort.tables["variants"].filter(pl.col("sample_id").is_in(cohort.sample_ids))
    found = variants.filter(IS_FOUND)
    if len(in_genes := found.filter(pl.col("origin") != GERMLINE).drop_nulls("gene")):
        yield _oncoprint(in_genes, cohort.samples.drop_nulls("candidate_variants")["sample_id"].to_list())
    if len(measured := found.filter(pl.col("vaf") > 0)):
        yield _fractions(measured)
    if len(placed := variants.filter(IS_CANDIDATE).drop_nulls("ref")):
        yield _spectrum(cohort, placed)
    yield from _trajectories(cohort, variants.filter(pl.col("marks").is_null(), pl.col("origin") != GERMLINE))


def _oncoprint(found: pl.DataFrame, samples: list[str]) -> Drawing:
    """A cell shows one variant: of the origin most like a tumour's, and then of the gravest class."""
    by_protein = [pl.when(pl.col("protein").str.contains(own)).then(pl.lit(name)) for name, own in _PROTEINS.items()]
    found = found.with_columns(effect=pl.coalesce(effect_class(), *by_protein, pl.lit(_UNANNOTATED)))
    ranks = [pl.col(name).cast(pl.Enum(list(order))) for name, order in (("origin", COLOURS), ("effect", _CLASSES))]
    found = found.with_columns(variants=pl.len().over("gene", "sample_id"))
    cells = found.sort(ranks, maintain_order=True).unique(["gene", "sample_id"], keep="first", maintain_order=True)
    counts = cells["gene"].value_counts().sort("count", "gene", descending=[True, False]).head(_MAX_GENES)
    genes = counts["gene"].to_list()
    table = cells.filter(pl.col("gene").is_in(genes)).select("gene", *_SHOWN, "effect", "variants")
    present = set(table["gene", "sample_id"].rows())
    order = sorted(samples, key=lambda sample: [(gene, sample) not in present for gene in genes])
    places = table.with_columns(
        x=pl.col("sample_id").replace_strict(order, range(len(order))),
        y=pl.col("gene").replace_strict(genes, range(len(genes))),
    )
    figure, (axes,) = new_figure(height=1.6 + 0.19 * len(genes))
    axes.barh(range(len(genes)), len(order), 0.84, -0.5, color="0.94")
    half_width, handles = 0.43 if len(order) <= _MAX_NAMED else 0.5, {}
    layers = [(name, pl.col("effect") == name, colour, (-0.42, 0.42)) for name, colour in _CLASSES.items()]
    layers.append(("several variants", pl.col("variants") > 1, "0.1", (-0.42, -0.22)))
    layers.append((ORIGIN_TITLES[BLOOD], pl.col("origin") == BLOOD, "#56b4e9", (0.12, 0.42)))
    for name, applies, colour, (top, foot) in layers:
        if len(own := places.filter(applies)):
            corners = np.array([(-half_width, top), (half_width, top), (half_width, foot), (-half_width, foot)])
            boxes = PolyCollection(list(own["x", "y"].to_numpy()[:, None] + corners), facecolors=colour, linewidths=0)
            handles[name] = axes.add_collection(boxes)
    figure.legend(handles.values(), handles, loc="outside upper center", ncols=5, fontsize=8, handlelength=1)
    axes.set_yticks(
        range(len(genes)), [f"{short(g, 14)}: {n:,} ({n / len(order):.0%})" for g, n in counts.rows()], fontsize=8
    )
    named = order if len(order) <= _MAX_NAMED else []
    axes.set_xticks(range(len(named)), [short(name, 16) for name in named], rotation=90, fontsize=7)
    axes.set(xlim=(-0.5, len(order) - 0.5), ylim=(len(genes) - 0.5, -0.5), xlabel=f"Samples (n = {len(order):,})")
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    caption = (
        "The genes most often changed, coloured by the class of mutation, without germline variants. An empty cell was "
        "not reported, or not found."
    )
    return Drawing("oncoprint", "Oncoprint", caption, figure, table)


def _fractions(found: pl.DataFrame) -> Drawing:
    table, paired = found.select(*_SHOWN, "wbc_vaf"), found.drop_nulls("wbc_vaf")
    figure, panels = new_figure(2 if len(paired) else 1, height=3.2)
    floor = 10 ** np.floor(np.log10(min(table["vaf"].to_numpy().min(), 0.01)))
    origins = [origin for origin in COLOURS if origin in table["origin"]]
    fractions = [table.filter(origin=origin)["vaf"].to_numpy() for origin in origins]
    labels = [f"{ORIGIN_TITLES[origin]} ({len(own):,})" for origin, own in zip(origins, fractions, strict=True)]
    panels[0].hist(
        fractions, np.geomspace(floor, 1, 31).tolist(), stacked=True, color=[COLOURS[o] for o in origins], label=labels
    )
    panels[0].set(xscale="log", xlabel="Allele fraction in plasma", ylabel="Variants")
    panels[0].yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    figure.legend(loc="outside upper center", ncols=5, fontsize=8, columnspacing=1, handlelength=1)
    caption = "Detected variants that pass the filters."
    for axes in panels[1:]:
        colours = [COLOURS[origin] for origin in paired["origin"]]
        least = 10 ** np.floor(
            np.log10(np.min(paired["wbc_vaf"].filter(paired["wbc_vaf"] > 0).to_numpy(), initial=floor))
        )
        axes.plot([floor, 1], [floor, 1], color="0.7", linewidth=0.8, linestyle="--")
        dots = axes.scatter(paired["vaf"], paired["wbc_vaf"], 14, colours, alpha=0.8, linewidths=0, clip_on=False)
        dots.set_in_layout(False)  # or the layout measures each one
        axes.set_yscale("symlog", linthresh=least, linscale=0.5)
        axes.set(xscale="log", ylim=(-least / 2, 1), xlabel="Allele fraction in plasma", ylabel="In white cells")
        _as_percent(axes.yaxis)
        caption += " Germline and blood-derived variants lie near the dashed line."
    for axes in panels:
        _as_percent(axes.xaxis)
    return Drawing("variant_fractions", "Allele fractions", caption, figure, table)


def _spectrum(cohort: Cohort, candidates: pl.DataFrame) -> Drawing:
    groups = pl.Series("group", cohort.groups(candidates["sample_id"].to_list()), pl.String)
    distinct = candidates.select("patient", "variant", groups, change=change_class()).unique()
    table = distinct.group_by("group", "change").len("variants").sort("group", "change")
    colours = {group: colour for group, colour in cohort.colours().items() if group in groups}
    figure, (axes,) = new_figure(height=2.4)
    handles, width = {}, 0.8 / len(colours)
    for index, (group, colour) in enumerate(colours.items()):
        counts = dict(table.filter(group=group)["change", "variants"].rows())
        total, at = sum(counts.values()), np.arange(len(CHANGES)) - 0.4 + (index + 0.5) * width
        shares = [counts.get(change, 0) / total for change in CHANGES]
        handles[f"{short(group)} ({total:,} variants)"] = axes.bar(at, shares, width, color=colour)
    add_legend(axes, handles)
    axes.set_xticks(range(len(CHANGES)), CHANGES, fontsize=8)
    axes.set_ylabel("Share of variants")
    _as_percent(axes.yaxis)
    caption = "Candidate variants, each once for a patient. An excess of C>A can be oxidative damage in the lab."
    return Drawing("substitution_spectrum", "Substitution spectrum", caption, figure, table)


def _trajectories(cohort: Cohort, variants: pl.DataFrame) -> Iterator[Drawing]:
    """The outcomes section says why times could not be read."""
    try:
        courses = read_courses(cohort)
    except NotAssessed:
        return
    draws = [(sample, time) for own in courses.serial.values() for time, samples in own.items() for sample in samples]
    times = pl.DataFrame(draws, {"sample_id": pl.String, "time": pl.Float64}, orient="row")
    counted = pl.col("molecule_alt_count") / pl.col("molecule_depth")  # one way of counting for all draws
    variants = variants.with_columns(vaf=pl.when(pl.col("molecule_alt_count") > 0).then(counted).otherwise("vaf"))
    level = pl.when(call="detected").then("vaf").otherwise("vaf_high")
    name = pl.coalesce(pl.format("{} {}", "gene", pl.coalesce("protein", pl.col("pos").cast(pl.String))), "variant")
    table = variants.join(times, on="sample_id").select("patient", "time", *_SHOWN, "call", level=level, name=name)
    table = table.drop_nulls("level").filter(pl.col("time").n_unique().over("patient") > 1).sort("patient", "time")
    table = table.with_columns(peak=pl.max("vaf").over("patient", "variant")).filter(pl.col("peak") > 0)
    patients = sorted(table.partition_by("patient"), key=lambda own: -own["peak"].to_numpy().max())
    if not patients:
        return
    figure, panels = new_figure(min(len(patients), _MAX_PATIENTS), height=3.8)
    for axes, own in zip(panels, patients, strict=False):
        lines = own.sort(-pl.col("peak"), "variant", "time").partition_by("variant")[:_MAX_LINES]
        handles = {}
        for line, colour in zip(lines, PALETTE, strict=False):
            style = "--" if line["origin"][0] == BLOOD else "-"
            (handles[short(line["name"][0], 22)],) = axes.plot(line["time"], line["level"], style, color=colour, lw=1)
            for call, marker, face in (("detected", "o", colour), ("not_detected", "v", "white")):
                points = line.filter(call=call)
                axes.scatter(points["time"], points["level"], 18, face, marker=marker, edgecolors=colour, zorder=3)
        axes.set(yscale="log", title=short(own["patient"][0]))
        axes.set_ylim(table["level"].to_numpy().min() / 2, 1)
        _as_percent(axes.yaxis)
        label_times(axes, courses.timeline, cohort.design.time or "")
        axes.legend(handles.values(), handles, fontsize=6.5, loc="upper center", bbox_to_anchor=(0.5, -0.22))
    panels[0].set_ylabel("Allele fraction")
    some = f"The {_MAX_PATIENTS} patients with the highest fractions. " if len(patients) > _MAX_PATIENTS else ""
    caption = (
        f"{some}Up to {_MAX_LINES} variants each; dashed ones are blood-derived. Triangles: not detected, at the most "
        "that could be hidden. A draw in which a variant was not assessed has no point."
    )
    yield Drawing("variant_trajectories", "Variants over time", caption, figure, table.drop("peak", "name"))


def _as_percent(axis: Axis) -> None:
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:g}%"))
    axis.set_minor_formatter(NullFormatter())
