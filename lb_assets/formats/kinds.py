"""The kinds of file that are recognised."""

from typing import Literal, get_args

# Tables in a layout that one assay knows. That assay says which files these are, and which samples they hold.
_ExportKind = Literal[
    "gene_counts", "cq_values", "protein_export", "peak_table", "partitions", "cell_counts", "particle_sizes"
]
FileKind = Literal[
    "bam", "cram", "sam", "fragments", "intervals", "fasta", "twobit", "table", "archive", "declaration",
    "track", "read_counts", "bin_values", "copy_ratios", "segments", "normals", "other",
    "marker_counts", "atlas", "methylation_sites", "pat",
    "variants", "tool_result", "fragment_store", _ExportKind,
]  # fmt: skip

EXPORT_KINDS: tuple[FileKind, ...] = get_args(_ExportKind)
ALIGNMENT_KINDS: tuple[FileKind, ...] = ("bam", "cram", "sam")
READ_KINDS: tuple[FileKind, ...] = (*ALIGNMENT_KINDS, "fragments", "fragment_store")  # in order of preference
SAMPLE_FILE_KINDS: tuple[FileKind, ...] = (
    "track", "read_counts", "copy_ratios", "segments", "marker_counts", "methylation_sites", "pat",
    "variants", *EXPORT_KINDS,
)  # fmt: skip
REFERENCE_KINDS: tuple[FileKind, ...] = ("twobit", "fasta")
