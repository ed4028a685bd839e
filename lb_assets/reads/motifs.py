"""Count the reference bases at fragment ends, each read from 5' to 3', and tell 1-based starts by them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lb_assets.formats.alignments.fragments import MAX_FRAGMENT_LENGTH
from lb_assets.formats.reference import BASES, Reference
from lb_assets.reads import kernels
from lb_assets.reads.fragment_store import Fragments, FragmentStore
from lb_assets.reads.selection import Reads

LETTERS = "ACGT"
_FRAGMENTS_TO_TELL = 200_000
_CLOSER = 0.7  # PCR copies part the two sides' motifs too, but as much at either start


class MotifShape(NamedTuple):
    """How many bases lie before the cut, and how many after it, in the fragment."""

    outside: int
    inside: int

    @property
    def variety(self) -> int:
        return 4 ** (self.outside + self.inside)

    @property
    def names(self) -> list[str]:
        return ["".join(letters) for letters in product(LETTERS, repeat=self.outside + self.inside)]


END_MOTIF = MotifShape(0, 4)

_ONE_BASE_EARLIER = MotifShape(1, END_MOTIF.inside - 1)


class OneBasedStore(FragmentStore):
    """A store whose fragments each start one base before where their file said."""

    def read(self, contig: str, *, min_mapq: int, start: int = 0, end: int = 1 << 62) -> Iterator[Fragments]:
        for given in super().read(contig, min_mapq=min_mapq, start=start, end=end + 1):
            kept = given.select((given.starts > 0) & (given.lengths < MAX_FRAGMENT_LENGTH))
            yield replace(kept, starts=kept.starts - 1, lengths=kept.lengths + 1)


def breakpoint_shape(size: int) -> MotifShape:
    """The odd base lies in the fragment."""
    return MotifShape(size // 2, size - size // 2)


def motifs_of(reads: Reads, sequence: kernels.Bounded, fragments: Fragments, shape: MotifShape) -> NDArray[np.int32]:
    """Each fragment's left and right motif, as a place in `shape.names`; `shape.variety` where it has none."""
    shortest, longest = reads.motif_lengths
    wanted = (fragments.mapqs >= reads.motif_mapq) & (fragments.lengths >= shortest) & (fragments.lengths <= longest)
    motifs = np.full((2, len(wanted)), shape.variety, np.int32)
    kernels.find_motifs(fragments.starts, fragments.lengths, wanted, *sequence, *shape, _numbers(sum(shape)), motifs)
    return motifs


def tally_motifs(motifs: NDArray[np.int32], shape: MotifShape) -> NDArray[np.int64]:
    """The counts at left and at right ends."""
    return np.array([np.bincount(side, minlength=shape.variety + 1)[:-1] for side in motifs])


def _first_motifs(reads: Reads, reference: Reference, shapes: Sequence[MotifShape]) -> list[NDArray[np.int64]]:
    """For each shape, the counts at the ends of the first fragments."""
    counts = [np.zeros((2, shape.variety), np.int64) for shape in shapes]
    for contig in reads.covered:
        sequence = kernels.bounded(reference.contig(contig))
        for fragments in reads.store.read(contig, min_mapq=reads.motif_mapq):
            for shape, sides in zip(shapes, counts, strict=True):
                sides += tally_motifs(motifs_of(reads, sequence, fragments, shape), shape)
            if counts[0][0].sum() >= _FRAGMENTS_TO_TELL:
                return counts
    return counts


def motif_table(shape: MotifShape, sides: NDArray[np.int64]) -> pl.DataFrame:
    counts = sides.sum(axis=0)
    columns = {"count": counts, "frequency": counts / counts.sum(), "left": sides[0], "right": sides[1]}
    return pl.DataFrame({"motif": shape.names, **columns})


def motif_diversity(counts: NDArray) -> NDArray[np.float64]:
    """Shannon entropy over its maximum, along the last axis."""
    ends = np.maximum(counts.sum(axis=-1), 1)
    entropy = np.log(ends) - (counts * np.log(np.maximum(counts, 1))).sum(axis=-1) / ends
    return np.maximum(entropy, 0) / np.log(counts.shape[-1])


def diversity_shortfall(counts: NDArray) -> NDArray[np.float64]:
    """What `motif_diversity` lacks for want of more ends, after Miller and Madow."""
    return (np.count_nonzero(counts, axis=-1) - 1) / (2 * counts.sum(axis=-1) * np.log(counts.shape[-1]))


@cache
def _numbers(size: int) -> NDArray[np.int32]:
    """The motif at a left end, and its reverse complement at a right end, for each run of packed bases."""
    shifts = 2 * np.arange(size)
    letters = np.array([LETTERS.index(base) for base in BASES.decode()])[np.arange(4**size)[:, None] >> shifts & 3]
    return np.array([(letters << shifts).sum(axis=1), (3 - letters << shifts[::-1]).sum(axis=1)], np.int32)


def _ends_distance(sides: NDArray[np.int64]) -> float:
    """The total variation distance between the motifs of left and of right ends."""
    left, right = sides / np.maximum(sides.sum(axis=1, keepdims=True), 1)
    return float(np.abs(left - right).sum() / 2)


def ends_disagree(sides: NDArray[np.int64]) -> bool:
    """Left and right ends are cut alike, so their motifs differ far beyond chance only if a coordinate is off."""
    by_chance = np.sqrt(sides.shape[1] / np.pi / max(sides.sum(axis=1).min(), 1))
    return bool(_ends_distance(sides) > 0.05 + 1.2 * by_chance)


def with_true_starts(reads: Reads) -> Reads:
    """Starts are 1-based if left ends have other motifs than right ends, and the same ones a base earlier."""
    if reads.store.index.lengths or not (reads.reference and reads.has_motifs):  # alignments have a header
        return reads
    shapes = END_MOTIF, _ONE_BASE_EARLIER
    given, earlier = _first_motifs(reads, reads.reference, shapes)
    shifted = np.array([earlier[0], given[1]])
    is_far_closer = _ends_distance(shifted) < _CLOSER * _ends_distance(given)
    if ends_disagree(given) and is_far_closer and not ends_disagree(shifted):
        return replace(reads, store=OneBasedStore(reads.store.path, reads.store.threads))
    return reads
