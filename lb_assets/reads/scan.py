"""The one pass from a sample's reads to its fragment store, and to the store of their methylation calls."""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from lb_assets.errors import InputError
from lb_assets.formats.alignments.alignment import read_alignment
from lb_assets.formats.alignments.bam import SortOrderBroken
from lb_assets.formats.alignments.calls import CallFinder
from lb_assets.formats.alignments.chemistry import Chemistry
from lb_assets.formats.alignments.fragments import (
    LENGTH_SHIFT,
    MAX_FRAGMENT_LENGTH,
    START_SHIFT,
    STRAND_SHIFT,
    FragmentBatch,
    SourceAccount,
)
from lb_assets.formats.alignments.header import read_header
from lb_assets.formats.files import atomic_path, file_identity
from lb_assets.formats.genome import analysed_contigs, natural_order
from lb_assets.formats.kinds import ALIGNMENT_KINDS, FileKind
from lb_assets.formats.reference import Reference
from lb_assets.reads import call_store_of
from lb_assets.reads.call_store import CallWriter
from lb_assets.reads.fragment_store import FragmentStore, StoreIndex, write_block, write_chunk, write_index
from lb_assets.reads.sorting import DuplicateFinder, FragmentSorter

ReadFile = tuple[Path, FileKind]
_LAYOUTS = {
    "paired": "read pairs",
    "long_reads": "long reads",
    "single_end": "short single-end reads",
    "fragment_file": "fragments",
}


def scan_to_store(
    files: Sequence[ReadFile],
    store: Path,
    *,
    threads: int = 1,
    on_progress: Callable[[int], object] = int,
    methylation: tuple[Chemistry, Reference] | None = None,
) -> None:
    """Write the store of one sample from all its lanes, and with `methylation` its call store. All or nothing."""
    identities = [file_identity(path) for path, _ in files]
    with ExitStack() as stack:
        temporary = stack.enter_context(atomic_path(store))
        # Scratch space sits beside the store: the system's temporary folder is often memory.
        scratch, spool = (stack.enter_context(tempfile.TemporaryFile(dir=store.parent)) for _ in range(2))
        calls = CallFinder(*methylation, spool) if methylation else None
        try:
            lanes = _read_lanes(files, scratch, calls, threads, on_progress, may_be_sorted=True)
        except SortOrderBroken:
            calls = CallFinder(*methylation, spool) if methylation else None
            lanes = _read_lanes(files, scratch, calls, threads, int, may_be_sorted=False)
        for (path, _), identity in zip(files, identities, strict=True):
            if file_identity(path) != identity:
                raise InputError(f"{path.name} changed while it was read. Run again when it is complete.")
        writer = None
        if calls:
            beside = stack.enter_context(atomic_path(call_store_of(store)))
            writer = CallWriter(stack.enter_context(beside.open("wb")), calls)
        with temporary.open("wb") as handle:
            _write_store(handle, writer, *lanes)


