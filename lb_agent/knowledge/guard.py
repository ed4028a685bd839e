"""What must not leave the machine in a query. A refusal never repeats it.

That is the IDs and personal names in the files of each dataset, whether or not the survey could use those files.
"""

import os
import re
import shlex
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby, zip_longest
from pathlib import Path
from urllib.parse import unquote

from pydantic import ValidationError

from lb_agent.knowledge.table_names import (
    YAML_ENDINGS,
    Names,
    add_headings,
    add_people,
    codes_in,
    is_name_heading,
    is_prose,
    lists_features,
    name_parts,
    on_its_side,
    personal_names,
    read_tables,
)
from lb_agent.knowledge.vocabulary import is_plain
from lb_assets.assay.readers import FileHead
from lb_assets.errors import InputError
from lb_assets.formats.files import digest, write_text
from lb_assets.formats.kinds import READ_KINDS, REFERENCE_KINDS
from lb_assets.formats.tables.table import MISSING
from lb_assets.formats.tables.table_cells import table_format
from lb_assets.home import lb_home
from lb_assets.options import Options
from lb_assets.stored import Stored
from lb_assets.study.names import spellings
from lb_assets.survey.claimed import claim_files
from lb_assets.survey.inventory import file_patterns, input_fingerprint, recognise
from lb_assets.survey.orientation import SHEET_NAME
from lb_assets.survey.readers import claim_file, describe_kind, sample_file_kinds
from lb_assets.survey.reads import describe_read_file
from lb_assets.survey.sample_parts import find_sample_parts
from lb_assets.survey.state import DataState, FileEntry
from lb_assets.workspace.outputs import current_state, load_record
from lb_assets.workspace.registry import Dataset, load_dataset, registered_ids
from lb_assets.workspace.stage import read_record

TABLE_FILE = re.compile(r"\.([ct]sv|tab|xls[xmb]?|ods|parquet)(\.(gz|bz2|xz|zst|bak|old|orig))?$", re.IGNORECASE)
_OTHER_TEXT = re.compile(r"\.(txt|jsonl?|ndjson|maf)(\.gz)?$", re.IGNORECASE)
_STATISTICS_FILE = re.compile(r"\.(sav|dta|sas7bdat|rds|rda(ta)?|numbers|accdb|mdb|feather|pkl)$", re.IGNORECASE)
_OF_FEATURES = re.compile(r"gene|panel|marker|probes|region|target|signature|atlas", re.IGNORECASE)
_NO_TABLES = (*READ_KINDS, *REFERENCE_KINDS, "archive", "declaration", "tool_result")  # any other kind may be one

_READER_VERSION = 3  # raise it when more names are found in the same files
_MAX_KEPT = 8
_KEPT: dict[tuple[Path, str], Names] = {}  # each tool of a conversation asks again


class NamesUnknown(InputError):
    """A file that may name people cannot be read, so its names could not be hidden."""


class KnownNames(Stored):
    """`inputs` is the key of the files that were last looked at. Names stay when their files go."""

    inputs: str = ""
    names: set[str] = set()


def registered_names() -> set[str]:
    return {name for dataset_id in registered_ids() for name in _names_of(load_dataset(dataset_id))}


def _names_of(dataset: Dataset) -> set[str]:
    path, known = lb_home() / "lookups" / "names" / f"{dataset.id}.json", KnownNames()
    for dataset_id in (*(dataset.former_ids or ()), dataset.id):  # names stay when their folder moves, too
        with suppress(FileNotFoundError, ValidationError):
            known = KnownNames.model_validate_json(path.with_name(f"{dataset_id}.json").read_bytes())
    try:
        inputs = digest(input_key(dataset), _READER_VERSION)
        if inputs != known.inputs:
            found = dataset_names(dataset, current_state(dataset)) if dataset.folder.is_dir() else Names()
            last = surveyed_names(state) if (state := stored_state(dataset)) else Names()
            people = {name for name in name_parts(found.people | last.people) if not is_plain(name)}
            known = KnownNames(inputs=inputs, names=(known.names - found.features) | found.ids | last.ids | people)
            write_text(path, known.model_dump_json())
    except InputError as error:
        raise refusal(dataset.folder, error) from error
    return known.names


def refusal(place: object, error: Exception) -> NamesUnknown:
    return NamesUnknown(f"Nothing is sent while the names in {place} cannot be read. {error}")


def dataset_names(dataset: Dataset, state: DataState) -> Names:
    """The names in a dataset's files, of which `state` is the survey. Do not change them: they are kept."""
    if (key := (dataset.folder, input_key(dataset))) not in _KEPT:
        if len(_KEPT) >= _MAX_KEPT:
            _KEPT.clear()
        _KEPT[key] = folder_names(state, dataset.options())
    return _KEPT[key]


def input_key(dataset: Dataset) -> str:
    return input_fingerprint(dataset.folder, dataset.options()) if dataset.folder.is_dir() else "gone"


def stored_state(dataset: Dataset) -> DataState | None:
    """The survey of the last run, whatever has changed since."""
    with suppress(FileNotFoundError, ValidationError):
        return load_record(dataset, "data_state", DataState) if read_record(dataset, "data_state") else None
    return None


