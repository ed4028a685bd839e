"""Methylation by the distance to each end of the molecule, and how much of each end to trim.

Read 1 starts at the 5' end of the converted strand and read 2 at its 3' end. End repair fills that end in with
unmethylated cytosines, and both mates read them, so ends are trimmed from molecules and not from reads.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lb_assets.formats.alignments.call_kernel import UNMETHYLATED, VARIANT
from lb_assets.formats.native import kernel
from lb_assets.reads.call_store import Calls

FURTHEST = 100  # calls further from an end are counted together
JAGGED_BASES = 30
TOLERATED_BIAS, CLEAR_Z = 0.02, 5
_LEAST_CALLS = 200
_PRIOR_CALLS = 0.5  # most CpGs are near 0 or 1, so one other call says much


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
        """`unmodified` and `depths` are the untrimmed counts of each site."""
        if total := depths.sum():
            _add_calls(calls, site_of, depths - unmodified, depths, 1 - unmodified.sum() / total, *self)

    @property
    def interior(self) -> tuple[int, int]:
        """The least distances of the calls that the ends are set against. The 3' end's bias reaches further."""
        by_5p, by_3p = self.calls.sum(axis=1).cumsum(), self.calls.sum(axis=0).cumsum()
        return int(np.searchsorted(by_5p, by_5p[-1] / 4)), int(np.searchsorted(by_3p, by_3p[-1] / 2))

    def along(self, end: int) -> "EndProfile":
        """By the distance from one end (0 for 5'), of the calls that are far from the other."""
        from_5p, from_3p = self.interior
        return EndProfile(*(own[from_5p:].sum(axis=0) if end else own[:, from_3p:].sum(axis=1) for own in self))


def biased_ends(profile: EndProfile) -> tuple[int, int]:
    """The bases to trim at the 5' and at the 3' end."""
    first, second = (_biased_bases(profile.along(end), reach) for end, reach in enumerate(profile.interior))
    return first, second


def _biased_bases(profile: EndProfile, reach: int) -> int:
    """Cut off the stretch that differs most clearly from the interior, again and again, until none does."""
    interior, trim = profile.calls[reach:].sum(), 0
    if interior < _LEAST_CALLS:
        return 0
    usual, variance = profile.residuals[reach:].sum() / interior, profile.squares.sum() / profile.calls.sum()
    while trim < reach:
        calls = np.maximum(profile.calls[trim:reach].cumsum(), 1)
        bias = np.abs((profile.residuals - usual * profile.calls)[trim:reach].cumsum() / calls)
        z = (bias > TOLERATED_BIAS) * bias / np.sqrt(max(variance, 1e-6) * (1 / calls + 1 / interior))
        if z.max() < CLEAR_Z:
            break
        trim += int(z.argmax()) + 1
    return trim


def end_repair_loss(profile: EndProfile) -> float | None:
    """The share of the interior's methylation that the last bases of the 3' end lack."""
    along, reach = profile.along(1), max(profile.interior[1], JAGGED_BASES)
    near, far = along.calls[:JAGGED_BASES].sum(), along.calls[reach:].sum()
    if min(near, far, along.modified[reach:].sum()) < _LEAST_CALLS:
        return None
    return float(1 - along.modified[:JAGGED_BASES].sum() / near / (along.modified[reach:].sum() / far))


def bias_table(profile: EndProfile, trim: tuple[int, int]) -> pl.DataFrame:
    ends = []
    for end, name in enumerate(("5p", "3p")):
        along = profile.along(end)
        counts = {"calls": along.calls[:FURTHEST].astype(int), "methylated": along.modified[:FURTHEST].astype(int)}
        rows = pl.DataFrame({"end": name, "distance": np.arange(FURTHEST), **counts}).filter(pl.col("calls") > 0)
        ends.append(
            rows.with_columns(level=pl.col("methylated") / pl.col("calls"), trimmed=pl.col("distance") < trim[end])
        )
    return pl.concat(ends)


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