def _read_lanes(
    files: Sequence[ReadFile],
    scratch: IO[bytes],
    calls: CallFinder | None,
    threads: int,
    on_progress: Callable[[int], object],
    *,
    may_be_sorted: bool,
) -> tuple[FragmentSorter, list[SourceAccount], dict[str, NDArray]]:
    scratch.seek(0)
    sorter = FragmentSorter(scratch)
    sources: list[SourceAccount] = []
    read_counts: dict[str, NDArray] = {}
    headers = {path: read_header(path, kind) for path, kind in files if kind in ALIGNMENT_KINDS}
    lengths: dict[str, int] = {}
    for path, header in headers.items():
        for contig, length in header.lengths.items():
            if lengths.setdefault(contig, length) != length:
                raise InputError(f"{path.name} is on another genome build than its sample's other files ({contig}).")
    read_umis = not all(header.marks_duplicates for header in headers.values())
    for path, kind in files:
        if calls and kind not in ALIGNMENT_KINDS:
            raise InputError(
                f"The methylation calls of {path.parent.name} cannot be joined to those of other lanes. Merge the "
                "lanes' alignments, and measure the merged file."
            )
        if kind == "fragments":
            from lb_assets.formats.alignments.fragments import read_fragment_file

            source = read_fragment_file(path, sorter.add, on_progress=on_progress)
        elif kind == "fragment_store":
            source = _read_store_lane(path, sorter.add, read_counts)
        else:
            source = read_alignment(
                path, kind, sorter.add, read_counts,
                threads=threads, on_progress=on_progress, may_be_sorted=may_be_sorted, read_umis=read_umis, calls=calls,
            )  # fmt: skip
        if twin := next((other for other in sources if other.checksum == source.checksum), None):
            raise InputError(f"{twin.name} and {path.name} are copies of one file, not two lanes of a sample.")
        if other := next((other for other in sources if other.layout != source.layout), None):
            holds = f"{other.name} holds {_LAYOUTS[other.layout]} and {path.name} {_LAYOUTS[source.layout]}"
            raise InputError(f"{holds}, so they cannot be lanes of one sample.")
        sources.append(source)
    return sorter, sources, read_counts


def _write_store(
    handle: IO[bytes],
    calls: CallWriter | None,
    sorter: FragmentSorter,
    sources: list[SourceAccount],
    read_counts: dict[str, NDArray],
) -> None:
    finder = DuplicateFinder() if any(source.needs_deduplication for source in sources) else None
    analysed, chunks = set(analysed_contigs(sorter.contigs)), []
    for contig in sorted(sorter.contigs, key=natural_order):
        # Mitochondria and spike-ins are deep in any library, so what they show is not kept as evidence.
        marker = finder if contig in analysed else DuplicateFinder()
        for chunk in sorter.chunks(contig):
            keys, umis = chunk["keys"], chunk.get("umis")
            # Long reads are here for their calls alone.
            fits = keys >> LENGTH_SHIFT & 0xFFFF <= MAX_FRAGMENT_LENGTH if calls else np.True_
            rows = slice(None) if fits.all() else fits
            copies = np.zeros(len(keys), np.bool_)
            if len(stored := keys[rows]):
                if finder and marker:
                    copies[rows] = marker.mark(stored, None if umis is None else umis[rows])
                chunks.append(write_chunk(handle, contig, stored, copies[rows]))
            if calls:
                calls.add(contig, keys, copies, chunk["labels"])
    if calls:
        calls.finish()
    duplicates = finder.handling if finder else "as_given"
    blocks = {contig: write_block(handle, counts) for contig, counts in read_counts.items()}
    write_index(handle, StoreIndex(sources=sources, duplicates=duplicates, chunks=chunks, read_counts=blocks))


def _read_store_lane(
    path: Path, on_batch: Callable[[FragmentBatch], None], read_counts: dict[str, NDArray]
) -> SourceAccount:
    """Hand every fragment to `on_batch`, and add the reads to `read_counts`."""
    store = FragmentStore(path)
    source, *others = store.index.sources
    if others:
        raise InputError(f"{path} already holds several lanes, and cannot be joined to more.")
    if store.index.duplicates == "by_ends_and_umi":
        raise InputError(
            f"{source.name} has UMIs, which its output does not keep, so it cannot be deduplicated with other lanes. "
            "Merge the lanes' alignments, and measure the merged file."
        )
    store.index.duplicates = "as_given"  # copies are found anew, across the lanes
    for contig in store.index.extents:
        for chunk in store.read(contig, min_mapq=0):
            keys = chunk.starts << START_SHIFT | chunk.lengths << LENGTH_SHIFT | chunk.minus << STRAND_SHIFT
            on_batch(FragmentBatch([contig], np.zeros(len(keys), np.int32), keys | chunk.mapqs))
    for contig in store.index.read_counts:
        read_counts[contig] = np.asarray(store.read_counts(contig), np.uint32) + read_counts.get(contig, 0)
    return source
