"""Methylation by the distance to each end of the molecule, and how much of each end to trim.

Read 1 starts at the 5' end of the converted strand and read 2 at its 3' end. End repair fills that end in with
unmethylated cytosines, and both mates read them, so ends are trimmed from molecules and not from reads.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lb_assets.assay.contract import Measures
from lb_assets.formats.alignments.call_kernel import UNMETHYLATED, VARIANT
from lb_assets.formats.native import kernel
from lb_assets.reads.call_store import Calls
from lb_assets.wording import counted

FURTHEST = 255  # calls further from an end are counted together
END_BASES = 100  # no more are trimmed or listed
JAGGED_BASES = 30
TOLERATED_BIAS, CLEAR_Z = 0.02, 5
_LEAST_CALLS = 200
_LENGTH_STEP, _LEAST_INTERIOR = 8, 0.15  # of the classes of fragment length, and of a class's calls
_TIMES_CLEARER = 1.5  # the 5' end must be, to be trimmed first: end repair makes the 3' end the likelier
_PRIOR_CALLS = 0.5  # most CpGs are near 0 or 1, so one other call says much

Trim = tuple[int, int]  # bases at the 5' and at the 3' end


class EndProfile(NamedTuple):
    """By distance from the 5' and from the 3' end: calls, modified calls, and the sums of their residuals and squares.

    A residual is a call less what the other calls at its CpG predict. Amplicons and RRBS always put a CpG at the same
    distance, and would otherwise show its level as a bias.
    """

    calls: NDArray[np.float64]
    modified: NDArray[np.float64]
    residuals: NDArray[np.float64]
    squares: NDArray[np.float64]

    @staticmethod
    def empty() -> "EndProfile":
        return EndProfile(*np.zeros((4, FURTHEST + 1, FURTHEST + 1)))

    def add(self, calls: Calls, site_of: NDArray, unmodified: NDArray, depths: NDArray) -> None:
        """`unmodified` and `depths` are the counts of each site."""
        if total := depths.sum():
            _add_calls(calls, site_of, depths - unmodified, depths, 1 - unmodified.sum() / total, *self)

    def distance(self, end: int, share: float) -> int:
        """The distance from one end (0 for 5') within which this share of the calls lie, up to `END_BASES`."""
        within = self.calls.sum(axis=1 - end).cumsum()
        return min(int(np.searchsorted(within, share * within[-1])), END_BASES)

    def without(self, trim: Trim) -> "EndProfile":
        is_kept = np.outer(*(np.arange(FURTHEST + 1) >= min(bases, FURTHEST) for bases in trim))
        return EndProfile(*(own * is_kept for own in self))

    def along(self, end: int, beyond: int) -> "EndProfile":
        """By the distance from one end, of the calls that are far from the other, and at least `beyond` it."""
        far = min(max(self.distance(1 - end, 0.25), beyond), FURTHEST)
        return EndProfile(*(own[far:].sum(axis=0) if end else own[:, far:].sum(axis=1) for own in self))

    def against_interior(self, values: NDArray, end: int, reach: int) -> tuple[NDArray, NDArray, NDArray]:
        """As `along`: the calls, their sum of `values`, and the sum that the calls from `reach` on predict.

        Only long fragments have calls far from both ends, and a tumour's are short and less methylated. So each call
        is set against fragments of its own length, and lengths with too little interior are left out.
        """
        far = self.distance(1 - end, 0.25)
        calls, values = ((own.T if end else own)[:, far:] for own in (self.calls, values))
        classes = np.minimum(np.add.outer(*map(np.arange, calls.shape)) + far, FURTHEST) // _LENGTH_STEP

        def by_class(own: NDArray, start: int) -> NDArray:
            return np.bincount(classes[start:].ravel(), own[start:].ravel(), classes.max() + 1)

        interior = by_class(calls, reach)
        is_used = (interior > _LEAST_INTERIOR * by_class(calls, 0))[classes]
        expected = calls * (by_class(values, reach) / np.maximum(interior, 1))[classes]
        return (calls * is_used).sum(axis=1), (values * is_used).sum(axis=1), (expected * is_used).sum(axis=1)


def biased_ends(profile: EndProfile, profile_with: Callable[[Trim], EndProfile]) -> Trim:
    """The bases to trim at the 5' and at the 3' end.

    A bias at one end shifts what the CpGs predict, and so shows in reverse at the other. The less clear end is
    therefore judged again, by the profile with the clearer one trimmed.
    """
    (at_5p, z_5p), (at_3p, z_3p) = _biased_bases(profile, 0), _biased_bases(profile, 1)
    if not (at_5p and at_3p):
        return at_5p, at_3p
    if z_5p > _TIMES_CLEARER * z_3p:
        return at_5p, _biased_bases(profile_with((at_5p, 0)), 1)[0]
    return _biased_bases(profile_with((0, at_3p)), 0)[0], at_3p


def _biased_bases(profile: EndProfile, end: int) -> tuple[int, float]:
    """Cut off the stretch that differs most clearly from the interior, again and again, until none does.

    Returns the bases, and the z-score of the clearest stretch.
    """
    reach, trim, clearest = profile.distance(end, 0.5), 0, 0.0
    by_distance, found, expected = profile.against_interior(profile.residuals, end, reach)
    if (interior := by_distance[reach:].sum()) < _LEAST_CALLS:
        return 0, 0
    variance = profile.squares.sum() / profile.calls.sum()
    while trim < reach:
        calls = np.maximum(by_distance[trim:reach].cumsum(), 1)
        bias = np.abs((found - expected)[trim:reach].cumsum() / calls)
        z = (bias > TOLERATED_BIAS) * bias / np.sqrt(max(variance, 1e-6) * (1 / calls + 1 / interior))
        if z.max() < CLEAR_Z:
            break
        trim, clearest = trim + int(z.argmax()) + 1, max(clearest, z.max())
    return trim, clearest


def end_repair_loss(profile: EndProfile) -> float | None:
    """The share of the interior's methylation that the last bases of the 3' end lack."""
    reach = max(profile.distance(1, 0.5), JAGGED_BASES)
    calls, modified, expected = profile.against_interior(profile.modified, 1, reach)
    if min(calls[:JAGGED_BASES].sum(), modified[reach:].sum()) < _LEAST_CALLS or not expected[:JAGGED_BASES].any():
        return None
    return float(1 - modified[:JAGGED_BASES].sum() / expected[:JAGGED_BASES].sum())


def bias_table(profile: EndProfile, trim: Trim) -> pl.DataFrame:
    ends = []
    for end, name in enumerate(("5p", "3p")):
        along = profile.along(end, beyond=trim[1 - end])
        counts = {"calls": along.calls[:END_BASES].astype(int), "methylated": along.modified[:END_BASES].astype(int)}
        rows = pl.DataFrame({"end": name, "distance": np.arange(END_BASES), **counts}).filter(pl.col("calls") > 0)
        ends.append(
            rows.with_columns(level=pl.col("methylated") / pl.col("calls"), trimmed=pl.col("distance") < trim[end])
        )
    return pl.concat(ends)


def trim_notes(samples: list[Measures]) -> Iterator[str]:
    """What was trimmed from these samples, if anything."""
    ends = []
    for end in "53":
        least, most = (pick([int(own[f"trimmed_{end}p"] or 0) for own in samples], default=0) for pick in (min, max))
        if most:
            ends.append(f"{f'{least} to ' * (least < most)}{counted(most, 'base')} of a molecule's {end}' end")
    if ends:
        yield f"Calls were left out within {' and '.join(ends)}."


@kernel
def _add_calls(
    calls: Calls, site_of: NDArray, site_modified: NDArray, site_depths: NDArray, usual: float,
    counts: NDArray, modified: NDArray, residuals: NDArray, squares: NDArray,
) -> None:  # fmt: skip
    for row in range(len(calls)):
        call, site = calls[row], site_of[row]
        if call.state != VARIANT and site_depths[site]:
            is_modified = call.state != UNMETHYLATED
            expected = (site_modified[site] - is_modified + _PRIOR_CALLS * usual) / (
                site_depths[site] - 1 + _PRIOR_CALLS
            )
            at = min(call.from_5p, FURTHEST), min(call.from_3p, FURTHEST)
            counts[at] += 1
            modified[at] += is_modified
            residuals[at] += is_modified - expected
            squares[at] += (is_modified - expected) ** 2
