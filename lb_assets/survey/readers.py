"""What one file is: the strongest claim of the assays' readers and of those for formats that are no assay's own."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from lb_assets.assay.readers import Claim, FileHead, Kind, Reader, Strength, resolve
from lb_assets.assay.registry import FEATURE_BOOK
from lb_assets.errors import InputError
from lb_assets.formats import bed_layout as bed
from lb_assets.formats.alignments.header import BAM_MAGIC
from lb_assets.formats.kinds import CALLS_KIND, READ_KINDS, sequence_kind
from lb_assets.formats.limits import LimitError
from lb_assets.formats.tables import cbioportal
from lb_assets.study.declarations import SUFFIX as DECLARATION_SUFFIX
from lb_assets.study.roles import is_named_for
from lb_assets.vocabularies import vocabulary

_PICARD_COLUMNS = frozenset(vocabulary("picard")["columns"])
_INDEX_MAGICS = (b"BAI\x01", b"CSI\x01", b"TBI\x01")
_INDEX_SUFFIXES = (".crai", ".fai", ".gzi", ".dict")
_INTERVAL_LISTS = (".interval_list", ".intervals", ".list")  # Picard gives them the header of SAM
_INDEX = "an index, which is not needed"
_SAM_START = re.compile(rb"@(HD|SQ|RG|PG|CO)\t|[^\t\n]+\t\d+\t[^\t\n]+\t\d+\t\d+\t(\d+[MIDNSHP=X])+\t")
_READ_SUFFIXES = r"([._]frag(s|ments)?)?(\.(bam|cram|sam|frags?|fragments|bed|tsv|txt|csv|b?gz))*$"
_READS = (
    Kind("bam", r"\.bam$", _READ_SUFFIXES),
    Kind("cram", r"\.cram$", _READ_SUFFIXES),
    Kind("sam", r"\.sam(\.gz)?$", _READ_SUFFIXES),
    Kind("fragments", r"[._]frag(s|ments)?(\.(bed|tsv))?(\.b?gz)?$", _READ_SUFFIXES),
    Kind("fragment_store", suffixes=_READ_SUFFIXES),
)


def claim_file(file: Path | FileHead) -> Claim:
    """By its content. The name only helps to say why a file is damaged or left out.

    A file that no reader claims is unknown: of the kind "other", with no strength.
    """
    file = FileHead(file) if isinstance(file, Path) else file
    if unusable := _claim_unusable(file):
        return unusable
    unknown = "not a format that is read" if file.text else "a binary format that is not read"
    claim = resolve(file, _readers()) or Claim("other", Strength.NONE, unknown)
    promised = _promised_kind(file.name)
    # Other tools name their results `x.frag.tsv`, so readable text under such a name is not a damaged sample.
    if not promised or re.search(r"\.(bed|tsv)(\.b?gz)?$", file.name, re.IGNORECASE):
        return claim
    if claim.kind == "other" and claim.damage:
        return Claim(promised, claim.strength, damage=claim.damage)
    # GATK puts the header of SAM above its tables.
    if claim.strength > Strength.NAME and (claim.kind != "sam" or promised in READ_KINDS):
        return claim
    cause = claim.reason or "its content is of another format"
    fault = f"{file.name} is not the {promised.replace('_', ' ')} file that its name promises: {cause}."
    return Claim(promised, Strength.NAME, damage=InputError(fault))


def describe_kind(name: str) -> Kind:
    """How the files of a kind are named and counted."""
    return _kinds().get(name) or Kind(name)


def sample_file_kinds() -> set[str]:
    """The kinds of file that hold a sample's results, and are neither its reads nor a plain table."""
    return {kind for spec in FEATURE_BOOK.values() if spec.readers for kind in spec.accepts} - {
        *READ_KINDS,
        CALLS_KIND,
        "table",
    }


def is_archive(start: bytes, name: str) -> bool:
    """A workbook is a zip file too."""
    is_zip = start.startswith(b"PK\x03\x04") and b"[Content_Types]" not in start and name.lower().endswith(".zip")
    return is_zip or start[257:262] == b"ustar"


def _claim_unusable(file: FileHead) -> Claim | None:
    """A sample's damaged file is a failed sample, never a file to pass over."""
    try:
        if file.head.strip():
            return None
        fault = "is empty"
    except LimitError as error:
        return Claim(_promised_kind(file.name) or "table", Strength.NAME, damage=error)
    except InputError:
        fault = "is truncated or corrupt: it cannot be decompressed"
    except OSError as error:
        is_gone = file.path.is_symlink() and not file.path.exists()
        cause = f"it is a link to {file.path.readlink()}, which is gone" if is_gone else error.strerror
        fault = f"cannot be read: {cause}"
    if kind := _promised_kind(file.name) or ("fragments" if file.name.lower().endswith(".bed.gz") else None):
        return Claim(kind, Strength.NAME, damage=InputError(f"{file.name} {fault}."))
    return Claim("other", Strength.NONE, f"it {fault}")


