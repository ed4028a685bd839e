"""One pass over an alignment file: its molecules' calls in each of some columns."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lb_assets.assay.records import DataFile
from lb_assets.assays.molecules import allele_kernel as kernel
from lb_assets.assays.molecules import families
from lb_assets.errors import InputError
from lb_assets.formats.alignments.alignment import open_regions
from lb_assets.formats.alignments.bam import RecordPieces, SortOrderBroken
from lb_assets.formats.alignments.bam_record import NEEDS_DATA, OUTPUT_FULL
from lb_assets.formats.alignments.fragments import MAX_FRAGMENT_LENGTH
from lb_assets.formats.alignments.header import read_header, split_bam_header
from lb_assets.formats.files import digest, file_identity
from lb_assets.formats.genome import Probe
from lb_assets.formats.reference import Reference
from lb_assets.reads.sorting import AMPLICON_STACK
from lb_assets.reads.spans import merge_spans
from lb_assets.wording import listing

VERSION = 3  # of cached counts: raise it with any change to what is counted
_BASES_TO_CHECK = 200
_AMPLICON_SHARE, _AMPLICON_REACH = 0.2, 50 << 11  # of the pairs that start within 50 bases, as `ends` packs them


class Columns(NamedTuple):
    """Sorted `loci`, with what `allele_kernel.COLUMN` says of each."""

    loci: NDArray[np.int64]
    details: NDArray[np.void]
    alleles: NDArray[np.uint8]


class Pileup(NamedTuple):
    """`counts` are molecules by column, support and call. `lengths` are sorted, as `count_molecules` packs them.

    `needs_reference` if reads write `=` for bases that no reference gave. Such columns have no molecules.
    """

    counts: NDArray[np.uint32]
    lengths: NDArray[np.int64]
    needs_reference: bool


def cache_file(cache: Path, files: Sequence[DataFile], reference: Reference | None, *asked: object) -> Path:
    """Where what was counted in these files is kept, without a suffix."""
    paths = [file.path for file in files] + ([reference.path] if reference else [])
    return cache / "molecules" / digest(VERSION, [file_identity(path) for path in paths], *asked)


def reference_bases(reference: Reference | None, contig: str, positions: NDArray[np.int64]) -> NDArray[np.int8]:
    """Indices of `BASES` at sorted positions, and -1 where the base is unknown."""
    letters = np.zeros(len(positions), np.uint8)
    if reference and contig in reference.lengths and len(positions):
        sequence = reference.contig(contig)
        for start, end in zip(*merge_spans(positions, positions + 1), strict=True):
            start, end = max(start, 0), min(end, sequence.length)
            if start < end:
                own = slice(*np.searchsorted(positions, [start, end]))
                letters[own] = sequence.letters(start, end)[positions[own] - start]
    matches = letters[:, None] == np.frombuffer(kernel.BASES.encode(), np.uint8)
    return np.where(matches.any(axis=1), matches.argmax(axis=1), -1).astype(np.int8)


def _are_amplicons(pairs: NDArray[np.void]) -> bool:
    """Whether most of these sorted pairs have no UMI, and are in a few tall stacks that fill their loci.

    Primers set such ends, so the consensus of a stack would vote every minor allele down.
    """
    if len(pairs) < AMPLICON_STACK or _have_umis(pairs):
        return False
    ends, sizes = np.unique(pairs["ends"], return_counts=True)
    first, last = np.searchsorted(pairs["ends"], [ends - _AMPLICON_REACH, ends + _AMPLICON_REACH])
    is_tall = (sizes >= AMPLICON_STACK) & (sizes >= _AMPLICON_SHARE * (last - first))
    return bool(2 * sizes[is_tall].sum() > len(pairs))


def _have_umis(pairs: NDArray[np.void]) -> bool:
    """A field that most pairs share is a sample's index, unless they all have the same ends, as one family has."""
    commonest = pairs[pairs["umi"] == np.sort(pairs["umi"])[len(pairs) // 2]]
    is_one_family = commonest["umi"][0] != 0 and commonest["ends"][0] == commonest["ends"][-1]
    return bool(2 * len(commonest) <= len(pairs) or is_one_family)


class Alignment:
    """One sample's BAM, CRAM or SAM files, whose headers agree with each other and with the reference."""

    def __init__(self, files: Sequence[DataFile], reference: Reference | None) -> None:
        self.files, self.reference = {file.path: file.kind for file in files}, reference
        self.name = listing(file.path.name for file in files)
        self.header, *others = (read_header(file.path, file.kind) for file in files)
        if any([*other.lengths.items()] != [*self.header.lengths.items()] for other in others):
            raise InputError(f"{self.name} are of one sample, but their headers list different contigs.")
        self.origins = {contig: index << 32 for index, contig in enumerate(self.header.lengths)}
        if reference:
            reference.check_header(self.name, self.header.lengths, self.header.md5s)

    def count_bases(self, positions: dict[str, NDArray[np.int64]]) -> NDArray[np.uint32]:
        """Molecules by position, support and call, in the order given. A contig that the files lack has none."""
        absent = len(self.origins) << 32
        loci = np.concatenate([np.empty(0, np.int64), *(self.origins.get(c, absent) + p for c, p in positions.items())])
        distinct, rows = np.unique(loci, return_inverse=True)
        columns = Columns(distinct, np.zeros(len(distinct), kernel.COLUMN), np.empty(0, np.uint8))
        return self.pile_up(columns).counts[rows]

    def check_bases(self, starts: NDArray[np.int64], counts: NDArray[np.integer]) -> None:
        """Refuse a reference that the molecules do not resemble. `counts` are by stretch, position and base."""
        if self.reference is None or np.count_nonzero(counts.any(axis=2)) < _BASES_TO_CHECK:
            return
        commonest = np.where(counts.any(axis=2), np.array(list(kernel.BASES))[counts.argmax(axis=2)], "N")
        contigs = list(self.origins)
        probes = [
            Probe(contig=contigs[start >> 32], start=start & 0xFFFFFFFF, bases="".join(bases))
            for start, bases in zip(starts[:_BASES_TO_CHECK].tolist(), commonest, strict=False)
        ]
        self.reference.check_bases(self.name, probes)

    def pile_up(self, columns: Columns) -> Pileup:
        try:
            found = self._pile_up(columns, may_be_sorted=True)
        except SortOrderBroken:
            found = self._pile_up(columns, may_be_sorted=False)
        # Few files write `=`, so the reference is looked at only once one does.
        if found.needs_reference and self.reference and not columns.details["has_base"].any():
            bases = self._reference_bases(columns.loci)
            if (bases >= 0).any():
                columns.details["base"], columns.details["has_base"] = bases.clip(0), bases >= 0
                return self.pile_up(columns)._replace(needs_reference=False)
        return found

    def _reference_bases(self, loci: NDArray[np.int64]) -> NDArray[np.int8]:
        bases = np.full(len(loci), -1, np.int8)
        for contig, origin in self.origins.items():
            own = slice(*np.searchsorted(loci, [origin, origin + (1 << 32)]))
            bases[own] = reference_bases(self.reference, contig, loci[own] - origin)
        return bases

    def _pile_up(self, columns: Columns, *, may_be_sorted: bool) -> Pileup:
        counts = np.zeros((len(columns.loci), len(families.SUPPORTS), kernel.OTHER + 1), np.uint32)
        lengths = [np.empty(0, np.int64)]
        for reads, calls in self._batches(columns, may_be_sorted):
            pairs = np.empty(len(reads), families.PAIR)
            pairs = pairs[: families.join_mates(reads, np.argsort(reads["name"]), pairs)]
            pairs = pairs.take(np.lexsort((pairs["strand"], pairs["umi"], pairs["ends"])))
            molecules = np.arange(len(pairs)) if _are_amplicons(pairs) else families.number_molecules(pairs)
            order = np.argsort(molecules, kind="stable")
            lengths.append(
                families.count_molecules(pairs.take(order), molecules[order], reads, calls, columns.details, counts)
            )
        counts[unknown := columns.details["lacks_base"]] = 0
        return Pileup(counts, np.sort(np.concatenate(lengths)), bool(unknown.any()))

    def _regions(self, loci: NDArray[np.int64]) -> list[tuple[str, int, int]]:
        regions = []
        for contig, origin in self.origins.items():
            own = loci[slice(*np.searchsorted(loci, [origin, origin + (1 << 32)]))] - origin
            spans = merge_spans(own, own + 1, padding=MAX_FRAGMENT_LENGTH)
            regions += [(contig, start, end) for start, end in zip(*map(list, spans), strict=True)]
        return regions

    def _batches(self, columns: Columns, may_be_sorted: bool) -> Iterator[tuple[NDArray[np.void], NDArray[np.uint8]]]:
        """Reads and their calls, valid until the next batch. No molecule is in two. An unsorted file is one batch."""
        if not (regions := self._regions(columns.loci)):
            return
        reads, calls = np.empty(2 * kernel.BATCH_READS, kernel.READ), np.empty(1 << 22, np.uint8)
        state = np.zeros(kernel.STATE_SLOTS, np.int64)
        state[kernel.OUT_OF_ORDER] = not may_be_sorted
        has_let_go = False
        with open_regions(self.files, self.header, regions, self.reference) as chunks:
            pieces = RecordPieces(itertools.chain([split_bam_header(chunks, self.name)[1]], chunks))
            for records in pieces:
                offset, status = 0, OUTPUT_FULL
                while status != NEEDS_DATA:
                    status, offset = kernel.call_records(records, offset, *columns, reads, calls, state)
                    if status == kernel.BATCH_COMPLETE:
                        yield reads[: state[kernel.READS]], calls
                        state[kernel.READS], state[kernel.CALLS], has_let_go = 0, 0, True
                    elif status == OUTPUT_FULL and state[kernel.READS] == len(reads):
                        reads = np.concatenate([reads, reads])
                    elif status == OUTPUT_FULL:
                        calls = np.concatenate([calls, calls])
                    elif status != NEEDS_DATA:
                        raise InputError(f"{self.name} is corrupt: a record is malformed.")
                if has_let_go and state[kernel.OUT_OF_ORDER]:
                    raise SortOrderBroken
                pieces.keep(records[offset:])
        if pieces.rest:
            raise InputError(f"{self.name} is truncated: it ends inside a record.")
        yield reads[: state[kernel.READS]], calls
