"""The calls of a sample's reads that can be trusted, and their counts by CpG.

A file whose conversion failed gives none. Of the rest, copies, unconverted fragments, the biased ends of molecules and
CpGs that are variants are left out.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lb_assets.assays.methylation import bias
from lb_assets.assays.methylation.contract import (
    DEFAULT_BASE_QUALITY,
    DEFAULT_MAPQ,
    LEAST_CONVERSION,
    MIN_CONTROL_CALLS,
    SPIKE_INS,
    CallSettings,
)
from lb_assets.errors import InputError
from lb_assets.formats.alignments import call_kernel as codes
from lb_assets.formats.alignments.call_kernel import HYDROXYMETHYLATED, METHYLATED, UNMETHYLATED, VARIANT
from lb_assets.formats.genome import analysed_contigs
from lb_assets.formats.native import count_bits, kernel
from lb_assets.formats.reference import Reference
from lb_assets.reads import call_store_of
from lb_assets.reads.call_store import COPY, CallIndex, Calls, CallStore
from lb_assets.reads.fragment_store import FragmentStore

MOST_MISFITS = 0.01
VARIANT_SHARE = 0.25  # of one strand's reads; a heterozygous variant has half
RESTRICTED_SHARE = 0.3  # of fragments begin at a CpG after MspI, and a few in a hundred otherwise
_MOST_TAPS_NOISE, _LEAST_TAPS_SIGNAL = 0.05, 0.005
_MOST_MISMATCHED = 0.1  # bases for each call; true variants give a few in a hundred
_NEARLY_ALL = 0.9
_CALLS_TO_FIND_BIAS = 2_000_000
# Columns of a CpG's counts after the three states: each strand's calls before trimming, and its variant bases.
_SEEN, _VARIED, _IS_VARIANT, _COLUMNS = 3, 5, 7, 8


class UnusableCalls(InputError):
    """The reads give no methylation levels, though their fragments can be measured."""


class Sites(NamedTuple):
    """Whole CpGs of one contig, in order. `counts` are by state, and are 0 at a variant. `site_of` is for `calls`."""

    calls: Calls
    site_of: NDArray[np.int32]
    starts: NDArray[np.int32]
    counts: NDArray[np.int32]

    @property
    def is_variant(self) -> NDArray[np.bool_]:
        return self.counts[:, _IS_VARIANT] > 0


@dataclass(frozen=True)
class ReadCalls:
    """`dropped` has the flags of fragments that do not count."""

    store: CallStore
    min_mapq: int
    min_quality: int
    dropped: int
    drops_variants: bool
    trim: bias.Trim = (0, 0)
    profile: bias.EndProfile | None = None

    @property
    def contigs(self) -> list[str]:
        return list(dict.fromkeys(chunk.contig for chunk in self.store.index.chunks))

    def by_fragment(self, contig: str) -> Iterator[tuple[Calls, int]]:
        """Not yet trimmed, and with those at variants."""
        return self.store.read(contig, min_mapq=self.min_mapq, min_quality=self.min_quality, dropped=self.dropped)

    def by_site(self, contig: str) -> Iterator[Sites]:
        waiting = None
        for chunk, limit in self.by_fragment(contig):
            calls = (
                chunk
                if waiting is None
                else np.concatenate([waiting.view(np.uint8), chunk.view(np.uint8)]).view(chunk.dtype)
            )
            done, later = _put_aside(calls, limit)
            waiting = later
            if done:
                yield Sites(calls[:done], *_count_sites(calls[:done], *self.trim, self.drops_variants))


def open_calls(fragments: FragmentStore, reference: Reference | None, settings: CallSettings) -> ReadCalls:
    """Raises `UnusableCalls` if the reads give no levels, and another `InputError` for a wrong reference."""
    sources = fragments.index.sources
    for source in sources if reference else ():
        assert reference
        reference.check_header(source.name, source.lengths, source.md5s)
        reference.check_bases(source.name, source.probes)
    name = ", ".join(source.name for source in sources)
    if not (path := call_store_of(fragments.path)).exists():
        raise UnusableCalls(f"The output of {name} lacks {path.name}. Copy all of it, or make it again.")
    store, kept = CallStore(path), settings.keep_calls or []
    if fault := _tag_fault(store.index) if store.index.chemistry == "tags" else _conversion_fault(store.index):
        raise UnusableCalls(f"{name} gives no methylation levels: {fault}")
    drops_copies = fragments.index.drops_copies and "duplicates" not in kept
    drops_copies &= fragments.index.duplicates == "by_ends_and_umi" or not is_restricted(store.index)
    quality = DEFAULT_BASE_QUALITY if settings.min_base_quality is None else settings.min_base_quality
    calls = ReadCalls(
        store,
        min_mapq=DEFAULT_MAPQ if settings.min_mapq is None else settings.min_mapq,
        min_quality=int(256 * (settings.min_confidence or 0)) if store.index.chemistry == "tags" else quality,
        dropped=COPY * drops_copies | codes.UNCONVERTED * ("unconverted" not in kept),
        drops_variants="variants" not in kept,
    )
    profile, mismatched = _end_profile(calls)
    if store.index.chemistry == "taps" and mismatched > _MOST_MISMATCHED * max(profile.calls.sum(), MIN_CONTROL_CALLS):
        raise UnusableCalls(
            f"{name} gives no methylation levels: many CpGs are converted on the strand that their read's direction "
            "rules out. TAPS reads of a library that is not directional need their strand in an XG or YD tag."
        )
    trim = settings.trim_ends or bias.biased_ends(profile, lambda trim: _end_profile(replace(calls, trim=trim))[0])
    at_5p, at_3p = (min(bases, codes.LONGEST_READ) for bases in trim)
    return replace(calls, profile=profile, trim=(at_5p, at_3p))


def is_restricted(index: CallIndex) -> bool:
    """As in RRBS, where distinct molecules share both ends."""
    return index.cut_at_cpg > RESTRICTED_SHARE * index.fragments


def is_called_throughout(index: CallIndex, mark: int) -> bool:
    """Whether the reads with tags were examined for a mark, which is `WITH_5MC` or `WITH_5HMC`."""
    return index.tagged_reads[mark] >= _NEARLY_ALL * index.tagged_reads[codes.TAGGED]


def control_counts(index: CallIndex) -> dict[str, tuple[int, int]]:
    """Calls that read as methylated, and all calls, before any read is dropped for its conversion."""

    def total(contigs: list[str], *columns: int) -> tuple[int, int]:
        rows = [index.cytosines[contig] for contig in contigs]
        return sum(row[at] for row in rows for at in columns), sum(row[at + 1] for row in rows for at in columns)

    spiked = {name: [*filter(pattern.search, index.cytosines)] for name, pattern in SPIKE_INS.items()}
    hosts = analysed_contigs(index.cytosines.keys() - {*spiked["lambda"], *spiked["pUC19"]})
    return {
        "lambda": total(spiked["lambda"], codes.CPG_HITS, codes.OTHER_HITS),
        "pUC19": total(spiked["pUC19"], codes.CPG_HITS),
        "non-CpG": total(hosts, codes.OTHER_HITS),
        "CpG": total(hosts, codes.CPG_HITS),
    }


def _conversion_fault(index: CallIndex) -> str | None:
    shares = {name: hits / calls for name, (hits, calls) in control_counts(index).items() if calls >= MIN_CONTROL_CALLS}
    outside = shares.get("non-CpG")
    if index.chemistry == "taps":
        if outside is not None and outside > _MOST_TAPS_NOISE:
            return f"{outside:.0%} of its cytosines outside CpGs read as T, which TAPS does not do. Is it bisulfite?"
        if shares.get("CpG", 1) < 2 * (outside or 0) + _LEAST_TAPS_SIGNAL:
            return "hardly any of its CpGs read as T. The TAPS conversion failed, or these are plain reads."
        return None
    for name, where in (("non-CpG", "outside CpGs"), ("lambda", "on lambda")):
        if (converted := 1 - shares.get(name, 0)) < LEAST_CONVERSION:
            return (
                f"conversion failed, since only {converted:.1%} of its cytosines {where} were converted, where "
                f"{LEAST_CONVERSION:.0%} are needed."
                + " If only methylated cytosines read as T, as in TAPS, pass --chemistry taps."
                * (converted < 0.1)
            )
    return None


def _tag_fault(index: CallIndex) -> str | None:
    reads = index.tagged_reads
    if reads[codes.MISFITS] > MOST_MISFITS * reads[codes.TAGGED]:
        return (
            f"the MM and ML tags of {reads[codes.MISFITS]:,} of its {reads[codes.TAGGED]:,} reads do not fit their "
            "bases, as after hard clipping or trimming. Align with soft clips (minimap2 -Y), or repair the tags."
        )
    if not reads[codes.WITH_5MC] + reads[codes.WITH_5HMC]:
        return (
            "no MM tag of its aligned reads has the code m or h, for 5mC or 5hmC. Tags with other codes need updating."
        )
    if reads[codes.WITH_5MC] and reads[codes.WITH_5HMC] and not is_called_throughout(index, codes.WITH_5MC):
        return "only some of its reads were examined for 5mC. Call the modifications of all of them with one model."
    return None


def _end_profile(calls: ReadCalls) -> tuple[bias.EndProfile, int]:
    """From the first CpGs of the host, which are enough; and how many bases there look like variants."""
    profile, mismatched = bias.EndProfile.empty(), 0
    hosts = [name for name in calls.contigs if not any(pattern.search(name) for pattern in SPIKE_INS.values())]
    for sites in (sites for contig in analysed_contigs(hosts) for sites in calls.by_site(contig)):
        profile.add(sites.calls, sites.site_of, sites.counts[:, UNMETHYLATED], sites.counts[:, :_SEEN].sum(axis=1))
        mismatched += int(sites.counts[:, _VARIED:_IS_VARIANT].sum())
        if profile.calls.sum() >= _CALLS_TO_FIND_BIAS:
            break
    return profile.without(calls.trim), mismatched


@kernel
def _put_aside(calls: Calls, limit: int) -> tuple[int, Calls]:
    """Move the calls before `limit` to the front. Returns how many they are, and the others."""
    done, later = 0, np.empty_like(calls)
    for row in range(len(calls)):
        if calls[row].start >= limit:
            later[row - done] = calls[row]
        else:
            calls[done] = calls[row]
            done += 1
    return done, later[: len(calls) - done]


@kernel
def _count_sites(
    calls: Calls, trim_5p: int, trim_3p: int, drops_variants: bool
) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.int32]]:
    """CpGs are numbered through a bit for each two bases, which costs little however deep or sparse the calls are."""
    low = high = calls[0].start
    for call in calls:
        low, high = min(low, call.start), max(high, call.start)
    bits = np.zeros((high - low >> 7) + 1, np.uint64)
    for call in calls:
        bits[call.start - low >> 7] |= np.uint64(1) << np.uint64(call.start - low >> 1 & 63)
    before, sites = np.empty(len(bits), np.int32), 0
    for word in range(len(bits)):
        before[word] = sites
        sites += np.int64(count_bits(bits[word]))  # type: ignore[assignment]

    site_of, starts, counts = (
        np.empty(len(calls), np.int32),
        np.empty(sites, np.int32),
        np.zeros((sites, _COLUMNS), np.int32),
    )
    for row in range(len(calls)):
        call = calls[row]
        word, earlier = call.start - low >> 7, (np.uint64(1) << np.uint64(call.start - low >> 1 & 63)) - np.uint64(1)
        site = site_of[row] = before[word] + np.int64(count_bits(bits[word] & earlier))
        starts[site] = call.start
        if call.state == VARIANT:
            counts[site, _VARIED + call.bottom] += 1
        else:
            counts[site, _SEEN + call.bottom] += 1
            counts[site, call.state] += (call.from_5p >= trim_5p) & (call.from_3p >= trim_3p)
    for site in range(sites if drops_variants else 0):
        for strand in range(2):
            varied = counts[site, _VARIED + strand]
            if varied and varied >= VARIANT_SHARE * counts[site, _SEEN + strand]:
                counts[site, UNMETHYLATED] = counts[site, METHYLATED] = counts[site, HYDROXYMETHYLATED] = 0
                counts[site, _IS_VARIANT] = 1
    return site_of, starts, counts
