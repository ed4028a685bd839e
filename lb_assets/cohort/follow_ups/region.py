"""One region of a quantity that is measured in bins along the genome: in chosen samples, or between the groups."""

import re
from collections import defaultdict
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lb_assets.cohort.data import PALETTE, Cohort, Matrix
from lb_assets.cohort.follow_ups.answer import Answer, Unanswerable
from lb_assets.cohort.plots import Drawing, draw_profiles, group_profiles, new_figure
from lb_assets.cohort.stats.effects import FEATURE_FDR
from lb_assets.cohort.stats.linear import benjamini_hochberg, moments, t_test, two_sided_p
from lb_assets.cohort.units import MIN_GROUP, Units, comparison_units
from lb_assets.formats.genome import canonical_name
from lb_assets.wording import counted, in_sentence, listing, p_value, region_title

CLEAR_P = 0.01
FAR_SD = 4
_MOST_NAMED = 3
_LOCUS = r"^(.+):(\d+)-(\d+)$"

Floats = NDArray[np.float64]


class Region(NamedTuple):
    contig: str
    start: int
    end: int

    @classmethod
    def parse(cls, text: str) -> "Region":
        match = re.fullmatch(_LOCUS, text)
        if not match or int(match[2]) >= int(match[3]):
            raise Unanswerable(f"{text!r} is not a region such as chr1:5000000-10000000.")
        return cls(match[1], int(match[2]), int(match[3]))

    def __str__(self) -> str:
        return region_title(f"{self.contig}:{self.start}-{self.end}")


@dataclass(frozen=True)
class Bins:
    """`values` are bins by `samples`, in a region and as much again on each side. `note` ends the figure's caption."""

    quantity: str
    region: Region
    starts: NDArray[np.int64]
    ends: NDArray[np.int64]
    samples: list[str]
    values: Floats
    note: str = ""

    @property
    def names(self) -> list[str]:
        return [f"{self.region.contig}:{start}-{end}" for start, end in zip(self.starts, self.ends, strict=True)]

    @property
    def inside(self) -> NDArray[np.bool_]:
        """The bins that lie mostly in the region, or hold most of it."""
        _, start, end = self.region
        shared = np.minimum(self.ends, end) - np.maximum(self.starts, start)
        return 2 * shared >= np.minimum(self.ends - self.starts, end - start)


def matrix_region(cohort: Cohort, *, region: str, matrix: str, samples: list[str] | None = None) -> Answer:
    """The answer for a matrix whose features are loci. `matrix` may be a pattern, for the first that fits."""
    found = next((own for name, own in cohort.matrices.items() if fnmatchcase(name, matrix)), None)
    if found is None:
        raise Unanswerable("Not assessed: no sample has this quantity along the genome.")
    quantity = in_sentence(title) if (title := found.info.title)[1:].islower() else title
    return answer_region(cohort, matrix_bins(found, Region.parse(region), quantity), samples)


def matrix_bins(matrix: Matrix, region: Region, quantity: str) -> Bins:
    loci = pl.Series(matrix.features).str.extract_groups(_LOCUS).struct.unnest()
    starts, ends = (loci[:, column].cast(pl.Int64).fill_null(0).to_numpy() for column in (1, 2))
    contigs = [name for name in loci[:, 0].drop_nulls().unique() if canonical_name(name) == region.contig]
    size = region.end - region.start
    is_near = loci[:, 0].is_in(contigs).fill_null(False).to_numpy() & (ends > region.start - size)
    rows = np.flatnonzero(is_near & (starts < region.end + size))
    rows = rows[np.argsort(starts[rows])]
    return Bins(quantity, region, starts[rows], ends[rows], matrix.samples, matrix.shown[rows])


def answer_region(
    cohort: Cohort, bins: Bins, samples: list[str] | None, stand_ins: tuple[str, list[str]] | None = None
) -> Answer:
    """`samples` are set against the controls; without any, cases are. The flanks count only as flanks.

    A cohort without controls has its `stand_ins`, with what they are called, or else all its other people.
    """
    samples = samples or (cohort.sample_ids if len(cohort.sample_ids) == 1 else [])
    own = np.isin(bins.samples, samples or bins.samples)
    if not np.isfinite(bins.values[bins.inside][:, own]).any():
        who = f"{listing(samples)} {'has' if len(samples) == 1 else 'have'} no" if samples else "no sample has a"
        raise Unanswerable(f"Not assessed: {who} {bins.quantity} in {bins.region}.")
    return _in_samples(cohort, bins, samples, stand_ins) if samples else _between_groups(cohort, bins)


