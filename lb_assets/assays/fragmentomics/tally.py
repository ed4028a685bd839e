"""One read of the fragment store, into the counts that every feature is derived from."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from lb_assets.assays.fragmentomics import kernels
from lb_assets.assays.fragmentomics.fingerprint import Fingerprinter
from lb_assets.formats.fragment_store import FragmentStore
from lb_assets.formats.fragments import MAX_FRAGMENT_LENGTH
from lb_assets.formats.genome import analysed_contigs
from lb_assets.formats.reference import Reference

MAX_SHARE_IN_GAPS = 0.01


@dataclass
class ContigTally:
    """`bins` has short and long counts; `bases` has G or C and known bases, and needs a reference."""

    length: int
    bins: NDArray[np.int64]
    bases: NDArray[np.int64]
    fragments: int = 0


@dataclass
class Tally:
    fingerprint: Fingerprinter
    histogram: NDArray[np.int64] = field(default_factory=lambda: np.zeros(MAX_FRAGMENT_LENGTH + 1, np.int64))
    motifs: NDArray[np.int64] = field(default_factory=lambda: np.zeros((2, 256), np.int64))
    sequence: NDArray[np.int64] = field(default_factory=lambda: np.zeros(3, np.int64))
    contigs: dict[str, ContigTally] = field(default_factory=dict)


def tally_store(store: FragmentStore, reference: Reference | None, min_mapq: int, motif_mapq: int) -> Tally:
    """Count the fragments of the nuclear chromosomes. Refuses a reference that is not the reads' own."""
    index = store.index
    reads = ", ".join(source.name for source in index.sources)
    extents = index.extents
    lengths = extents | index.lengths | (reference.lengths if reference else {})
    names = analysed_contigs(extents | index.lengths)
    if reference:
        check_reference(store, reference, names, reads)
    tally = Tally(Fingerprinter(sum(chunk.fragments for chunk in index.chunks)))
    for name in (name for name in names if name in lengths):
        shape = (max(lengths[name], extents.get(name, 0)) // kernels.BIN_SIZE + 1, 2)
        contig = tally.contigs[name] = ContigTally(lengths[name], np.zeros(shape, np.int64), np.zeros(shape, np.int64))
        if name not in extents:
            continue
        for fragments in store.read(name, min_mapq=min_mapq):
            contig.fragments += len(fragments.starts)
            kernels.count_lengths(fragments.starts, fragments.lengths, tally.histogram, contig.bins)
            tally.fingerprint.add(name, fragments)
        if reference:
            sequence = reference.contig(name)
            gaps = np.append(sequence.gap_starts, sequence.length), np.append(sequence.gap_ends, 1 << 62)
            kernels.count_bin_bases(sequence.packed, *gaps, contig.bases)
            for fragments in store.read(name, min_mapq=motif_mapq):
                columns = fragments.starts, fragments.lengths, fragments.mapqs >= min_mapq
                kernels.count_sequence(*columns, sequence.packed, *gaps, tally.motifs, tally.sequence)
    in_gaps = tally.sequence[kernels.IN_GAPS]
    # Fragment files carry no bases and no contig lengths. Their wrong build shows as fragments in gaps.
    if reference and not index.lengths and in_gaps > max(MAX_SHARE_IN_GAPS * tally.histogram.sum(), 100):
        raise reference.mismatch(reads, f"{in_gaps:,} fragments lie where it has only N")
    return tally


def check_reference(store: FragmentStore, reference: Reference, names: list[str], reads: str) -> None:
    for source in store.index.sources:
        reference.check_header(source.name, source.lengths, source.md5s)
        reference.check_bases(source.name, source.probes)
    extents = store.index.extents
    for name in (name for name in names if name in extents):
        if name not in reference.lengths:
            raise reference.mismatch(reads, f"it lacks {name}, which has fragments")
        if extents[name] > reference.lengths[name] + MAX_FRAGMENT_LENGTH:
            cause = f"fragments reach {name}:{extents[name]:,}, past its end at {reference.lengths[name]:,}"
            raise reference.mismatch(reads, cause)
