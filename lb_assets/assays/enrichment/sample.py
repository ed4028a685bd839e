"""One enriched library: its counts by region, its background, its spike-ins and the sequence that it pulled down."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lb_assets.assay.contract import Measures
from lb_assets.assay.records import InputFile, SampleSummary
from lb_assets.assay.settings import length_range
from lb_assets.assays.enrichment.contract import DEFAULT_SPIKE_INS, TILE, EnrichmentSettings
from lb_assets.assays.enrichment.protocols import NOT_OF_METHYL_CPG, WHOLE_GENOME, why_withheld
from lb_assets.errors import InputError
from lb_assets.formats.alignments.fragments import MAX_FRAGMENT_LENGTH
from lb_assets.formats.genome import SEX_CHROMOSOMES
from lb_assets.formats.native import kernel
from lb_assets.formats.reference import BASES, Reference
from lb_assets.reads.fragment_store import Fragments, FragmentStore, StoreIndex
from lb_assets.reads.kernels import bounded, count_classes
from lb_assets.reads.selection import Reads, check_reference, open_reads, read_intervals
from lb_assets.reads.spans import NO_SPANS, Spans, check_region_files, read_spans, spans_by_contig

Floats = NDArray[np.float64]
Positions = NDArray[np.int64]
_C, _G = BASES.index(b"C"), BASES.index(b"G")
_CPG = 4 * _C + _G
_GENOME_PIECE = 2000
_COMPLEMENT = str.maketrans("ACGT", "TGCA")

# Both at once: GC bias alone raises the first, and hardly the second.
LEAST_ENRICHMENT, LEAST_OBSERVED_EXPECTED = 1.7, 1.25
_PLAINLY_EVEN = 1.25  # a rough enrichment under this needs no closer look
MIN_FRAGMENTS, ENOUGH_FRAGMENTS = 2000, 20_000
_BASELINE_BASES = 2_000_000


class Stretches(NamedTuple):
    """Parts of one contig, which may overlap. Each counts `weights` times, or once."""

    starts: Positions
    ends: Positions
    weights: Floats | None = None


class CpgContent(NamedTuple):
    """`each` has the CpGs of every stretch."""

    per_base: float
    observed_expected: float
    each: Positions


def _count_kmers(reference: Reference, stretches: Mapping[str, Stretches], size: int) -> tuple[Floats, Positions]:
    """The k-mers of the plus strand that have no unknown base, and for a size of 2 the CpGs of each stretch."""
    counts, cpgs = np.zeros(4**size), [np.empty(0, np.int64)]
    for contig, (starts, ends, weights) in stretches.items():
        cpgs.append(np.zeros(len(starts), np.int64))
        times = np.ones(len(starts)) if weights is None else weights
        _add_kmers(starts, ends, times, *bounded(reference.contig(contig)), size, counts, cpgs[-1])
    return counts, np.concatenate(cpgs)


def kmer_shares(reference: Reference, stretches: Mapping[str, Stretches], size: int) -> dict[str, float]:
    """A k-mer and its reverse complement are one, under the name that sorts first. Empty without a known base."""
    counts, shares = _count_kmers(reference, stretches, size)[0], dict[str, float]()
    for kmer, count in zip(map("".join, product(BASES.decode(), repeat=size)), counts.tolist(), strict=True):
        name = min(kmer, kmer.translate(_COMPLEMENT)[::-1])
        shares[name] = shares.get(name, 0) + count
    total = float(counts.sum())
    return {name: shares[name] / total for name in sorted(shares)} if total else {}


def cpg_content(reference: Reference, stretches: Mapping[str, Stretches]) -> CpgContent | None:
    """None without a CpG."""
    (bases, _), (pairs, each) = (_count_kmers(reference, stretches, size) for size in (1, 2))
    if not pairs[_CPG]:
        return None
    return CpgContent(pairs[_CPG] / bases.sum(), pairs[_CPG] * bases.sum() / (bases[_C] * bases[_G]), each)


def genome_pieces(index: StoreIndex, contigs: list[str], most_bases: int) -> dict[str, Stretches]:
    """Evenly spread pieces from the first fragment of each contig to its last, so that a slice has its own baseline."""
    firsts, extents = {chunk.contig: chunk.first_start for chunk in reversed(index.chunks)}, index.extents
    step = _GENOME_PIECE * (sum(extents[contig] - firsts[contig] for contig in contigs) // most_bases + 1)
    starts = {contig: np.arange(firsts[contig], extents[contig], step) for contig in contigs}
    return {contig: Stretches(own, np.minimum(own + _GENOME_PIECE, extents[contig])) for contig, own in starts.items()}


@kernel
def _add_kmers(
    starts: Positions,
    ends: Positions,
    weights: Floats,
    packed: NDArray[np.uint8],
    gap_starts: Positions,
    gap_ends: Positions,
    size: int,
    counts: Floats,
    cpgs: Positions,
) -> None:
    gap = 0
    for row in range(len(starts)):
        start = starts[row]
        # A walk from the last row's gap: numba's `searchsorted` would import SciPy into every scan.
        while gap and gap_ends[gap - 1] > start:
            gap -= 1
        while gap_ends[gap] <= start:
            gap += 1
        while start < ends[row]:
            code = 0
            for at in range(start, min(ends[row], gap_starts[gap])):
                code = (code << 2 | packed[at >> 2] >> (6 - 2 * (at & 3)) & 3) & (len(counts) - 1)
                if at - start >= size - 1:
                    counts[code] += weights[row]
                    cpgs[row] += code == _CPG
            if gap == len(gap_ends) - 1:
                break
            start, gap = gap_ends[gap], gap + 1


def why_uneven(reads: Reads, protocol: str | None) -> str | None:
    """None for whole-genome reads. Where the library is not named, a few fragments are looked at for CpGs."""
    if protocol:
        return None if protocol == WHOLE_GENOME else why_withheld(protocol)
    if not reads.reference or not (fragments := _some_fragments(reads)):
        return None
    genome = genome_pieces(reads.store.index, list(fragments), _BASELINE_BASES)
    if _rough_cpg_share(reads.reference, fragments, 5) < _PLAINLY_EVEN * _rough_cpg_share(reads.reference, genome, 2):
        return None
    found, usual = cpg_content(reads.reference, fragments), cpg_content(reads.reference, genome)
    if not found or not usual or found.per_base < LEAST_ENRICHMENT * usual.per_base:
        return None
    if found.observed_expected < LEAST_OBSERVED_EXPECTED * usual.observed_expected:
        return None
    return (
        "the fragments are far richer in CpG than the genome, as after a pull-down (name it, as --enrichment cfmedip; "
        f"for whole-genome reads, pass --enrichment {WHOLE_GENOME})"
    )


def _rough_cpg_share(reference: Reference, stretches: Mapping[str, Stretches], step: int) -> float:
    """In every `step`-th stretch. It settles a plain library in a sixth of the time."""
    some = {contig: Stretches(own.starts[::step].copy(), own.ends[::step].copy()) for contig, own in stretches.items()}
    pairs = _count_kmers(reference, some, 2)[0]
    return float(pairs[_CPG] / max(pairs.sum(), 1))


def _some_fragments(reads: Reads) -> dict[str, Stretches]:
    """Off any targets, from the last autosomes, which are the smallest. Empty if they are too few to judge."""
    chosen, count = {}, 0
    for contig in reversed(reads.covered):
        if count < ENOUGH_FRAGMENTS and reads.reference and contig in reads.reference.lengths.keys() - SEX_CHROMOSOMES:
            chunks = [reads.genome_wide(contig, chunk) for chunk in reads.store.read(contig, min_mapq=reads.min_mapq)]
            step = sum(len(chunk.starts) for chunk in chunks) // ENOUGH_FRAGMENTS or 1
            starts, lengths = np.hstack([(chunk.starts[::step], chunk.lengths[::step]) for chunk in chunks])
            chosen[contig], count = Stretches(starts, starts + lengths), count + len(starts)
    return chosen if count >= MIN_FRAGMENTS else {}


WINDOW = 1000
NEIGHBOURHOOD = 100  # windows: without any fragment, it is a gap or cannot be mapped
PEAK_CHANCE = 0.001
MIN_SPIKE_INS = 100
_UNMETHYLATED = re.compile(r"(un|non)[-_]?meth|^F24B22", re.IGNORECASE)

REGIONS_FILE, CPGS_FILE, KMERS_FILE = "regions.parquet", "cpgs.parquet", "kmers.parquet"
SEQUENCE_FRAGMENTS, BASELINE_BASES = 1_000_000, 50_000_000  # of more, an even sample is taken
MAX_CPGS = 30


@dataclass
class _Tally:
    """`windows` are the autosomal counts that show the background. `totals` are of fragments, and of bases."""

    regions: list[pl.DataFrame] = field(default_factory=list)
    windows: list[NDArray[np.int64]] = field(default_factory=list)
    stretches: dict[str, Stretches] = field(default_factory=dict)
    totals: Counter[str] = field(default_factory=Counter)


def check_settings(settings: EnrichmentSettings, header: Mapping[str, int], reference: Reference | None) -> None:
    check_region_files(settings.files(("intervals", "blacklist", "targets")), header, reference)


def measure_sample(
    store: FragmentStore, folder: Path, *, reference: Reference | None, settings: EnrichmentSettings
) -> SampleSummary:
    reads, index = open_reads(store, reference, settings, pulled_down=settings.is_pull_down), store.index
    check_reference(reads)
    if settings.fragment_lengths and not index.has_lengths:
        raise InputError(f"{reads.name} has short single-end reads, which --fragment-lengths cannot choose among.")
    tally = _count(reads, settings)
    if not (totals := tally.totals)["kept"]:
        raise InputError(f"{reads.name} has no fragment that passes MAPQ, the blacklist and the length limits.")
    windows = np.concatenate([np.empty(0, np.int64), *tally.windows])
    rate = _background_per_base(tally, windows, settings)
    expected = pl.col("open_bases") * pl.lit(rate, pl.Float64)
    pl.concat(tally.regions).with_columns(background=expected).write_parquet(folder / REGIONS_FILE)
    spike_ins = {
        contig: sum(len(chunk.starts) for chunk in store.read(contig, min_mapq=reads.min_mapq))
        for contig in spike_in_names(index.extents | index.lengths, settings)
    }
    in_background = None if rate is None or not windows.any() else min(rate * WINDOW / windows.mean(), 1)
    measures: Measures = {
        "library_fragments": totals["kept"],
        "blacklisted_fraction": totals["blacklisted"] / totals["all"] if settings.blacklist else None,
        "panel_fraction": totals["in_panel"] / totals["kept"] if settings.intervals else None,
        "background_fraction": in_background,
    }
    measures |= spike_in_measures(spike_ins) | _measure_sequence(reads, tally.stretches, settings, folder)
    inputs = [InputFile(name=source.name, size=source.size, checksum=source.checksum) for source in index.sources]
    facts = {"genome_build": reads.build, "layout": index.layout, "min_mapq": reads.min_mapq, "inputs": inputs}
    return SampleSummary.model_validate(measures | facts)


def _count(reads: Reads, settings: EnrichmentSettings) -> _Tally:
    index, tally = reads.store.index, _Tally()
    panel = read_intervals(settings.intervals, reads).unique(maintain_order=True) if settings.intervals else None
    in_panel = {} if panel is None else spans_by_contig(panel)
    quiet = read_spans(settings.background, index, reads.reference) if settings.background else {}
    step = sum(chunk.fragments for chunk in index.chunks) // SEQUENCE_FRAGMENTS or 1
    for contig in reads.covered:
        fragments, totals = _passing(reads, contig, settings, tally.totals), tally.totals
        midpoints, length = fragments.midpoints, max(reads.lengths[contig], index.extents[contig])
        regions = _tiles(contig, length) if panel is None else panel.filter(chrom=contig)
        tally.regions.append(_count_regions(reads, contig, fragments, regions))
        totals["in_panel"] += int(in_panel.get(contig, NO_SPANS).touch(midpoints, midpoints + 1).sum())
        chosen = fragments.select(slice(None, None, step))
        tally.stretches[contig] = Stretches(chosen.starts.copy(), chosen.starts + chosen.lengths)
        if contig in quiet:
            totals["quiet"] += int(quiet[contig].touch(midpoints, midpoints + 1).sum())
            totals["quiet_bases"] += int(_open_bases(reads, contig, quiet[contig]).sum())
        if contig not in SEX_CHROMOSOMES:
            counts = np.bincount(midpoints // WINDOW)
            is_open = reads.open_bases(contig, np.arange(len(counts) + 1) * WINDOW) == WINDOW
            tally.windows.append(counts[is_open & _live_windows(counts)])
    return tally


def _passing(reads: Reads, contig: str, settings: EnrichmentSettings, totals: Counter[str]) -> Fragments:
    low, high = length_range(settings.fragment_lengths, MAX_FRAGMENT_LENGTH)
    kept = []
    for chunk in reads.store.read(contig, min_mapq=reads.min_mapq):
        unlisted = reads.genome_wide(contig, chunk)
        kept.append(unlisted.select((unlisted.lengths >= low) & (unlisted.lengths <= high)))
        counts = len(chunk.starts), len(unlisted.starts), len(kept[-1].starts)
        totals.update(all=counts[0], blacklisted=counts[0] - counts[1], kept=counts[2])
    return Fragments(*map(np.concatenate, zip(*(vars(chunk).values() for chunk in kept), strict=True)))


def _tiles(contig: str, length: int) -> pl.DataFrame:
    starts = np.arange(0, length, TILE)
    return pl.DataFrame({"chrom": contig, "start": starts, "end": starts + TILE, "name": None})


def _count_regions(reads: Reads, contig: str, fragments: Fragments, regions: pl.DataFrame) -> pl.DataFrame:
    spans = Spans(regions["start"].to_numpy().copy(), regions["end"].to_numpy().copy())
    counts, one_class = np.zeros((len(regions), 1), np.int32), np.zeros((1, len(fragments.starts)), np.int32)
    rows = np.searchsorted(fragments.starts, [spans.starts - MAX_FRAGMENT_LENGTH // 2, spans.ends])
    count_classes(fragments.midpoints, one_class, *spans, rows, counts)
    return regions.cast({"name": pl.String}).with_columns(
        fragments=counts[:, 0], open_bases=_open_bases(reads, contig, spans)
    )


def _open_bases(reads: Reads, contig: str, spans: Spans) -> NDArray[np.int64]:
    return reads.open_bases(contig, np.column_stack(spans).ravel())[::2]


def _background_per_base(tally: _Tally, windows: NDArray[np.int64], settings: EnrichmentSettings) -> float | None:
    if settings.background:
        return tally.totals["quiet"] / bases if (bases := tally.totals["quiet_bases"]) else None
    return _background_rate(windows) / WINDOW if len(windows) else None


def _measure_sequence(
    reads: Reads, fragments: Mapping[str, Stretches], settings: EnrichmentSettings, folder: Path
) -> Measures:
    if not (reference := reads.reference):
        return {}
    if settings.kmer_size and (shares := kmer_shares(reference, fragments, settings.kmer_size)):
        pl.DataFrame({"feature": shares.keys(), "share": shares.values()}).write_parquet(folder / KMERS_FILE)
    if settings.enrichment in NOT_OF_METHYL_CPG:
        return {}
    found = cpg_content(reference, fragments)
    usual = cpg_content(reference, genome_pieces(reads.store.index, reads.covered, BASELINE_BASES))
    if not found or not usual:
        return {}
    measures: Measures = {
        "cpg_enrichment": found.per_base / usual.per_base,
        "cpg_observed_expected": found.observed_expected / usual.observed_expected,
    }
    if not reads.store.index.has_lengths:
        return measures
    by_cpgs = np.bincount(found.each.clip(max=MAX_CPGS), minlength=MAX_CPGS + 1) / len(found.each)
    pl.DataFrame({"feature": map(str, range(MAX_CPGS + 1)), "share": by_cpgs}).write_parquet(folder / CPGS_FILE)
    return measures | {"no_cpg_fraction": float(by_cpgs[0])}


def _live_windows(counts: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Those from a contig's first fragment to its last, in neighbourhoods that have any."""
    places, filled = np.arange(len(counts)), np.flatnonzero(counts)
    if not len(filled):
        return counts > 0
    return np.isin(places // NEIGHBOURHOOD, filled // NEIGHBOURHOOD) & (places >= filled[0]) & (places <= filled[-1])


def _background_rate(counts: NDArray[np.int64]) -> float:
    """Fragments a window: the mean of the windows that this same Poisson rate could have filled."""
    from scipy import special  # every scan imports this module

    windows = np.bincount(counts)
    sizes, rate = np.arange(len(windows)), float(counts.mean())
    while True:
        kept = (sizes <= max(rate, 1)) | (special.pdtrc(np.maximum(sizes - 1, 0), rate) > PEAK_CHANCE)
        lower = float(np.average(sizes[kept], weights=windows[kept]))
        if lower >= rate:
            return rate
        rate = lower


def spike_in_names(names: Iterable[str], settings: EnrichmentSettings) -> list[str]:
    patterns = [pattern.lower() for pattern in settings.spike_ins or DEFAULT_SPIKE_INS]
    return [name for name in names if any(fnmatchcase(name.lower(), pattern) for pattern in patterns)]


def spike_in_measures(counts: Mapping[str, float]) -> Measures:
    """`counts` has every spike-in that was aligned to. Specificity needs methylated and unmethylated ones."""
    total = sum(counts.values())
    if not counts or np.isnan(total):
        return {"spike_in_fragments": None, "spike_in_specificity": None}
    methylated = [count for name, count in counts.items() if not _UNMETHYLATED.search(name)]
    is_known = 0 < len(methylated) < len(counts) and total >= MIN_SPIKE_INS
    return {"spike_in_fragments": round(total), "spike_in_specificity": sum(methylated) / total if is_known else None}
