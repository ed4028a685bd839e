"""A file just past each limit, for each reader. Tests lower the limits first; `benchmarks/limits.py` does not."""

import gzip
import io
import random
import struct
import tarfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import openpyxl
import polars as pl

from lb_assets.formats.bgzf import END_OF_FILE, compress
from lb_assets.formats.kinds import TWOBIT_MAGIC

FRAGMENTS = b"".join(b"chr1\t%d\t%d\t60\t+\n" % (90 * n, 90 * n + 150 + n % 30) for n in range(3000))
BEDGRAPH = b"".join(b"chr1\t%d\t%d\t%d\n" % (90 * n, 90 * n + 90, n % 200) for n in range(4000))
SITES = b"".join(b"chr1\t%d\t%d\t50\t2\t2\n" % (90 * n + 1, 90 * n + 1) for n in range(4000))
PAT = b"".join(b"chr1\t%d\tCCTC\t2\n" % (n + 1) for n in range(5000))
WIG = b"fixedStep chrom=chr1 start=1 step=10000 span=10000\n"
VCF = b"##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO"
RECORD = b"\nchr1\t5\t.\tC\tT\t.\tPASS\t."
SHEET = b"sample_id,group\n"
GEO = b"!Series_title\tx\n"
REFERENCE = "fragments S.frag --reference {}"
RDS = b"X\n\0\0\0\3\0\4\0\0\0\3\5\0\0\0\0\5UTF-8"


class Oversized(NamedTuple):
    """`content` is given the limit. The `command` is the first that reads far enough; `{}` stands for the file."""

    limit: str
    name: str
    content: Callable[[int], bytes | None]
    command: str = "scan"

    def write(self, folder: Path, most: int) -> Path:
        path = folder / self.name
        if self.name == "files":
            path.mkdir()
            for number in range(most + 1):
                (path / str(number)).touch()
        elif self.name == "folders":
            path.joinpath(*"a" * most).mkdir(parents=True)
        else:
            path.write_bytes(self.content(most))
        return path