def _in_samples(cohort: Cohort, bins: Bins, samples: list[str], stand_ins: tuple[str, list[str]] | None) -> Answer:
    called, people = _references(cohort, bins, samples, stand_ins)
    others = Units(people, 0, False, {}).average(bins.values, bins.samples) if people else bins.values[:, :0]
    rows = [_against(bins, sample, others) for sample in samples]
    table = pl.DataFrame(rows, infer_schema_length=None).fill_nan(None)
    shown = sorted(rows, key=lambda row: -np.nan_to_num(abs(row["sd"])))[:_MOST_NAMED]
    text = [_sample_sentence(bins, row, called) for row in shown]
    if len(rows) > len(shown):
        text.append(f"The difference is clear in {sum(row['p'] < CLEAR_P for row in rows)} of the {len(rows)} samples.")
    if people:
        usual, own = moments(others), moments(bins.values[:, np.isin(bins.samples, samples)]).mean
        is_tested = np.isfinite(own) & (usual.count >= MIN_GROUP)
        is_far = is_tested & (np.abs(own - usual.mean) > FAR_SD * np.sqrt(usual.variance))
        text.append(_extent(bins, is_far, is_tested, f"are over {FAR_SD} SD from them"))
    else:
        text.append(f"There are fewer than {MIN_GROUP} other people to compare with.")

    name = listing(samples, 2)
    group_of = {sample: called for members in people for sample in members} | dict.fromkeys(samples, name)
    kept = np.isin(bins.samples, list(group_of))
    profiles = group_profiles(bins.names, bins.values[:, kept], [group_of[s] for s in bins.samples if s in group_of])
    drawing = _draw(bins, profiles, {called: PALETTE[0], name: PALETTE[1]}, f" in {name}")
    return Answer("described", " ".join(filter(None, text)), {"bins": profiles, "samples": table}, drawing)


def _references(
    cohort: Cohort, bins: Bins, samples: list[str], stand_ins: tuple[str, list[str]] | None
) -> tuple[str, list[list[str]]]:
    """What the people to compare with are called, and the samples of each. None of them gave one of `samples`."""
    measured = [bins.samples[at] for at in np.flatnonzero(np.isfinite(bins.values[bins.inside]).any(axis=0))]
    own = set(cohort.patients(samples))
    controls = [
        sample for sample in measured if cohort.study.cell(sample, cohort.design.label) in cohort.design.control
    ]
    for called, candidates in (("controls", controls), stand_ins or ("other people", measured)):
        people = defaultdict(list)
        for sample, person in zip(measured, cohort.patients(measured), strict=True):
            if sample in candidates and person not in own:
                people[person].append(sample)
        if len(people) >= MIN_GROUP:
            return called, list(people.values())
    return "", []


def _against(bins: Bins, sample: str, others: Floats) -> dict:
    """The sample's mean over its bins of the region, as a new draw from the others' means over the same bins."""
    own = bins.values[:, bins.samples.index(sample)] if sample in bins.samples else np.full(len(bins.starts), np.nan)
    rows = bins.inside & np.isfinite(own)
    value = own[rows].mean() if rows.any() else np.nan
    means = _region_means(others[rows])
    usual = moments(means[None])
    count, mean, spread = usual.count[0], usual.mean[0], np.sqrt(max(usual.variance[0], 0))
    sd = (value - mean) / spread if count >= MIN_GROUP and spread > 0 else np.nan
    p = float(two_sided_p(sd / np.sqrt(1 + 1 / max(count, 1)), count - 1))
    found = {"value": value, "people": int(count), "their_mean": mean, "their_sd": spread, "sd": sd, "p": p}
    return {"sample_id": sample, "bins": int(rows.sum())} | found


def _region_means(values: Floats) -> Floats:
    """Each column's mean over the bins. A gap does not shift it, though the bins' usual levels differ."""
    usual = moments(values).mean
    return moments((values - usual[:, None]).T).mean + moments(usual[None]).mean


def _sample_sentence(bins: Bins, row: dict, called: str) -> str:
    if not row["bins"]:
        return f"{row['sample_id']} was not assessed: it has no {bins.quantity} there."
    value, usual = _numbers(row["value"], row["their_mean"])
    span = Region(bins.region.contig, bins.starts[bins.inside].min(), bins.ends[bins.inside].max())
    wider = f", {span}" if span.end - span.start > bins.region.end - bins.region.start else ""
    text = f"In {bins.region}, {row['sample_id']} has a {bins.quantity} of {value}"
    text += f" ({counted(row['bins'], 'bin')}{wider})"
    if not row["people"]:
        return f"{text}."
    text += f", against {usual} in {row['people']} {called}"
    if np.isnan(row["p"]):
        return f"{text}."
    return f"{text}: {_side(row['sd'], row['p'])} ({row['sd']:+.1f} SD, p = {p_value(row['p'])})."


