"""What the ends of a BAM, CRAM or SAM file say: contigs, read groups, duplicate marking, tags, and that it is whole."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from lb_assets.errors import InputError
from lb_assets.formats import bgzf, limits
from lb_assets.formats.decompress import is_gzip
from lb_assets.formats.files import read_ends
from lb_assets.formats.genome import MITOCHONDRION, canonical_name
from lb_assets.formats.kinds import FileKind

BAM_MAGIC = b"BAM\x01"

_MARKING_PROGRAM = re.compile(
    r"mark_?dup|samblaster|rmdup|dedup|bamsormadup|consensus|gencore|umicollapse|fq2bam", re.IGNORECASE
)
_LONG_READ_PLATFORM = re.compile(r"^ONT$|nanopore|pacbio", re.IGNORECASE)
_MARKING_FLAG = re.compile(r"--mark-duplicates|--enable-duplicate-marking[= ]true|--algo Dedup")


@dataclass(frozen=True)
class AlignmentHeader:
    """`lengths` has canonical contig names, in the order that records refer to."""

    text: str
    lengths: dict[str, int]

    def lines(self, kind: str) -> list[dict[str, str]]:
        """The fields of each line of one kind, such as `@RG`. The first of two equal tags holds."""
        rows = (line.split("\t") for line in self.text.splitlines() if line.startswith(kind))
        return [{field[:2]: field[3:] for field in reversed(fields[1:])} for fields in rows]

    @property
    def stored_names(self) -> dict[str, str]:
        """The name that the file has for each contig."""
        return {canonical_name(sq.get("SN", "")): sq.get("SN", "") for sq in self.lines("@SQ")}

    @property
    def md5s(self) -> dict[str, str]:
        return {canonical_name(sq.get("SN", "")): sq["M5"].lower() for sq in self.lines("@SQ") if "M5" in sq}

    @property
    def has_long_read_platform(self) -> bool:
        platforms = [group.get("PL", "") for group in self.lines("@RG")]
        return bool(platforms) and all(map(_LONG_READ_PLATFORM.search, platforms))

    @property
    def marks_duplicates(self) -> bool:
        """Whether a duplicate-marking or consensus program has seen the reads. File names do not count."""
        for program in self.lines("@PG"):
            command = program.get("CL", "")
            executable, subcommand = [*command.split(), "", ""][:2]
            names = [program.get("ID", ""), program.get("PN", ""), PurePosixPath(executable).name]
            if subcommand.isidentifier():
                names.append(subcommand)
            if _MARKING_PROGRAM.search(" ".join(names)) or _MARKING_FLAG.search(command):
                return True
        return False


def read_header(path: Path, kind: FileKind) -> AlignmentHeader:
    if kind == "bam":
        with path.open("rb") as stream:
            return split_bam_header(bgzf.inflate(stream, path.name), path.name)[0]

    import pysam

    pysam.set_verbosity(0)
    try:
        with pysam.AlignmentFile(str(path.resolve()), check_sq=False, ignore_truncation=True) as reads:
            return _header(str(reads.header), list(zip(reads.references, reads.lengths, strict=True)), path.name)
    except (OSError, ValueError, NotImplementedError) as error:
        raise InputError(f"{path.name} is truncated or corrupt: its header cannot be read.") from error


def require_complete(path: Path, kind: FileKind) -> None:
    """Raise unless the file ends as its format does, which a copy that was cut short does not."""
    head, tail = read_ends(path, 38)
    if kind == "bam" or bgzf.is_bgzf(head):
        bgzf.require_eof_marker(path)
    elif kind == "cram" and b"\xe0EOF" not in tail:
        raise InputError(f"{path.name} is truncated: its end-of-file marker is missing. Copy the file again.")
    elif kind == "sam" and not is_gzip(path) and not tail.endswith(b"\n"):
        raise InputError(f"{path.name} is truncated: its last line is incomplete. Copy the file again.")


def split_bam_header(chunks: Iterator[memoryview], name: str) -> tuple[AlignmentHeader, memoryview]:
    """Consume the header from inflated BAM data. Returns it with the record bytes already read."""
    data, offset = bytearray(), 0

    def take(size: int) -> bytes:
        nonlocal offset
        limits.HEADER_BYTES.check(offset + size, name)
        if size < 0:
            raise InputError(f"{name} is corrupt: its header states an impossible length.")
        while len(data) < offset + size:
            if (chunk := next(chunks, None)) is None:
                raise InputError(f"{name} is truncated: it ends inside its header.")
            data.extend(chunk)
        offset += size
        return bytes(data[offset - size : offset])

    def integer() -> int:
        return struct.unpack("<i", take(4))[0]

    def text() -> str:
        return take(integer()).rstrip(b"\0").decode(errors="replace")

    if take(4) != BAM_MAGIC:
        raise InputError(f"{name} is not a BAM file.")
    lines, count = text(), integer()
    limits.HEADER_ENTRIES.check(max(count, lines.count("\n")), name)
    header = _header(lines, [(text(), integer()) for _ in range(count)], name)
    return header, memoryview(data)[offset:]


def _header(text: str, contigs: list[tuple[str, int]], name: str) -> AlignmentHeader:
    if not contigs:
        raise InputError(f"{name} names no contig: its reads are not aligned, or its header is missing.")
    lengths: dict[str, int] = {}
    for contig, length in contigs:
        canonical = canonical_name(contig)
        if canonical == MITOCHONDRION and canonical in lengths:
            canonical += "_alt"  # UCSC's hg19 has both chrM and chrMT
        if canonical in lengths:
            raise InputError(f"{name} lists contig {canonical} twice in its header.")
        if length < 0:
            raise InputError(f"{name} is corrupt: its header gives {contig} a negative length.")
        lengths[canonical] = length
    limits.GENOME_BASES.check(sum(lengths.values()), name)
    return AlignmentHeader(text, lengths)