def folder_names(state: DataState, options: Options) -> Names:
    """The names that the survey found, and those of sheets, rows and files that it left out or never reached."""
    names, stated = surveyed_names(state), options.sheet
    if stated and not stated.exists():
        raise NamesUnknown(f"The sheet {stated} does not exist. Restore it, or name another with --sheet.")
    names.ids.update(_of_unused_data(state, options))
    parts = [part for source in state.matrices for part in source.parts]
    matrices, sheets = {part.file for part in parts}, state.sheet.files if state.sheet else []
    names.features = {name for part in parts for name in part.feature_columns}
    single = {part.file for part in parts if part.orientation == "one_sample"}
    files = {file.path: file for file in state.files if file.path not in single}
    if stated and not any(state.locate(name).resolve() == stated for name in files):
        files[str(stated)] = FileEntry(path=str(stated), kind="table", status="ignored", reason="")
    # Sheets and matrices come first: their samples and features show which way the other tables lie.
    for name in sorted(files, key=lambda name: (name not in matrices, not SHEET_NAME.search(name))):
        path, file = state.locate(name), files[name]
        is_sheet = name in sheets or (stated is not None and path.resolve() == stated)
        is_data = name in matrices or (file.status == "used" and not is_sheet)
        try:
            if is_sheet or _may_list_people(path, file, state):
                add_file(names, path, is_sheet=is_sheet, is_data=is_data and not state.blockers)
        except (InputError, OSError) as error:
            if not file_patterns(name, options.exclude or []):
                raise NamesUnknown(
                    f"{name} may name people. {str(error).rstrip('.')}. Repair it, or leave it out: "
                    + shlex.join(["lb", "add", str(state.folder), "--exclude", name])
                ) from error
    names.ids = {name for name in names.ids if _may_be_an_id(name)} | surveyed_names(state).ids
    of_features = codes_in(names.features)
    names.ids |= codes_in([*names.ids, *(file.path for file in state.files)]) - of_features
    names.cells = (names.cells | (codes_in(names.cells) - of_features)) - names.features
    return names


def surveyed_names(state: DataState) -> Names:
    ids = {sample.sample_id for sample in state.samples}
    ids |= {state.study.patient_id(sample.sample_id) or "" for sample in state.samples}
    ids |= {name for source in state.matrices for part in source.parts for name in part.sample_of}
    ids |= set(state.sheet.names_without_data if state.sheet else ())
    columns = list(filter(is_name_heading, {column for sample in state.samples for column in sample.cells}))
    people = {sample.cells.get(column, "") for sample in state.samples for column in columns}
    return Names(ids - {""}, personal_names(people))


def add_file(names: Names, path: Path, *, is_sheet: bool = False, is_data: bool = False) -> None:
    """Add the names in a file. Of a table that `is_data`, which the survey has read, only the first rows count."""
    is_named = is_sheet or bool(SHEET_NAME.search(path.name))
    of_people = []
    for index, head in enumerate(read_tables(path, whole=False)):
        if not (is_named or TABLE_FILE.search(path.name)) and is_prose(head):
            continue
        if lists_features(head, names) and (is_data or not is_sheet) and not on_its_side(head):
            add_headings(names, head)
            names.features.update(row[0] for row in head[1:] if row and is_data)
        elif is_data:
            add_people(names, head, is_sheet=is_sheet, every_cell=False)
        elif max(map(len, head), default=0) > 1 or not _OF_FEATURES.search(path.name):
            of_people.append(index)
    is_text = table_format(path) in ("text", "json")  # its tables are the same rows, in several encodings
    for index, rows in enumerate(read_tables(path, whole=True) if of_people else ()):
        if is_text or index in of_people:
            turned = [list(row) for row in zip_longest(*rows, fillvalue="")] if on_its_side(rows) else None
            add_people(names, turned or rows, is_sheet=is_named or bool(turned), every_cell=True)


def _may_list_people(path: Path, file: FileEntry, state: DataState) -> bool:
    """Whether a file should be read for names. Raises for what may hold a sheet, and cannot be looked into."""
    is_named = bool(SHEET_NAME.search(path.name))
    if path.name.startswith(("~$", "._", ".~")):
        return False
    if file.kind == "archive" and file.status == "ignored" and path == state.folder / file.path:
        raise InputError(file.reason)
    if not state.sheet and is_named and _STATISTICS_FILE.search(path.name):
        raise InputError("Its format is not read")
    if not state.sheet and path.is_dir():
        next(path.iterdir(), None)
    if not path.is_file():
        return path.is_symlink() and not path.exists() and file.kind == "other" and bool(TABLE_FILE.search(path.name))
    has_table_name = bool(TABLE_FILE.search(path.name) or _OTHER_TEXT.search(path.name))
    if file.kind == "variants":
        return has_table_name or file.status == "ignored"
    if file.kind in sample_file_kinds():
        return not describe_kind(file.kind).only_numbers and FileHead(path).is_table
    if file.kind == "table":
        return True
    if file.kind in _NO_TABLES or (file.kind == "intervals" and file.status != "used"):
        return False
    is_text_sheet = is_named and path.suffix.lower() in ("", *YAML_ENDINGS)
    return has_table_name or is_text_sheet or path.name.lower().endswith((".vcf", ".vcf.gz"))