def _between_groups(cohort: Cohort, bins: Bins) -> Answer:
    profiles = group_profiles(bins.names, bins.values, cohort.groups(bins.samples))
    drawing, units = _draw(bins, profiles, cohort.colours(), ""), comparison_units(cohort, bins.samples)
    means = _region_means(bins.values[bins.inside])
    tables = {"samples": pl.DataFrame({"sample_id": bins.samples, "value": means}, nan_to_null=True)}
    values = units.average(np.vstack([means, bins.values]), bins.samples)
    test = t_test(values[:, : units.cases], values[:, units.cases :], paired=units.paired)
    if not units.comparable or np.isnan(p := test.cautious_p[0]):
        low, middle, high = _numbers(*np.nanquantile(means, [0, 0.5, 1]))
        text = (
            f"In {bins.region}, the {bins.quantity} of {counted(int(np.isfinite(means).sum()), 'sample')} has a "
            f"median of {middle}, from {low} to {high}. There are no two groups to compare."
        )
        return Answer("described", text, tables | {"bins": profiles}, drawing)
    verdict, (case, control) = _side(test.difference[0], p), _numbers(test.case.mean[0], test.control.mean[0])
    text = (
        f"In {bins.region}, the {bins.quantity} is {verdict} in {cohort.design.case_name}: "
        f"{case} in {test.case.count[0]:.0f} people, against {control} "
        f"in {test.control.count[0]:.0f} controls (p = {p_value(p)})."
    )
    adjusted = benjamini_hochberg(test.cautious_p[1:])
    columns = {"feature_id": bins.names, "start": bins.starts, "in_region": bins.inside}
    columns |= {"difference": test.difference[1:], "p": test.cautious_p[1:], "padj": adjusted}
    text += f" {_extent(bins, adjusted < FEATURE_FDR, np.isfinite(adjusted), 'differ')}"
    return Answer("described", text.strip(), tables | {"bins": pl.DataFrame(columns, nan_to_null=True)}, drawing)


def _extent(bins: Bins, stands_out: NDArray[np.bool_], is_tested: NDArray[np.bool_], verb: str) -> str:
    """Where single bins stand out. Of those inside, the largest cluster is given, so a stray bin does not widen it."""
    rows, beside = np.flatnonzero(stands_out & bins.inside), (stands_out & ~bins.inside).sum()
    text = ""
    if (tested := (is_tested & bins.inside).sum()) > 1:
        text = f"Inside it, {len(rows) or 'none'} of {tested} bins {verb}"
        if len(rows):
            cluster = max(np.split(rows, np.flatnonzero(np.diff(rows) > 3) + 1), key=len)
            text += f", {'mostly ' if len(cluster) < len(rows) else ''}from {bins.region.contig}:"
            text += f"{bins.starts[cluster[0]]:,} to {bins.ends[cluster[-1]]:,}"
        text += ". "
    if beside:
        text += f"Outside it, {beside} of {(is_tested & ~bins.inside).sum()} neighbouring bins {verb}."
    return text.strip()


def _draw(bins: Bins, profiles: pl.DataFrame, colours: dict[str, str], whose: str) -> Drawing:
    figure, (axes,) = new_figure()
    axes.axvspan(bins.region.start / 1e6, bins.region.end / 1e6, color="0.94", zorder=0, linewidth=0)
    draw_profiles(axes, (bins.starts + bins.ends) / 2e6, profiles, colours, marked=len(bins.starts) <= 100)
    axes.set(xlabel=f"{bins.region.contig} (Mb)", ylabel=bins.quantity)
    caption = f"The {bins.quantity}: medians, with the 10th to 90th percentile. The region is shaded grey. {bins.note}"
    return Drawing("region", f"{bins.region}{whose}: {bins.quantity}", caption, figure, profiles)


def _side(difference: float, p: float) -> str:
    return "not clearly different" if p >= CLEAR_P else "higher" if difference > 0 else "lower"


def _numbers(*values: float) -> list[str]:
    """All to the decimals that give the largest two digits, and to two at least."""
    decimals = max(1 - int(np.floor(np.log10(np.nanmax(np.abs(values)) or 1))), 2)
    return [f"{value:z,.{min(decimals, 8)}f}" for value in values]
