"""The kinds of file that are recognised."""

from typing import Literal

FileKind = Literal[
    "bam", "cram", "sam", "fragments", "intervals", "fasta", "twobit", "table", "archive", "declaration", "other"
]

ALIGNMENT_KINDS: tuple[FileKind, ...] = ("bam", "cram", "sam")
READ_KINDS: tuple[FileKind, ...] = (*ALIGNMENT_KINDS, "fragments")  # in order of preference
REFERENCE_KINDS: tuple[FileKind, ...] = ("twobit", "fasta")
