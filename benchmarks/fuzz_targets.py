"""What `fuzz.py` does with a file. Each target must return or raise `InputError`."""

import shutil
from contextlib import suppress
from pathlib import Path
from unittest import mock

import numpy as np

from lb_assets.assay.records import DataFile
from lb_assets.assays.cell_free_rna.programs import read_gene_counts, read_layout
from lb_assets.assays.copy_number.coverage import read_normals
from lb_assets.assays.methylation import read_calls
from lb_assets.assays.molecules import allele_kernel
from lb_assets.assays.molecules.pileup import Alignment, Columns
from lb_assets.assays.proteins.readers import read_proteins
from lb_assets.errors import InputError
from lb_assets.formats.alignments import bam
from lb_assets.formats.alignments.chemistry import chemistry_of
from lb_assets.formats.alignments.header import read_header
from lb_assets.formats.decompress import unpack
from lb_assets.formats.gene_sets import read_gene_sets
from lb_assets.formats.methylation.atlas import read_atlas, read_marker_counts
from lb_assets.formats.methylation.pat import load_pat_sites
from lb_assets.formats.methylation.sites import load_sites
from lb_assets.formats.reference import Reference
from lb_assets.formats.tables.numbers import read_numbers
from lb_assets.formats.tables.table import numeric_columns, read_text_table
from lb_assets.formats.tables.table_cells import table_parts
from lb_assets.formats.tracks.regions import read_regions
from lb_assets.formats.tracks.segments import read_copy_ratios, read_segments, segment_samples
from lb_assets.formats.tracks.tracks import open_track, read_wiggle
from lb_assets.formats.variants.variants import read_variant_file
from lb_assets.options import Options, Settings
from lb_assets.reads.fragment_store import FragmentStore
from lb_assets.reads.scan import scan_to_store
from lb_assets.survey.folder import survey_folder
from lb_assets.survey.readers import claim_file
from lb_assets.workspace.sample_scan import measure_store

# Small enough that a small file fills the kernels' buffers.
bam.BATCH_FRAGMENTS, bam.FIRST_TABLE_SLOTS, allele_kernel.BATCH_READS = 16, 4, 8


def kind_of(path: Path) -> str:
    found = claim_file(path)
    return "other" if found.damage else found.kind


def read_any(path: Path) -> None:
    """Recognise the file, and read it whole as what it seems to be."""
    _READERS.get(kind_of(path), str)(path)


def _scan(path: Path) -> None:
    scan_to_store([(path, claim_file(path).kind)], path.with_name("scanned"))
    _read_store(path.with_name("scanned"))


def _call_methylation(path: Path) -> None:
    """As each chemistry, against a genome of CpGs that has the file's own contigs."""
    lengths = {name: length for name, length in read_header(path, "bam").lengths.items() if length < 20_000}
    genome = path.with_name("genome.fa")
    genome.write_text("".join(f">{name}\n{('ACGTCGGCCA' * 2000)[:length]}\n" for name, length in lengths.items()))
    reference, store = Reference(genome, path.with_name("cache")), path.with_name("scanned")
    chemistry = chemistry_of(path, "bam", None) or "taps"
    scan_to_store([(path, "bam")], store, methylation=(chemistry, reference))
    with mock.patch.object(read_calls, "_conversion_fault", return_value=None):  # to reach the counting
        measure_store("methylation", store, path.with_name("measured"), None, Settings())


def _read_store(path: Path) -> None:
    store = FragmentStore(path)
    for contig in store.index.extents:
        list(store.read(contig, min_mapq=0))
        store.read_counts(contig)


def _measure_store(path: Path) -> None:
    _read_store(path)
    measure_store("fragmentomics", path, path.with_name("measured"), None, Settings())


def _pile_up(path: Path) -> None:
    """Bases, substitutions, insertions and deletions, where the seeds have their reads."""
    alignment = Alignment([DataFile(path, "bam")], None)
    loci = np.concatenate([np.arange(0, 3000, 7), np.arange(3000, 200_000, 53)])
    details, turn = np.zeros(len(loci), allele_kernel.COLUMN), np.arange(len(loci)) % 4
    details["is_variant"], details["last"] = turn > 0, loci + np.array([0, 0, 1, 3])[turn]
    details["alt"], details["end"] = np.array([0, 1, 0, 2])[turn], 2
    alignment.pile_up(Columns(loci, details, np.array([1, 3], np.uint8)))


def _reference(path: Path) -> None:
    reference = Reference(path, path.with_name("cache"))
    for name, length in reference.lengths.items():
        reference.contig(name).letters(0, length)


def _track(path: Path) -> None:
    for within in (None, [("chr1", 100, 5000)]):
        list(open_track(path).intervals(within))


def _table(path: Path) -> None:
    for part in table_parts(path):
        table = read_text_table(path, part)
        read_numbers(
            path, part, table.columns[:1], [name for name in numeric_columns(table) if name != table.columns[0]]
        )


def _option_file(path: Path) -> None:
    """Files that an option names are read whatever they seem to be."""
    for read in (read_regions, read_gene_sets, read_atlas, read_normals, read_wiggle, read_variant_file):
        with suppress(InputError):
            read(path)


def _survey(path: Path) -> None:
    """As `lb scan`, beside a matrix."""
    rows = [["gene", *(f"S{n}" for n in range(1, 7))], *([f"G{g}", *map(str, range(g, g + 6))] for g in range(12))]
    path.with_name("beside.csv").write_text("\n".join(map(",".join, rows)))
    survey_folder(path.parent, Options())


def _archive(path: Path) -> None:
    shutil.rmtree(unpack(path, path.with_name("cache")))


_READERS = {
    **dict.fromkeys(("bam", "fragments"), _scan),
    **dict.fromkeys(("fasta", "twobit"), _reference),
    **dict.fromkeys(("read_counts", "bin_values"), read_wiggle),
    "track": _track,
    "intervals": read_regions,
    "copy_ratios": read_copy_ratios,
    "segments": lambda path: [read_segments(path, part) for part in segment_samples(path)[:3] or [None]],
    "normals": read_normals,
    "variants": read_variant_file,
    "methylation_sites": load_sites,
    "pat": load_pat_sites,
    "marker_counts": read_marker_counts,
    "atlas": read_atlas,
    "table": _table,
    "gene_counts": lambda path: (layout := read_layout(path)).has_counts and read_gene_counts(path, layout),
    "protein_export": read_proteins,
    "archive": _archive,
}
_TEXTS = ("intervals", "atlas", "normals", "read_counts", "variants", "other")

# Each target's function, and the kinds of its seeds.
TARGETS = {
    "bam": (read_any, ("bam",)),
    "calls": (_call_methylation, ("bam",)),
    "alleles": (_pile_up, ("bam",)),
    "store": (_measure_store, ("store",)),
    "reference": (read_any, ("fasta", "twobit")),
    "fragments": (read_any, ("fragments",)),
    "tracks": (read_any, ("track", "read_counts", "bin_values", "intervals")),
    "copy_number": (read_any, ("copy_ratios", "segments", "normals")),
    "variants": (read_any, ("variants",)),
    "methylation": (read_any, ("methylation_sites", "pat", "marker_counts", "atlas")),
    "tables": (read_any, ("table",)),
    "exports": (read_any, ("gene_counts", "cq_values", "peak_table", "partitions", "cell_counts", "particle_sizes")),
    "proteins": (read_any, ("protein_export",)),
    "archives": (read_any, ("archive",)),
    "option_files": (_option_file, _TEXTS),
    "survey": (_survey, ("table", "declaration", "other")),
}
