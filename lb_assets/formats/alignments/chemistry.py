"""Whether the reads of a file carry methylation, and how, from its header and its first records."""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from lb_assets.errors import InputError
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
_READS_JUDGED, _LEAST_READS, _LEAST_BASES, _CONVERTED_SHARE = 400, 10, 30, 0.7
_BAM_LETTERS = str.maketrans("1248", "ACGT")
_FIXED_FIELDS = struct.Struct("<i8xB3xH2xi")


def chemistry_of(path: Path, kind: FileKind, declared: Declared) -> Chemistry | None:
    """That which was `declared`, or else that which the file shows."""
    return None if declared == "none" or kind not in ALIGNMENT_KINDS else declared or _recognise(path, kind)


def _recognise(path: Path, kind: FileKind) -> Chemistry | None:
    """None for plain reads, and for a file that cannot be read, which the scan reports. TAPS reads look plain."""
    with suppress(InputError, OSError, struct.error):
        head = read_head(path, _HEAD_BYTES)
        if head.count(b"@SQ") > _HEAD_BYTES // 400:  # so many contigs may leave no room for reads
            head = read_head(path, _LONG_HEAD_BYTES)
        if (_CRAM_MODIFICATION_TAG if kind == "cram" else _MODIFICATION_TAG).search(head):
            return "tags"
        if kind == "cram":  # its bases cannot be read without the reference
            return "bisulfite" if _CRAM_STRAND_TAG.search(head) else None
        reads = _bam_bases(head) if kind == "bam" else _sam_bases(head)
        verdicts = [_is_converted(bases) for bases, _ in zip(reads, range(_READS_JUDGED), strict=False) if bases]
        is_converted = len(verdicts) >= _LEAST_READS and sum(verdicts) > _CONVERTED_SHARE * len(verdicts)
        if is_converted or len(_STRAND_TAG.findall(head)) > len(verdicts) / 2:
            return "bisulfite"
    return None


def _is_converted(bases: str) -> bool:
    """Poor in C and rich in T, or the same on the other strand. Telomeres, where a sorted file starts, are not rich."""
    a, c, g, t = map(bases.count, "ACGT")
    return len(bases) >= _LEAST_BASES and ((2 * c < g < t) or (2 * g < c < a))


def _bam_bases(head: bytes) -> Iterator[str]:
    with suppress(struct.error):  # the head has ended
        offset = 8 + struct.unpack_from("<I", head, 4)[0]
        contigs, offset = struct.unpack_from("<I", head, offset)[0], offset + 4
        for _ in range(contigs):
            offset += 8 + struct.unpack_from("<I", head, offset)[0]
        while True:
            size, name, operations, bases = _FIXED_FIELDS.unpack_from(head, offset)
            if not 0 <= bases < size:
                return
            start = offset + 36 + name + 4 * operations
            yield head[start : start + bases // 2].hex().translate(_BAM_LETTERS)
            offset += 4 + size


def _sam_bases(head: bytes) -> Iterator[str]:
    rows = (line.split(b"\t", 10) for line in head.splitlines() if not line.startswith(b"@"))
    return (row[9].decode(errors="replace").upper().strip("*") for row in rows if len(row) > 10)