def _claim_signature(file: FileHead) -> Claim | None:
    head, name = file.head, file.name.lower()
    if head.startswith(BAM_MAGIC):
        return Claim("bam", Strength.CERTAIN)
    if re.match(rb"CRAM[\x01-\x04]", head):
        return Claim("cram", Strength.CERTAIN)
    if name.endswith(_INDEX_SUFFIXES):
        return Claim("other", Strength.CERTAIN, _INDEX)
    if _SAM_START.match(head) and not name.endswith(_INTERVAL_LISTS):
        return Claim("sam", Strength.CERTAIN)
    if kind := sequence_kind(head):
        return Claim(kind, Strength.CERTAIN)
    if is_archive(head, name):
        return Claim("archive", Strength.CERTAIN)
    if name.endswith(DECLARATION_SUFFIX):
        return Claim("declaration", Strength.CERTAIN)
    # These two are weak, so that under the name of a sample's file they fail that sample.
    if head.startswith(_INDEX_MAGICS):
        return Claim("other", Strength.LIKENESS, _INDEX)
    if re.match(rb"@.*\n[ACGTN]+\r?\n\+", head):
        return Claim("other", Strength.LIKENESS, "unaligned FASTQ reads: align them first")
    return None


def _claim_plain_fragments(file: FileHead) -> Claim | None:
    """No other format has tidy rows of BED and no header, so the usual fragment file is put to no other reader."""
    return _claim_fragments(file, Strength.CERTAIN) if file.plain_intervals else None


def _claim_fragments(file: FileHead, strength: int = Strength.ROWS) -> Claim | None:
    if not (layout := file.intervals) or bed.why_not_fragments(layout):
        return None
    if not bed.resembles_regions(layout, file.name):
        return Claim("fragments", strength)
    if bed.are_regions(layout, file.name):
        return None
    reason = "intervals that look like regions; if they are fragments, list the sample in the sheet"
    return Claim("intervals", Strength.LIKENESS, reason, if_listed="fragments")


def _claim_cbioportal(file: FileHead) -> Claim | None:
    """The files of a cBioPortal study that describe it, and its timelines, which hold no assay's results."""
    if fields := cbioportal.meta_fields(file.text):
        subject = fields.get("data_filename") or fields.get("stable_id") or "the study"
        what = "a case list" if "case_list_ids" in fields else f"a description of {subject}"
        return Claim("other", Strength.KEYWORD, f"{what}, for cBioPortal")
    if b"EVENT_TYPE" in file.text and cbioportal.is_timeline(file.lines[0].split()):
        return Claim("table", Strength.KEYWORD)
    return None


def _claim_multiqc(file: FileHead) -> Claim | None:
    """MultiQC's tables measure a pipeline's run, and would let its batches pass for biology."""
    is_own = file.path.parent.name.endswith("multiqc_data") or file.name.startswith(("multiqc_", "mqc_"))
    return Claim("other", Strength.KEYWORD, "part of a MultiQC report") if is_own else None


def _claim_picard(file: FileHead) -> Claim | None:
    """Picard's metrics measure the sequencing too. A table that also has groups or lower case is the user's own."""
    for header in () if file.is_sheet else file.first_lines:
        is_of_picard = len(_PICARD_COLUMNS.intersection(header)) > 1 and all(map(str.isupper, header))
        if is_of_picard and not any(is_named_for(name, "label") for name in header if name != "READ_GROUP"):
            return Claim("other", Strength.CELLS, "Picard's metrics of the sequencing; lb.toml can declare them")
    return None


def _claim_workspace(file: FileHead) -> Claim | None:
    """R's workspace keeps every step of an analysis, so it is read only where nothing else was measured."""
    if file.is_sheet or not (file.head.startswith(b"RDX") and file.is_packed_table):
        return None
    reason = "a workspace of R beside other data; lb.toml can declare its tables"
    return Claim("other", Strength.CERTAIN, reason, if_only_data=Claim("table", Strength.SHAPE))


def _claim_table(file: FileHead) -> Claim | None:
    return Claim("table", Strength.SHAPE) if file.is_table else None


_SHARED_READERS = (
    Reader(_claim_signature, kinds=_READS),
    Reader(_claim_workspace),
    Reader(_claim_plain_fragments),
    Reader(_claim_fragments, Strength.ROWS),
    Reader(_claim_cbioportal, Strength.KEYWORD),
    Reader(_claim_multiqc, Strength.KEYWORD),
    Reader(_claim_picard, Strength.CELLS),
    Reader(_claim_table, Strength.SHAPE),
)


@cache
def _readers() -> dict[str, Sequence[Reader[FileHead]]]:
    """Those of every assay, so that what --assay leaves out is still known for what it is."""
    return {"": _SHARED_READERS} | {name: spec.readers.load() for name, spec in FEATURE_BOOK.items() if spec.readers}


@cache
def _kinds() -> dict[str, Kind]:
    return {kind.name: kind for own in _readers().values() for reader in own for kind in reader.kinds}


def _promised_kind(file_name: str) -> str | None:
    kinds = (kind for kind in _kinds().values() if kind.file_names)
    return next((kind.name for kind in kinds if re.search(kind.file_names, file_name, re.IGNORECASE)), None)
