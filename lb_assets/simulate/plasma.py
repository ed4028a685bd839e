"""What a plasma library is made of: a random genome, and the lengths, end motifs and origin of its DNA."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lb_assets.formats.reference import PackedContig, TwoBitFile, write_contigs, write_twobit

MAX_LENGTH = 1000
MAX_SHORT_LENGTH = 150
HEALTHY, TUMOUR, GENOMIC = range(3)  # the sources of DNA, and the rows of the tables below
TUMOUR_COPIES = 6

_LENGTHS = np.arange(MAX_LENGTH + 1)
_T, _C, _A, _G = range(4)
_BASE_ODDS = np.array(  # of T, C, A and G, at each of the first four bases of an end
    [[0.7, 2.1, 0.6, 1.1], [0.7, 1.8, 0.85, 1.0], [0.8, 1.4, 1.0, 1.0], [0.95, 1.0, 1.15, 1.0]]
)


class Event(NamedTuple):
    contig: str
    start: int
    end: int
    copies: float


@dataclass(frozen=True)
class Plasma:
    """One sequencing library."""

    fragments: int
    """Distinct molecules that pass the default filter."""
    donor: int
    """Seed of the person's own biology: two draws of one donor resemble each other."""
    tumour_fraction: float = 0.0
    """Share of the cell-free DNA that is from a tumour: shorter, with fewer CC ends and regional gains."""
    events: tuple[Event, ...] | None = None
    """The tumour's copies where they are not two; by default `TUMOUR_COPIES` in each of `tumour_regions`."""
    gdna_fraction: float = 0.0
    """Share of all molecules that are sheared genomic DNA."""
    sex: Literal["female", "male"] = "female"
    gc_bias: float = 0.0
    """At 1, ten more points of GC raise log depth by 0.5 for short fragments and by 0.2 for the rest."""
    chromatin_sd: float = 0.05
    """How far the log share of the donor's short fragments strays from one 5 Mb to the next."""
    duplicate_rate: float = 0.0
    """Extra PCR copies for each molecule."""
    low_mapq_rate: float = 0.0
    """Extra molecules with a mate under MAPQ 30, for each passing one."""

    def __post_init__(self) -> None:
        if not (0 <= self.tumour_fraction <= 1 and 0 <= self.gdna_fraction <= 1):
            raise ValueError("tumour_fraction and gdna_fraction must be between 0 and 1.")
        if min(self.fragments, self.donor, self.duplicate_rate, self.low_mapq_rate) < 0:
            raise ValueError("fragments, donor, duplicate_rate and low_mapq_rate must not be negative.")
        if abs(self.gc_bias) > 5:
            raise ValueError("gc_bias must be between -5 and 5.")
        if self.sex not in ("female", "male"):
            raise ValueError(f"sex must be 'female' or 'male', not {self.sex!r}.")


class Region(NamedTuple):
    contig: str
    start: int
    end: int


