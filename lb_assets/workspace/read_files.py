"""Files of reads, and which of them belong to one sample."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path, PurePosixPath
from typing import TypeVar

from lb_assets.errors import InputError
from lb_assets.formats.alignment_header import read_header
from lb_assets.formats.genome import analysed_contigs
from lb_assets.formats.kinds import ALIGNMENT_KINDS, READ_KINDS, FileKind
from lb_assets.wording import listing

Key = TypeVar("Key", bound=Hashable)

_FORMAT_SUFFIXES = re.compile(r"([._]frag(s|ments)?)?(\.(bam|cram|sam|frags?|fragments|bed|tsv|txt|csv|b?gz))*$", re.I)
_PROCESSING_SUFFIXES = re.compile(
    r"([._-](sort(ed)?|(mark|de|m|rm|no)dups?(ed)?|md|merged|recal|bqsr|filt(ered)?|final|aligned|hg\d\d|b37|grch\d\d))+$",
    re.IGNORECASE,
)
_LANE_SUFFIX = re.compile(r"([._-]S\d+)?[._-](L\d{1,3}|lane[._-]?\d+)([._-]001)?$", re.IGNORECASE)
_PLACEHOLDER = re.compile(
    r"(my|your)?[\W_]*(sample|sm|name|id)([\W_]*(name|id))?|unknown|none|na|default|test|tumou?r|normal|plasma|cfdna|",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class ReadFile:
    """`path` is relative to the input folder. `lengths` are those of its nuclear chromosomes."""

    path: str
    kind: FileKind
    damage: str
    samples: frozenset[str]
    read_groups: frozenset[tuple[str, str]]
    lengths: dict[str, int]

    @property
    def stem(self) -> str:
        name = PurePosixPath(self.path).name
        return _FORMAT_SUFFIXES.sub("", name, count=1) or name

    @property
    def core(self) -> str:
        """The name without what pipelines append."""
        return _PROCESSING_SUFFIXES.sub("", self.stem) or self.stem

    @property
    def without_lane(self) -> str:
        return _LANE_SUFFIX.sub("", self.core) or self.core

    @property
    def parent(self) -> PurePosixPath:
        return PurePosixPath(self.path).parent

    @property
    def header_sample(self) -> str | None:
        return next(iter(self.samples)) if len(self.samples) == 1 else None


def describe_read_file(folder: Path, path: str, kind: FileKind, damage: str) -> ReadFile:
    groups: list[dict[str, str]] = []
    lengths: dict[str, int] = {}
    if kind in ALIGNMENT_KINDS and not damage:
        try:
            header = read_header(folder / path, kind)
            groups = header.lines("@RG")
            lengths = {name: header.lengths[name] for name in analysed_contigs(header.lengths)}
        except InputError as error:
            damage = str(error)
    samples = frozenset(group["SM"] for group in groups if not _PLACEHOLDER.fullmatch(group.get("SM", "")))
    read_groups = frozenset((group.get("ID", ""), group.get("PU", "")) for group in groups)
    return ReadFile(path, kind, damage, samples, read_groups, lengths)


def sheet_names(files: list[ReadFile]) -> dict[str, list[str]]:
    """The names by which a sheet may list each file, the most specific first."""
    in_folder = grouped(files, lambda file: file.parent)
    names = {}
    for file in files:
        candidates = [file.path, PurePosixPath(file.path).name, str(file.parent / file.core), file.stem, file.core]
        candidates += [file.without_lane, re.sub(r"(\.[A-Za-z]+)+$", "", file.core)]
        if len({other.without_lane for other in in_folder[file.parent]}) == 1:
            candidates.append(file.parent.name)
        names[file.path] = [name for name in [*candidates, file.header_sample] if name]
    return names


def assign_samples(files: list[ReadFile], from_sheet: dict[str, str]) -> dict[str, list[ReadFile]]:
    """By the sheet, then by read groups, then by file name."""
    sample_of = dict(from_sheet)
    for name, sharing in grouped(files, lambda file: file.header_sample).items():
        listed = {from_sheet[file.path] for file in sharing if file.path in from_sheet}
        lanes = _one_format_each(sharing)
        if name and len(lanes) > 1 and len(listed) <= 1 and (_are_lanes(lanes) or _merged_file(lanes)):
            sample_of |= dict.fromkeys((file.path for file in sharing), next(iter(listed), name))

    alignments = [file for file in files if file.kind in ALIGNMENT_KINDS]
    namesakes = grouped(files, lambda file: (file.core, file.kind))
    clashing = {core for (core, _), same in namesakes.items() if len({file.parent for file in same}) > 1}

    def own_name(file: ReadFile) -> str:
        return str(file.parent / file.core) if file.core in clashing else file.core

    owners: dict[str | None, set[str]] = defaultdict(set)
    for file in alignments:
        sample = sample_of.setdefault(file.path, own_name(file))
        for name in (own_name(file), re.sub(r"(\.[A-Za-z]+)+$", "", own_name(file)), file.header_sample):
            owners[name].add(sample)
    for file in files:
        owner = owners[own_name(file)]
        sample_of.setdefault(file.path, next(iter(owner)) if len(owner) == 1 else own_name(file))
    return grouped(files, lambda file: sample_of[file.path])


def choose_files(sample: str, files: list[ReadFile], *, named_in_sheet: bool) -> tuple[list[ReadFile], str]:
    """The files to read, so that no molecule counts twice; and why the sample cannot be read, if so."""
    chosen = _one_format_each([file for file in files if file.kind in ALIGNMENT_KINDS] or files)
    chosen = _merged_file(chosen) or chosen
    for file in chosen:
        if file.damage:
            return chosen, file.damage
        if len(file.samples) > 1 and not named_in_sheet:
            return chosen, (
                f"{file.path} holds the reads of several samples ({listing(sorted(file.samples))}). Split it by "
                "read group, or name it in a file column of the sheet if they are one."
            )
    if len(chosen) > 1 and not named_in_sheet and not _are_lanes(chosen):
        return chosen, (
            f"{listing(file.path for file in chosen)} all seem to be sample {sample}, and nothing says that they "
            "are lanes. List lanes in a file column of the sheet, or leave copies out with --exclude."
        )
    return chosen, ""


def grouped(files: Iterable[ReadFile], key: Callable[[ReadFile], Key]) -> dict[Key, list[ReadFile]]:
    groups = defaultdict(list)
    for file in files:
        groups[key(file)].append(file)
    return dict(groups)


def _one_format_each(files: list[ReadFile]) -> list[ReadFile]:
    """Drop the CRAM of a BAM, and the uncompressed form of a fragment file."""
    kept: list[ReadFile] = []
    for file in sorted(files, key=lambda file: (READ_KINDS.index(file.kind), -len(file.path), file.path)):
        if not any(
            (other.stem, other.parent) == (file.stem, file.parent)
            or (other.kind != file.kind and (other.core, other.read_groups) == (file.core, file.read_groups))
            for other in kept
        ):
            kept.append(file)
    return sorted(kept, key=lambda file: file.path)


def _are_lanes(files: list[ReadFile]) -> bool:
    def distinct(first: ReadFile, second: ReadFile) -> bool:
        lanes = first.without_lane == second.without_lane and len({first.core, second.core, first.without_lane}) == 3
        return lanes or bool(
            first.read_groups and second.read_groups and first.read_groups.isdisjoint(second.read_groups)
            and (first.samples == second.samples or first.without_lane == second.without_lane)
        )  # fmt: skip

    return all(distinct(first, second) for first, second in combinations(files, 2))


def _merged_file(files: list[ReadFile]) -> list[ReadFile]:
    """The one file that holds the read groups of all the others, if there is one."""
    merged = max(files, key=lambda file: len(file.read_groups))
    holds_all = all(file is merged or (file.read_groups and file.read_groups < merged.read_groups) for file in files)
    return [merged] if holds_all else []