def _of_unused_data(state: DataState, options: Options) -> Iterator[str]:
    """The samples of reads, variants and exports that were left out, or that a blocked survey did not reach."""
    for file in (file for file in state.files if file.status == "ignored"):
        path = state.locate(file.path)
        is_excluded = file_patterns(file.path, options.exclude or []) and path.is_file()
        if (kind := claim_file(path).kind if is_excluded else file.kind) in (*READ_KINDS, *sample_file_kinds()):
            found = describe_read_file(file.path, path, kind, "" if path.is_file() else "it is gone")
            yield from (found.core, found.without_lane, found.without_endings, *found.samples)
    if state.blockers:
        with suppress(InputError):  # their tables are read all the same
            parts, _ = find_sample_parts(claim_files(recognise(state.folder, options)))
            yield from (part.own_name for part in parts)


def _may_be_an_id(name: str) -> bool:
    """Whether it is more than a word such as plasma, which a column headed `sample` may hold."""
    return name.casefold() not in MISSING and (bool(re.search(r"\d", name)) or not is_plain(name))


MAX_LENGTH = 500
MIN_BASES = 12
FILE_ENDINGS = (
    "[bs]am|cram|[bc]rai|bai|[vb]cf|maf|bed|bedgraph|bw|bigwig|wig|f(?:ast)?[aq]|2bit|idat|pat|[ct]sv|txt"
    "|xlsx?|parquet|json|toml|rds|gz|zip|tar|pdf|docx?|html"
)
_EMAIL = re.compile(r"\S\s?@\s?\w")
_PATH = re.compile(
    r"""(?:^|[\s"'`(\[=:,;])(?:~\w*|\.\.?|\$\w+)?/\S | \\ | :// """
    rf"| \w\.(?:{FILE_ENDINGS})\b",
    re.IGNORECASE | re.VERBOSE,
)
_SLASHED = re.compile(r"[\w.-]+/[\w./-]*")
_BASES = re.compile("[ACGTUN]+", re.IGNORECASE)
_RESIDUE = "[ACDEFGHIKLMNPQRSTVWY]"
# In lower case, words such as "dimethylallyltransferase" are spelt in these letters too.
_PEPTIDE = re.compile(rf"{_RESIDUE}{{20}}|(?:{_RESIDUE}{{10}}\s){{2}}{_RESIDUE}|(?i:{_RESIDUE}{{30}})")
_WORD = re.compile(r"[^\W_]+")
_EVERYDAY = re.compile(r"\d{1,3}|[^\W\d]{1,2}")
PERSON_WORDS = {"sample", "patient", "subject", "donor", "participant", "case", "specimen", "id"}


class QueryRefused(InputError):
    """The query may hold private data, and was not sent."""


def public_query(text: str) -> str:
    """The query as it may be sent."""
    if len(text) > MAX_LENGTH:
        raise QueryRefused(f"The query was not sent: it is over {MAX_LENGTH} characters long.")
    query = " ".join("".join(c for c in unicodedata.normalize("NFKC", text) if c.isprintable() or c.isspace()).split())
    if not _WORD.search(query):
        raise InputError("The query is empty.")
    if private := next(_private_parts(unquote(query)), None):
        raise QueryRefused(f"The query was not sent: it holds {private}. Use public terms only.")
    return query


def _private_parts(query: str) -> Iterator[str]:
    words = _WORD.findall(query)
    if _EMAIL.search(query):
        yield "an e-mail address"
    # Slashes alone do not make a path: PI3K/AKT/mTOR.
    if _PATH.search(query) or any(map(os.path.lexists, _SLASHED.findall(query))):
        yield "a path, a file name or a link"
    runs = ("".join(run) for is_bases, run in groupby(words, lambda word: bool(_BASES.fullmatch(word))) if is_bases)
    stretches = [*runs, *_BASES.findall(query)]
    if any(len(stretch) >= MIN_BASES for stretch in stretches) or _PEPTIDE.search(query):
        yield "a sequence"
    if _names_someone([word.casefold() for word in words]):
        yield "a sample or patient ID or name of a registered dataset"


def _names_someone(words: list[str]) -> bool:
    """Whether the words hold an ID, in any case and with any separators; but 2 is none in "type 2 diabetes"."""
    names = {"".join(_WORD.findall(unicodedata.normalize("NFKC", name))).casefold() for name in registered_names()}
    names = {form for name in names for form in spellings(name)}
    for start in range(len(words)):
        is_introduced = start > 0 and words[start - 1].removesuffix("s") in PERSON_WORDS
        for end in range(start + 1, len(words) + 1):
            phrase = "".join(words[start:end])
            is_meant = is_introduced or end - start == len(words) or not _EVERYDAY.fullmatch(phrase)
            if is_meant and not names.isdisjoint(spellings(phrase)):
                return True
    return False