def bomb(start: bytes, row: bytes, members: int = 40) -> Callable[[int], bytes]:
    """Gzip members can be joined, which spares compressing them all."""
    return lambda most: gzip.compress(start, 1) + gzip.compress(row * (most // 16 // len(row)), 6) * members


def numbered(pattern: bytes, count: int) -> bytes:
    return b"".join(pattern % number for number in range(count + 1))


def bgzf(data: bytes) -> bytes:
    return compress(data, 1) + END_OF_FILE


def bam(contigs: int = 1, length: int = 1000, records: bytes = b"") -> bytes:
    names = (b"c%d\0" % number for number in range(contigs))
    entries = b"".join(struct.pack("<i", len(name)) + name + struct.pack("<i", length) for name in names)
    return bgzf(b"BAM\1" + struct.pack("<2i", 0, contigs) + entries + records)


def bam_bomb(most: int) -> bytes:
    unmapped = struct.pack("<3iBB3H4i2s", 34, -1, -1, 2, 0, 0, 0, 4, 0, -1, -1, 0, b"r")
    return bam()[:-28] + compress(unmapped * 1700, 6) * (most // 30_000) + END_OF_FILE


def zipped(members: dict[str, bytes], method: int = zipfile.ZIP_DEFLATED) -> bytes:
    with zipfile.ZipFile(stored := io.BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stored.getvalue()


def tar_of_many(most: int) -> bytes:
    return b"".join(tarfile.TarInfo(str(number)).tobuf() for number in range(most + 1)) + bytes(1024)


def stating(size: int, archive: bytes, padding: int) -> bytes:
    """A zip whose last member says that it has this size. Padding keeps it in proportion."""
    with zipfile.ZipFile(stored := io.BytesIO(archive), "a") as edited:
        edited.writestr("padding", bytes(padding))
        edited.filelist[0].file_size = size
    return stored.getvalue()


def workbook(row: int = 2, column: int = 2) -> bytes:
    book = openpyxl.Workbook()
    book.active.append(["sample_id", "group"])
    book.active.cell(row, column, "stray")
    book.save(stored := io.BytesIO())
    return stored.getvalue()


def parquet(rows: int) -> bytes:
    pl.select(*(pl.repeat(0, rows, dtype=pl.Int8).alias(str(n)) for n in range(16))).write_parquet(
        stored := io.BytesIO(), row_group_size=rows, data_page_size=1 << 30, statistics=False
    )
    return stored.getvalue()


def r_sequence(length: int) -> bytes:
    """`1:length`, which R stores in three numbers."""

    def symbol(name: bytes) -> bytes:
        return struct.pack(">4i", 2, 1, 0x40009, len(name)) + name

    kind = symbol(b"compact_intseq") + symbol(b"base") + struct.pack(">5i", 2, 13, 1, 13, 254)
    return RDS + struct.pack(">i", 238) + kind + struct.pack(">2i3di", 14, 3, length, 1, 1, 254)


def pairs_of_their_own(header: bytes, row: bytes) -> Callable[[int], bytes]:
    return lambda most: header + b"".join(row % (n, n) for n in range(int(most**0.5) + 1))


def grid(corner: bytes, column: bytes, row: bytes, cell: bytes) -> Callable[[int], bytes]:
    return lambda most: corner + numbered(column, most) + numbered(row + cell * (most + 1), 3)


def full(most: int) -> bytes:
    return b"sample_id" + numbered(b",c%d", 98) + numbered(b"\nS%d" + b",a" * 99, most // 100)


def ragged(most: int) -> bytes:
    return numbered(b"c%d,", 999) + (b"\n" + b"a," * 1000) * 50 + b"\na,b" * (most // 1000)


def long_line(start: bytes) -> Callable[[int], bytes]:
    return lambda most: start + b"7" * (2 * most)


def many_contigs(start: bytes, row: bytes) -> Callable[[int], bytes]:
    return lambda most: start + numbered(b"c%d" + row, most)


def after_noise(start: bytes, row: bytes) -> Callable[[int], bytes]:
    """A bomb that its first rows hide."""
    return bomb(start + b"#" + random.Random(0).randbytes(40_000).hex().encode() + b"\n", row, 200)


CASES = [
    Oversized("FILES", "files", bytes),
    Oversized("NESTING", "folders", bytes),
    Oversized("NESTING", "deep.json", lambda most: b'[{"a":' + b"[" * most + b"]" * most + b"}]"),
    Oversized("NESTING", "endless.json", lambda _: b'[{"a":' + b"[" * 100_000),
    Oversized("NESTING", "lb.toml", lambda _: b"a = " + b"[" * 100_000),
    Oversized("NESTING", "lb.toml", lambda _: b"a." * 100_000 + b"a = 1"),
    Oversized("NESTING", "deep.zip", lambda most: zipped({"a/" * most + "b": b""})),
    Oversized("SETTINGS_BYTES", "lb.toml", lambda most: b"#" * (most + 1)),
    Oversized("SETTINGS_BYTES", "a.assay.json", lambda most: b"{" + b" " * most),
    Oversized("SAMPLES", "wide.csv", grid(b"gene", b",S%d", b"\nG%d", b",1")),
    Oversized("SAMPLES", "joint.vcf", lambda most: VCF + b"\tFORMAT" + numbered(b"\tS%d", most)),
    Oversized("SAMPLES", "a_series_matrix.txt", lambda most: GEO + b"!Sample_geo_accession" + numbered(b"\tG%d", most)),
    Oversized("EXPANDED_BYTES", "line.csv.gz", bomb(SHEET, b"a")),
    Oversized("EXPANDED_BYTES", "rows.csv.gz", bomb(SHEET, b"a,b\n")),
    Oversized("EXPANDED_BYTES", "rows.vcf.gz", bomb(VCF, RECORD)),
    Oversized("EXPANDED_BYTES", "rows.wig.gz", bomb(WIG, b"0\n"), "cnv {}"),
    Oversized("EXPANDED_BYTES", "line.fa.gz", bomb(b">chr1\n", b"A"), REFERENCE),
    Oversized("EXPANDED_BYTES", "rows.frag.gz", bomb(FRAGMENTS, FRAGMENTS[:16]), "fragments {}"),
    Oversized("EXPANDED_BYTES", "late.frag.gz", after_noise(FRAGMENTS, FRAGMENTS[:16]), "fragments {}"),
    Oversized("EXPANDED_BYTES", "rows.bam", bam_bomb, "fragments {}"),
    Oversized("EXPANDED_BYTES", "zeros.tar.gz", lambda most: bomb(tarfile.TarInfo("a").tobuf(), b"\0")(most)),
    Oversized("EXPANDED_BYTES", "zeros.zip", lambda most: zipped({"a.csv": bytes(most + 1)})),
    Oversized("EXPANDED_BYTES", "zeros.xlsx", lambda most: stating(8 * most, workbook(), 0)),
    Oversized("EXPANDED_BYTES", "zeros.parquet", lambda most: parquet(most // 4)),
    Oversized("EXPANDED_BYTES", "zeros.rds", bomb(RDS, b"\0"), "cnv S.wig --normals {}"),
    Oversized("ARCHIVE_BYTES", "large.zip", lambda most: stating(most + 1, zipped({"a": b""}), most // 199)),
    Oversized("ARCHIVE_MEMBERS", "many.zip", lambda most: zipped(dict.fromkeys(map(str, range(most + 1)), b""))),
    Oversized("ARCHIVE_MEMBERS", "many.tar", tar_of_many),
    Oversized("LINE_BYTES", "line.frag", long_line(FRAGMENTS), "fragments {}"),
    Oversized("LINE_BYTES", "line.wig", long_line(WIG + b"5\n" * 40_000), "cnv {}"),
    Oversized("LINE_BYTES", "line.fa", long_line(b">chr1\nACGT\n>"), REFERENCE),
    Oversized("LINE_BYTES", "line.vcf", long_line(VCF + RECORD)),
    Oversized("LINE_BYTES", "line_series_matrix.txt", long_line(GEO)),
    Oversized("LINE_BYTES", "line.bedGraph", long_line(BEDGRAPH), "run"),
    Oversized("LINE_BYTES", "line.bismark.cov", long_line(SITES), "run"),
    Oversized("LINE_BYTES", "line.pat", long_line(PAT), "run"),
    Oversized("TABLE_BYTES", "line.csv", long_line(SHEET)),
    Oversized("TEXT_BYTES", "large.bed", long_line(BEDGRAPH), "fragments S.frag --blacklist {}"),
    Oversized("TEXT_BYTES", "large.rds", long_line(RDS), "cnv S.wig --normals {}"),
    Oversized("WORKBOOK_BYTES", "large.xlsx", lambda most: stating(most, workbook(), most // 100)),
    Oversized("ROWS", "rows.csv", lambda most: SHEET + numbered(b"S%d,a\n", most)),
    Oversized("ROWS", "rows.json", lambda most: b"[" + b'{"a":1},' * most + b"{}]"),
    Oversized("ROWS", "rows.bed", lambda most: b"chr1\t1\t2\n" * (most + 1), "fragments S.frag --blacklist {}"),
    Oversized("ROWS", "rows.wig", lambda most: WIG + b"5\n" * most, "cnv {}"),
    Oversized("ROWS", "sequence.rds", lambda most: r_sequence(400 * most), "cnv S.wig --normals {}"),
    Oversized("COLUMNS", "wide.tsv", lambda most: (b"id" + numbered(b"\tc%d", most) + b"\n") * 2),
    Oversized("SHEET_COLUMNS", "samples.csv", grid(b"sample_id", b",c%d", b"\nS%d", b",a")),
    Oversized("CELLS", "cells.csv", full),
    Oversized("CELLS", "ragged.csv", ragged),
    Oversized("CELLS", "keys.json", lambda most: b"[" + numbered(b'{"k%d":1},', int(most**0.5) + 1) + b"{}]"),
    Oversized("CELLS", "stray.xlsx", lambda most: workbook(most // 1000 + 1, 1000)),
    Oversized("PROTEIN_VALUES", "npx.csv", pairs_of_their_own(b"SampleID,Assay,NPX\n", b"S%d,P%d,1\n")),
    Oversized("PROTEIN_VALUES", "pg.tsv", pairs_of_their_own(b"Run\tProtein.Group\tPG.MaxLFQ\n", b"S%d\tP%d\t99\n")),
    Oversized("GENOTYPES", "rows.vcf", lambda most: VCF + RECORD * (most + 1), "run"),
    Oversized("HEADER_BYTES", "header.bam", lambda most: bgzf(b"BAM\1" + struct.pack("<i", most))),
    Oversized("HEADER_BYTES", "header.vcf", lambda most: VCF[:21] + (b"##" + b"a" * (most // 100) + b"\n") * 101),
    Oversized("HEADER_ENTRIES", "contigs.bam", lambda most: bam(most + 1)),
    Oversized("HEADER_ENTRIES", "lines.vcf", lambda most: VCF[:21] + b"##a\n" * most),
    Oversized("HEADER_ENTRIES", "contigs.fa", lambda most: numbered(b">c%d\nA\n", most), REFERENCE),
    Oversized("HEADER_ENTRIES", "contigs.2bit", lambda n: TWOBIT_MAGIC + struct.pack("<3I", 0, n + 1, 0), REFERENCE),
    Oversized("RECORD_BYTES", "record.bam", lambda _: bam(records=struct.pack("<i", (64 << 20) + 1)), "fragments {}"),
    Oversized("CONTIGS", "contigs.frag", many_contigs(FRAGMENTS, b"\t1\t168\t60\t+\n"), "fragments {}"),
    Oversized("CONTIGS", "contigs.bedGraph", many_contigs(BEDGRAPH, b"\t1\t9\t2\n"), "run"),
    Oversized("CONTIGS", "contigs.bismark.cov", many_contigs(SITES, b"\t1\t1\t50\t2\t2\n"), "run"),
    Oversized("CONTIGS", "contigs.pat", many_contigs(PAT, b"\t1\tCT\t2\n"), "run"),
    Oversized("FASTA_BASES", "long.fa", lambda most: b">chr1\nA\n".ljust(most + 8, b"A"), REFERENCE),
    Oversized("GENOME_BASES", "genome.bam", lambda most: bam(100, most // 99)),
]  # fmt: skip
