"""Fragments, and whole records by region, from BAM, CRAM and SAM. pysam decodes the last two, so all share a filter."""

import itertools
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from numpy.typing import NDArray

from lb_assets.errors import InputError
from lb_assets.formats import bgzf
from lb_assets.formats.alignments.bam import MatePairer
from lb_assets.formats.alignments.calls import CallFinder
from lb_assets.formats.alignments.fragments import FragmentBatch, SourceAccount
from lb_assets.formats.alignments.header import AlignmentHeader, read_header, require_complete, split_bam_header
from lb_assets.formats.files import file_checksum, new_checksum
from lb_assets.formats.kinds import FileKind
from lb_assets.formats.reference import Reference

# Every CRAM field but bases and qualities. Without them htslib never looks for a reference.
_CRAM_FIELDS, _CRAM_TAGS = 0x1FF, 0x800
_DECODE_TO_BAM = """
import sys, pysam
try:
    getattr(pysam, sys.argv[1])(*sys.argv[2:], catch_stdout=False)
except pysam.SamtoolsError as error:
    sys.exit(str(error.value).partition("stderr=")[2])
"""


def read_alignment(
    path: Path,
    kind: FileKind,
    on_batch: Callable[[FragmentBatch], None],
    read_counts: dict[str, NDArray],
    *,
    threads: int,
    on_progress: Callable[[int], object],
    may_be_sorted: bool,
    read_umis: bool,
    calls: CallFinder | None = None,
) -> SourceAccount:
    """Hand every inward pair or single read to `on_batch`, whatever its MAPQ, and account for all other records.

    The file's reads are added to `read_counts`, and their methylation to `calls`.
    """
    require_complete(path, kind)
    checksum = new_checksum()

    def on_read(data: bytes) -> None:
        checksum.update(data)
        on_progress(len(data))

    options = ["-@", str(threads - 1)]
    if kind == "cram" and calls:
        options += _with_bases(calls.reference, read_header(path, kind))
    elif kind == "cram":
        options += ["--input-fmt-option", f"required_fields={_CRAM_FIELDS | _CRAM_TAGS * read_umis}"]
    opened = open_bam(path, threads, on_read) if kind == "bam" else decode_to_bam([path], options)
    with opened as chunks:
        header, first_records = split_bam_header(chunks, path.name)
        pairer = MatePairer(header, path.name, may_be_sorted=may_be_sorted, calls=calls)
        if calls:
            calls.begin_lane(header.lengths)
        for batch in pairer.pair(itertools.chain([first_records], chunks), read_umis=read_umis):
            on_batch(batch)
    for contig, counts in pairer.read_counts.items():
        read_counts[contig] = counts + read_counts.get(contig, 0)
    if kind != "bam":
        header = read_header(path, kind)
        on_progress(path.stat().st_size)
    return SourceAccount(
        name=path.name,
        size=path.stat().st_size,
        checksum=checksum.hexdigest() if kind == "bam" else file_checksum(path),
        records=pairer.records,
        layout=pairer.layout,
        removed=pairer.removed,
        needs_deduplication=not pairer.duplicates_marked,
        lengths=header.lengths,
        md5s=header.md5s,
        probes=pairer.probes,
    )


def _with_bases(reference: Reference, header: AlignmentHeader) -> list[str]:
    """The options that decode the bases of a CRAM."""
    fasta = reference.as_fasta(list(header.stored_names.values()))
    # The header's MD5 has been checked. Those of slices would fail on ambiguity codes, which 2bit lacks.
    return ["--reference", str(fasta), "--input-fmt-option", "ignore_md5=1", "--input-fmt-option", "decode_md=0"]


@contextmanager
def open_bam(path: Path, threads: int = 1, on_read: bgzf.OnBytes = len) -> Iterator[Iterator[memoryview]]:
    with (
        path.open("rb") as stream,
        closing(bgzf.inflate(stream, path.name, threads=threads, on_read=on_read)) as chunks,
    ):
        yield chunks


@contextmanager
def decode_to_bam(paths: list[Path], options: list[str]) -> Iterator[Iterator[memoryview]]:
    """Inflated BAM from a pysam child process, which also keeps a crash in htslib away from this one.

    Several files are merged.
    """
    name = " or ".join(path.name for path in paths)
    arguments = [*(["merge", "-f", "-O", "bam"] if len(paths) > 1 else ["view"]), "-u", "--no-PG", *options]
    offline = os.environ | {"REF_PATH": os.devnull, "REF_CACHE": os.devnull}
    reader, writer = os.pipe()
    command = [sys.executable, "-P", "-c", _DECODE_TO_BAM, *arguments, "-o", f"/dev/fd/{writer}"]
    command += [str(path.resolve()) for path in paths]
    with tempfile.TemporaryFile("w+", errors="replace") as log, os.fdopen(reader, "rb") as stream:
        child = subprocess.Popen(command, pass_fds=[writer], stdin=subprocess.DEVNULL, stderr=log, env=offline)
        os.close(writer)

        def chunks() -> Iterator[memoryview]:
            yield from bgzf.inflate(stream, name)
            if child.wait():
                log.seek(0)
                cause = log.read(2000).strip().partition("\n")[0] or "the decoder stopped"
                raise InputError(f"{name} is truncated or corrupt: {cause}")

        try:
            yield chunks()
        finally:
            child.kill()
            child.wait()


# A BAM is read through faster than a decoder starts and seeks, unless it is far larger than its deep regions can be.
_BYTES_TO_START, _BYTES_A_REGION = 32 << 20, 1 << 20
_INDEX_ENDINGS = {"bam": (".bai", ".csi"), "cram": (".crai",)}


@contextmanager
def open_regions(
    files: dict[Path, FileKind],
    header: AlignmentHeader,
    regions: Sequence[tuple[str, int, int]],
    reference: Reference | None,
) -> Iterator[Iterator[memoryview]]:
    """An inflated BAM stream with every record that touches `regions`. Without an index it has all others too.

    `files` are one sample's lanes, which share `header`.
    """
    for path, kind in files.items():
        require_complete(path, kind)
    stored = header.stored_names
    seeks = len(files) == 1 and _has_current_index(path, kind) and stored.keys() == header.lengths.keys()
    is_large = path.stat().st_size >= _BYTES_TO_START + _BYTES_A_REGION * len(regions)
    if [*files.values()] == ["bam"] and not (seeks and is_large):
        with open_bam(path) as chunks:
            yield chunks
        return
    options = []
    if "cram" in files.values():
        if reference is None:
            raise InputError(f"The bases of {path.name} cannot be read without its genome: give --reference.")
        options += _with_bases(reference, header)
    with tempfile.NamedTemporaryFile("w", suffix=".bed") as bed:
        if seeks:
            bed.writelines(f"{stored[contig]}\t{start}\t{end}\n" for contig, start, end in regions)
            bed.flush()
            options += ["-M", "-L", bed.name]
        with decode_to_bam(list(files), options) as chunks:
            yield chunks


def _has_current_index(path: Path, kind: FileKind) -> bool:
    """An index that is older than its file may miss reads without a word."""
    path = path.resolve()
    endings = _INDEX_ENDINGS.get(kind, ())
    names = [name for ending in endings for name in (Path(f"{path}{ending}"), path.with_suffix(ending))]
    times = [index.stat().st_mtime for index in names if index.exists()]
    return bool(times) and min(times) >= path.stat().st_mtime
