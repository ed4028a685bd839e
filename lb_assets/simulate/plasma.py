"""What a plasma library is made of: the lengths, end motifs and genomic origin of its DNA."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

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
