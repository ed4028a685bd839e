"""The kinds of file that are no assay's own. Any reader may add another."""

import re
import struct
from pathlib import Path

from lb_assets.errors import InputError
from lb_assets.formats.decompress import read_head

FileKind = str

ALIGNMENT_KINDS: tuple[FileKind, ...] = ("bam", "cram", "sam")
READ_KINDS: tuple[FileKind, ...] = (*ALIGNMENT_KINDS, "fragments", "fragment_store")  # in order of preference
CALLS_KIND: FileKind = "read_calls"  # no file's kind: a sample has it if its reads give methylation calls
REFERENCE_KINDS: tuple[FileKind, ...] = ("twobit", "fasta")
TWOBIT_MAGIC = struct.pack("<I", 0x1A412743)


def sequence_kind(start: bytes) -> FileKind | None:
    """Which of `REFERENCE_KINDS` starts with these bytes."""
    if start.startswith(TWOBIT_MAGIC):
        return "twobit"
    return "fasta" if re.match(rb"\s*>\S.*\n[A-Za-z*-]+\s", start + b"\n") else None


def reference_kind(path: Path) -> FileKind:
    """The kind of a file that was named as the reference, which must be one."""
    if not path.is_file():
        raise InputError(f"The reference {path} does not exist.")
    try:
        kind = sequence_kind(read_head(path, 1 << 16))
    except OSError as error:
        raise InputError(f"The reference {path.name} cannot be read: {error.strerror}.") from error
    if not kind:
        raise InputError(f"The reference {path.name} is neither a FASTA nor a 2bit file.")
    return kind
