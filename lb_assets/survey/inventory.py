"""The first step of the survey: the files of a folder and of its archives, and whether they have changed."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from lb_assets import wording
from lb_assets.assay.readers import FileHead, Notes
from lb_assets.disks import using_cache
from lb_assets.errors import InputError
from lb_assets.formats import limits
from lb_assets.formats.bed_layout import HEAD_BYTES
from lb_assets.formats.decompress import read_head, unpack
from lb_assets.formats.files import digest, file_stamp
from lb_assets.formats.genome import natural_order
from lb_assets.home import KEPT_FOLDERS, PUBLISHED_NAMES, cache_folder, is_result_folder
from lb_assets.options import SETTINGS_FILE, Options
from lb_assets.survey.readers import is_archive
from lb_assets.survey.sample_output import OutputFolder, find_output_folders

# A run's own log often grows beside the data, and must not make its results stale.
_NEVER_INPUT = re.compile(r"\.(log|out|err|[oe]\d+|md|pdf|png|html?|docx?|part|tmp|crdownload)$", re.IGNORECASE)
_CACHE_ENTRY = re.compile("[0-9a-f]{24}")
_TAR_HEADER_BYTES = 512


@dataclass(frozen=True)
class Listing:
    """Paths are relative to the folder. `skipped` gives the reason for what is not to be opened."""

    files: dict[str, os.stat_result]
    skipped: dict[str, str]
    broken_links: list[str]


@dataclass(frozen=True)
class Inventory:
    """Files are named relative to the folder, a member of an archive as `archive/member`.

    `outputs` has each folder of `lb fragments` or `lb cnv`, under the one file that is read from it. `excluded` has
    the rules of --exclude that match each file. `archives` are those that were unpacked.
    """

    folder: Path
    files: Mapping[str, FileHead]
    outputs: Mapping[str, OutputFolder]
    excluded: Mapping[str, list[str]]
    archives: tuple[str, ...]
    notes: Notes

    @property
    def matched_exclusions(self) -> set[str]:
        return {rule for rules in self.excluded.values() for rule in rules}


def recognise(folder: Path, options: Options) -> Inventory:
    """Every file of a folder and of its archives, which are unpacked into the cache."""
    inventory = _inventory(folder, "", options)
    if SETTINGS_FILE not in inventory.files:
        return inventory
    return replace(inventory, notes=inventory.notes + Notes(used={SETTINGS_FILE: "options"}))


def list_folder(folder: Path) -> Listing:
    """The files of an input folder, without opening any."""
    if not folder.is_dir():
        raise InputError(f"The input folder {folder} is gone.")
    results = (*PUBLISHED_NAMES, *KEPT_FOLDERS) if _holds_results(folder) else ()
    listing = Listing({}, {}, [])
    pending, visited, entries = [folder], {folder.resolve()}, 0
    while pending:
        current = pending.pop()
        limits.NESTING.check(len(current.parts) - len(folder.parts), folder)
        try:
            paths = list(current.iterdir())
        except OSError as error:
            if current == folder:
                raise InputError(f"The folder {current} cannot be read: {error.strerror}.") from error
            listing.skipped[current.relative_to(folder).as_posix()] = f"a folder that cannot be read: {error.strerror}"
            continue
        limits.FILES.check(entries := entries + len(paths), folder)
        for path in sorted(paths):
            name = path.relative_to(folder).as_posix()
            if not name.isprintable():
                listing.skipped[ascii(name)] = "its name is not printable text: rename it"
            elif path.name.startswith((".", "~$")):
                listing.skipped[name] = "hidden or temporary"
            elif name in results:
                listing.skipped[name] = "part of the results of an earlier run"
            elif path.is_file() and _NEVER_INPUT.search(name):
                listing.skipped[name] = "a log, a document or an unfinished download"
            elif path.is_file():
                listing.files[name] = path.stat()
            elif not path.exists():
                listing.broken_links.append(name)
            elif not path.is_dir():
                listing.skipped[name] = "not a regular file"
            elif _holds_results(path):
                listing.skipped[name] = "a result folder"
            elif _CACHE_ENTRY.fullmatch(path.name) and any(current.parent.glob(".plasmagraph.*")):
                listing.skipped[name] = "an entry of a cache"
            elif path.resolve() in visited or folder.is_relative_to(path.resolve()):
                listing.skipped[name] = "a link to a folder that is already listed"
            else:
                visited.add(path.resolve())
                pending.append(path)
    return listing


def file_patterns(path: str, exclude: list[str]) -> list[str]:
    """The exclusions that match a file. `FOLDER/` matches all that is in that folder."""
    return [
        rule
        for rule in exclude
        if rule in (path, PurePosixPath(path).name) or fnmatchcase(path, rule + "*" * rule.endswith("/"))
    ]


def last_change(folder: Path) -> float:
    return max((status.st_ctime for status in list_folder(folder).files.values()), default=0)


def input_fingerprint(folder: Path, options: Options) -> str:
    """Changes when any input file or option does."""
    listing = list_folder(folder)
    named = (*options.files(), options.sheet, *options.result_files())
    outside = {str(path): path.stat() for path in named if path and path.exists()}
    files = {name: file_stamp(folder / name, status) for name, status in (listing.files | outside).items()}
    return digest(files, listing.broken_links, options.stated())


def _holds_results(folder: Path) -> bool:
    """Also a copy of one without its hidden files."""
    try:
        names = {path.name for path in folder.iterdir()}
    except OSError:
        return False  # the listing says why
    has_report = not names.isdisjoint(("report.html", "report.md", "assistant"))
    return (has_report and {"summary.json", "samples.tsv"} <= names) or is_result_folder(folder)


def _inventory(folder: Path, prefix: str, options: Options) -> Inventory:
    """`prefix` is the name of the archive that was unpacked into `folder`, if any."""
    listing, exclude = list_folder(folder), options.exclude or []
    names = [*listing.files, *listing.broken_links]
    output_of = {output.data: output for output in find_output_folders(folder, names, listing.skipped)}
    beside_data = {other for output in output_of.values() for other in output.others}
    sheet = options.sheet.resolve() if options.sheet else None
    files: dict[str, FileHead] = {}
    outputs: dict[str, OutputFolder] = {}
    excluded: dict[str, list[str]] = {}
    archives: list[str] = []
    notes = [_passed_over(listing, output_of.values(), prefix, exclude)]
    for own_name in sorted({*names, *output_of} - beside_data, key=natural_order):
        name, path = prefix + own_name, folder / own_name
        files[name] = FileHead(path, is_sheet=sheet is not None and path.resolve() == sheet)
        if rules := file_patterns(name, exclude):
            excluded[name] = rules
        elif own_name in output_of:
            outputs[name] = output_of[own_name]
        elif not _is_archive(path):
            continue
        elif prefix:
            notes.append(Notes(ignored={name: "an archive inside an archive: unpack it yourself"}))
        else:
            members = _unpacked(name, path, options)
            files |= members.files
            outputs |= members.outputs
            excluded |= members.excluded
            archives += members.archives
            notes.append(members.notes)
    return Inventory(folder, files, outputs, excluded, tuple(archives), Notes.total(*notes))


def _passed_over(listing: Listing, outputs: Iterable[OutputFolder], prefix: str, exclude: list[str]) -> Notes:
    ignored = {prefix + name: reason for name, reason in listing.skipped.items()}
    for output in outputs:
        if output.others:
            others = f"{wording.counted(len(output.others), 'other file')} of this output"
            ignored[f"{prefix}{Path(output.data).with_name('*')}"] = f"{others}; a run measures the sample again"
    gone = [name for name in listing.broken_links if not file_patterns(name, exclude)]
    warnings = (f"Not read, since what they link to is gone: {wording.listing(gone, 4)}.",) if gone else ()
    return Notes(warnings, ignored=ignored)


def _is_archive(path: Path) -> bool:
    """From as few bytes as tell it, since every file is asked. A reader says why one cannot be opened."""
    try:
        size = HEAD_BYTES if path.suffix.lower() == ".zip" else _TAR_HEADER_BYTES
        return is_archive(read_head(path, size), path.name)
    except (InputError, OSError):
        return False


def _unpacked(name: str, path: Path, options: Options) -> Inventory:
    with using_cache(options.cache):
        try:
            folder = unpack(path, cache_folder(options.cache))
        except InputError as error:
            return Inventory(path, {}, {}, {}, (), Notes((str(error),), ignored={name: str(error)}))
        members = _inventory(folder, f"{name}/", options)
    used = Notes(used={name: "an archive, unpacked into the cache"})
    return replace(members, archives=(name,), notes=used + members.notes)
