"""Recognise a file by its content. The name only helps to say why a file is damaged or left out."""

import re
import zlib
from dataclasses import dataclass
from gzip import BadGzipFile
from pathlib import Path

from lb_assets.formats.alignment_header import BAM_MAGIC
from lb_assets.formats.assay_json import SUFFIX as DECLARATION_SUFFIX
from lb_assets.formats.files import open_decompressed
from lb_assets.formats.fragment_layout import HEAD_BYTES, find_layout, resembles_regions, why_not_fragments
from lb_assets.formats.kinds import FileKind
from lb_assets.formats.segments import copy_number_kind
from lb_assets.formats.table_cells import WORKBOOK_SUFFIXES
from lb_assets.formats.twobit import MAGIC as TWOBIT_MAGIC

_BY_MAGIC: dict[bytes, FileKind] = {BAM_MAGIC: "bam", TWOBIT_MAGIC: "twobit"}
_INDEX_MAGICS = (b"BAI\x01", b"CSI\x01", b"TBI\x01")
_INDEX_SUFFIXES = (".crai", ".fai", ".gzi", ".dict")
_SAM_START = re.compile(rb"@(HD|SQ|RG|PG|CO)\t|[^\t\n]+\t\d+\t[^\t\n]+\t\d+\t\d+\t(\d+[MIDNSHP=X])+\t")
_READS_BY_NAME: dict[str, FileKind] = {
    r"\.bam$": "bam",
    r"\.cram$": "cram",
    r"\.sam(\.gz)?$": "sam",
    r"[._]frag(s|ments)?(\.(bed|tsv))?(\.b?gz)?$": "fragments",
}


@dataclass(frozen=True)
class Recognition:
    """`remark` says what an `other` or `intervals` file is. `damage` says why reads cannot be used."""

    kind: FileKind
    remark: str = ""
    damage: str = ""


def recognise(path: Path) -> Recognition:
    try:
        with open_decompressed(path) as stream:
            head = stream.read(HEAD_BYTES)
    except (EOFError, BadGzipFile, zlib.error):
        return _unusable(path, "is truncated or corrupt: it cannot be decompressed")
    except OSError as error:
        return _unusable(path, f"cannot be read: {error.strerror}")
    if not head.strip():
        return _unusable(path, "is empty")
    found = _by_content(head, path.name)
    # Other tools name their results `x.frag.tsv`, so readable text under such a name is not a damaged sample.
    named_as_text = re.search(r"\.(bed|tsv)(\.b?gz)?$", path.name, re.IGNORECASE)
    if found.kind in ("other", "table", "intervals") and not named_as_text and (kind := _promised_kind(path)):
        cause = found.remark or "its content is of another format"
        return Recognition(kind, damage=f"{path.name} is not the {kind} file that its name promises: {cause}.")
    return found


def _by_content(head: bytes, name: str) -> Recognition:
    if kind := _BY_MAGIC.get(head[:4]):
        return Recognition(kind)
    if re.match(rb"CRAM[\x01-\x04]", head):
        return Recognition("cram")
    if head.startswith(_INDEX_MAGICS) or name.lower().endswith(_INDEX_SUFFIXES):
        return Recognition("other", "an index, which is not needed")
    if _SAM_START.match(head):
        return Recognition("sam")
    if re.match(rb"\s*>\S.*\n[A-Za-z*-]+\s", head + b"\n"):
        return Recognition("fasta")
    if re.match(rb"@.*\n[ACGTN]+\r?\n\+", head):
        return Recognition("other", "unaligned FASTQ reads: align them first")
    if head.startswith(b"PAR1") or (
        head.startswith((b"PK\x03\x04", b"\xd0\xcf")) and name.lower().endswith(WORKBOOK_SUFFIXES)
    ):
        return Recognition("table")
    if head[257:262] == b"ustar" or (
        head.startswith(b"PK\x03\x04") and b"[Content_Types]" not in head and name.lower().endswith(".zip")
    ):
        return Recognition("archive")
    if name.lower().endswith(DECLARATION_SUFFIX):
        return Recognition("declaration")
    if re.search(r"\.(json|jsonl|ndjson)(\.gz)?$", name, re.IGNORECASE):
        return Recognition("table")
    if b"\0" in head and not head.startswith((b"\xff\xfe", b"\xfe\xff")):
        return Recognition("other", "a binary format that is not read")
    if kind := copy_number_kind(head, name):
        return Recognition(kind)
    if layout := find_layout(head):
        if reason := why_not_fragments(layout):
            if re.search(r"\.(csv|tsv|txt)(\.gz)?$", name, re.IGNORECASE):
                return Recognition("table")
            return Recognition("other", f"intervals, not fragments: {reason}")
        if resembles_regions(layout, name):
            remark = "intervals that look like regions; if they are fragments, list the sample in the sheet"
            return Recognition("intervals", remark)
        return Recognition("fragments")
    if re.search(rb"[\t,;|]", head) and not re.search(r"\.(md|html?|toml|ya?ml|log|py|r|sh)$", name, re.I):
        return Recognition("table")
    return Recognition("other", "not a format that is read")


def _promised_kind(path: Path) -> FileKind | None:
    return next((kind for ending, kind in _READS_BY_NAME.items() if re.search(ending, path.name, re.I)), None)


def _unusable(path: Path, fault: str) -> Recognition:
    """A damaged file of reads is a failed sample, never a file to pass over."""
    if kind := _promised_kind(path) or ("fragments" if path.name.lower().endswith(".bed.gz") else None):
        return Recognition(kind, damage=f"{path.name} {fault}.")
    return Recognition("other", f"it {fault}")
