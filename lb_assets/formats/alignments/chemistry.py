"""Whether the reads of a file carry methylation, and how, from a sample of its records."""

import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Literal

from lb_assets.errors import InputError
from lb_assets.formats import bgzf
from lb_assets.formats.decompress import read_head
from lb_assets.formats.kinds import ALIGNMENT_KINDS, FileKind

# In `bisulfite` reads, as in EM-seq's, an unmethylated C reads as T. In `taps` reads a methylated one does.
Chemistry = Literal["bisulfite", "taps", "tags"]
Declared = Chemistry | Literal["none"] | None
CONVERTING: tuple[Chemistry, ...] = ("bisulfite", "taps")
CHEMISTRY_TITLES = {"bisulfite": "converted reads", "taps": "TAPS reads", "tags": "MM and ML tags"}

# In BAM or in SAM. MM was once Mm. XG is Bismark's and DRAGEN's converted strand, and YD bwa-meth's and BISCUIT's.
_MODIFICATION_TAG = re.compile(rb"M[Mm]:?Z:?[ACGTUN][+-]\w+[.?]?[,;]")
_STRAND_TAG = re.compile(rb"XG:?Z:?(?:CT|GA)[\0\s]|YD(?:Z[fr]\0|A[fr]|:[AZ]:[fr]\s)")
_IN_CRAM_TAG_LIST = rb"(?s)TD.{1,3}(?:\w\w[A-Za-z]|\0){0,300}?"
_CRAM_MODIFICATION_TAG = re.compile(_IN_CRAM_TAG_LIST + rb"M[Mm]Z")
_CRAM_STRAND_TAG = re.compile(_IN_CRAM_TAG_LIST + rb"(?:XGZ|YD[AZ])")
_HEAD_BYTES, _LONG_HEAD_BYTES = 1 << 19, 1 << 22
_PLACES, _READS_A_PLACE, _BYTES_A_PLACE = 12, 32, 1 << 14
_LEAST_READS, _LEAST_BASES, _CONVERTED_SHARE = 10, 30, 0.7
_BAM_LETTERS = str.maketrans("1248", "ACGT")
# A block need not start at a record, so one is known by its fixed fields, from the contig to the name: the contig is
# its mate's too or the mate has none, and the counts are small.
_RECORD = re.compile(rb"(?s)\0(..\0\0).{4}(.)...(..).[\0-\x0f](..)\0\0(?:\1|\xff{4}).{8}([!-~]+\0)")


def chemistry_of(path: Path, kind: FileKind, declared: Declared) -> Chemistry | None:
    """That which was `declared`, or else that which the file shows."""
    return None if declared == "none" or kind not in ALIGNMENT_KINDS else declared or _recognise(path, kind)


def _recognise(path: Path, kind: FileKind) -> Chemistry | None:
    """None for plain reads, and for a file that cannot be read, which the scan reports. TAPS reads look plain."""
    with suppress(InputError, OSError):
        head = read_head(path, _HEAD_BYTES)
        if head.count(b"@SQ") > _HEAD_BYTES // 400:  # so many contigs may leave no room for reads
            head = read_head(path, _LONG_HEAD_BYTES)
        if (_CRAM_MODIFICATION_TAG if kind == "cram" else _MODIFICATION_TAG).search(head):
            return "tags"
        if kind == "cram":  # its bases cannot be read without the reference
            return "bisulfite" if _CRAM_STRAND_TAG.search(head) else None
        first = [*_bam_bases(head)] if kind == "bam" else _sam_bases(head)
        reads = {*first, *(_later_bases(path) if kind == "bam" else ())}
        verdicts = [_is_converted(bases) for bases in reads if len(bases) >= _LEAST_BASES]
        is_converted = len(verdicts) >= _LEAST_READS and sum(verdicts) > _CONVERTED_SHARE * len(verdicts)
        if is_converted or len(_STRAND_TAG.findall(head)) > min(len(first), _READS_A_PLACE) / 2:
            return "bisulfite"
    return None


def _is_converted(bases: str) -> bool:
    """Rich in T and with few Cs outside CpGs, or the same on the other strand. Telomeres are not rich."""
    a, c, g, t, cpgs = map(bases.count, (*"ACGT", "CG"))
    return 4 * (c - cpgs) < g < t or 4 * (g - cpgs) < c < a


def _later_bases(path: Path) -> Iterator[str]:
    """From all over a BAM. A sorted one may start with thousands of reads of a telomere, or of one amplicon."""
    size = path.stat().st_size
    with path.open("rb") as handle:
        for place in range(1, _PLACES):
            handle.seek(size * place // _PLACES)
            stored = handle.read(bgzf.MAX_BLOCK_BYTES + _BYTES_A_PLACE)
            with suppress(ValueError, zlib.error):
                block = stored[stored.index(bgzf.END_OF_FILE[10:16], 10) - 10 :]
                yield from _bam_bases(zlib.decompressobj(31).decompress(block, _BYTES_A_PLACE))


def _bam_bases(data: bytes) -> Iterator[str]:
    for record in islice(_RECORD.finditer(data), _READS_A_PLACE):
        name, operations, bases = (int.from_bytes(field, "little") for field in record.group(2, 3, 4))
        if name == len(record[5]):
            start = record.end() + 4 * operations
            yield data[start : start + bases // 2].hex().translate(_BAM_LETTERS)


def _sam_bases(head: bytes) -> list[str]:
    rows = (line.split(b"\t", 10) for line in head.splitlines() if not line.startswith(b"@"))
    return [row[9].decode(errors="replace").upper() for row in rows if len(row) > 10]