def tumour_regions(lengths: Mapping[str, int]) -> list[Region]:
    """What a tumour has gained by default: a quarter, up to 10 Mb, of the first, third and fifth autosomes."""
    autosomes = [name for name in lengths if name.removeprefix("chr") not in ("X", "Y")]
    starts = {name: lengths[name] // 5 for name in autosomes[:5:2]}
    return [Region(name, start, start + min(lengths[name] // 4, 10**7)) for name, start in starts.items()]


def relative_depth(contig: str, sex: str) -> float:
    """Depth relative to an autosome. A trace of a woman's reads is misplaced on chrY."""
    depths = {"X": 0.5, "Y": 0.5} if sex == "male" else {"Y": 0.005}
    return depths.get(contig.removeprefix("chr"), 1.0)


def length_probabilities(plasma: Plasma) -> NDArray[np.float64]:
    """The joint probability of each source (rows) and length (columns)."""
    short, dinucleosome = np.random.default_rng([plasma.donor, 0]).lognormal(0, [0.08, 0.1])
    healthy = _nucleosomal(0.11 * short, 0.1 * dinucleosome, short_centre=130, dinucleosome_centre=340)
    tumour = _nucleosomal(0.48, 0.08, short_centre=136, dinucleosome_centre=310)
    genomic = (_LENGTHS - 130.0).clip(0) * (950.0 - _LENGTHS).clip(0) ** 2
    cell_free = (1 - plasma.gdna_fraction) * np.array([1 - plasma.tumour_fraction, plasma.tumour_fraction])
    shapes = np.array([healthy, tumour, genomic])
    return shapes * (np.append(cell_free, plasma.gdna_fraction) / shapes.sum(axis=1))[:, None]


def motif_acceptance(donor: int) -> NDArray[np.float64]:
    """The relative chance that each source (rows) ends in each 4-mer (columns, packed as in 2bit)."""
    odds = np.einsum("a,b,c,d->abcd", *_BASE_ODDS)
    for offset in range(3):  # stands in for the CpG depletion that a random genome lacks
        np.moveaxis(odds, (offset, offset + 1), (0, 1))[_C, _G] *= 0.12
    odds *= np.random.default_rng([donor, 1]).lognormal(0, 0.05, odds.shape)
    table = np.array([odds, odds, np.ones_like(odds)])
    table[TUMOUR, _C, _C] *= 0.55
    table = table.reshape(3, 256)
    return table / table.max(axis=1, keepdims=True)


def _nucleosomal(
    short_share: float, dinucleosome_share: float, *, short_centre: int, dinucleosome_centre: int
) -> NDArray[np.float64]:
    """The chromatosome peak, a shoulder of trimmed fragments, and two and three nucleosomes."""
    peak = np.exp(-np.abs(_LENGTHS - 166.5) / np.where(_LENGTHS <= 166, 9.5, 18))
    density = (
        (0.99 - short_share - dinucleosome_share) * peak / peak.sum()
        + short_share * _bell(short_centre, 28)
        + dinucleosome_share * _bell(dinucleosome_centre, 36)
        + 0.01 * _bell(530, 70)
    )
    ripple = 0.35 * ((160 - _LENGTHS) / 30).clip(0, 1) * np.cos(2 * np.pi * (_LENGTHS - 122) / 10.3)
    return density * (1 + ripple) * (_LENGTHS >= 35)


def _bell(centre: float, spread: float) -> NDArray[np.float64]:
    density = np.exp(-0.5 * ((_LENGTHS - centre) / spread) ** 2)
    return density / density.sum()


_GC_LEVELS = np.linspace(0.35, 0.58, 47)
_WINDOW = 20_000  # bases drawn at one GC level


def simulate_genome(path: Path, lengths: Mapping[str, int], *, seed: int, few_cpgs: bool = False) -> None:
    """Write a 2bit genome. Each contig of 100 bases or more has a gap at both ends and in the middle.

    With `few_cpgs` it has a quarter of those that chance gives, as the human genome has.
    """
    rng = np.random.default_rng(seed)
    tables = [_byte_table(gc, few_cpgs) for gc in _GC_LEVELS]
    write_twobit(path, list(lengths), (_draw_contig(length, tables, rng) for length in lengths.values()))


def write_fasta(twobit: Path, fasta: Path) -> None:
    genome = TwoBitFile(twobit)
    write_contigs(fasta, ((name, genome.contig(name)) for name in genome.lengths))


def smooth_noise(positions: NDArray, scale: float, rng: np.random.Generator) -> NDArray[np.float64]:
    """Standard normal values drawn every `scale` bases, and joined by straight lines."""
    knots = rng.standard_normal(int(positions.max(initial=0) / scale) + 2)
    return np.interp(positions / scale, np.arange(len(knots)), knots)


def _byte_table(gc: float, few_cpgs: bool) -> NDArray[np.uint8]:
    """Maps a uniform 16-bit draw to four packed bases of this GC content."""
    base = np.array([1 - gc, gc, 1 - gc, gc]) / 2
    chances = np.einsum("a,b,c,d->abcd", base, base, base, base)
    if few_cpgs:  # those that span two bytes remain
        chances[_C, _G] = chances[:, _C, _G] = chances[:, :, _C, _G] = 0
        chances /= chances.sum()
    cumulative = chances.cumsum()
    return np.searchsorted(cumulative, (np.arange(1 << 16) + 0.5) / (1 << 16)).astype(np.uint8)


def _draw_contig(length: int, tables: list[NDArray[np.uint8]], rng: np.random.Generator) -> PackedContig:
    starts = np.arange(0, length, _WINDOW)
    isochores = smooth_noise(starts, 1_500_000, rng) + 0.7 * smooth_noise(starts, 200_000, rng)
    richness = 1 / (1 + np.exp(1 - 1.2 * isochores))  # skewed to AT, as in the human genome
    packed = np.empty((length + 3) // 4, np.uint8)
    for start, level in zip(starts, (richness * (len(tables) - 1)).round().astype(int), strict=True):
        window = packed[start // 4 : (start + _WINDOW) // 4]
        window[:] = tables[level].take(rng.integers(0, 1 << 16, len(window), np.uint16))
    telomere, centromere = min(length // 100, 10_000), length // 100
    gap_starts = np.array([0, (length - centromere) // 2, length - telomere])
    sizes = np.array([telomere, centromere, telomere])
    return PackedContig(length, packed, gap_starts[sizes > 0], (gap_starts + sizes)[sizes > 0])
