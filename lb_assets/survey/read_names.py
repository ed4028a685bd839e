"""The names by which a sample's file may go."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath
from typing import TypeVar

from lb_assets.formats.alignments.chemistry import Chemistry
from lb_assets.formats.kinds import FileKind
from lb_assets.study.names import words
from lb_assets.study.sample_names import endings, is_ending, without_endings
from lb_assets.survey.readers import describe_kind

Key = TypeVar("Key", bound=Hashable)
File = TypeVar("File")

_RESULT_SUFFIXES = endings("any_file", "results")
_LANE_SUFFIX = re.compile(r"([._-]S\d+)?[._-](L\d{1,3}|lane[._-]?\d+)([._-]R1(?=[._-]001))?([._-]001)?$", re.IGNORECASE)
_OTHER_SPECIMEN = re.compile(r"\b(buffy|wbc|pbmc|germline|normal|tumou?r|tissue|ffpe|pre|post|baseline|relapse)\b")
_FORMAT_FOLDER = re.compile(
    r"(bam|cram|sam|bed|frag(ment)?|align(ment|ed)?|mapped|mapping|reads?|data|raw|track|bigwig|bw|wig|bedgraph"
    r"|peak|coverage|(read)?count|seg(ment)?|cnr|cns|cnv|vcf|maf|variant|call)s?([-_ ]?files)?",
    re.IGNORECASE,
)
_COMMAND_WORDS = (
    r"(lb|plasmagraph|frag(s|ments?|mentomics)?|cnv|copy[-_]?number|meth(yl(ation)?)?|scans?|out(puts?)?|results?)"
)
_AROUND_OUTPUT = re.compile(rf"^({_COMMAND_WORDS}([._-]|$))+|([._-]{_COMMAND_WORDS})+$", re.IGNORECASE)


@dataclass(frozen=True)
class ReadFile:
    """`path` is relative to the input folder. `lengths` are those of its nuclear chromosomes.

    The output of a command stands for the file that it was `made_from`, and has that file's kind and header.
    """

    path: str
    kind: FileKind
    damage: str = ""
    samples: frozenset[str] = frozenset()
    read_groups: frozenset[tuple[str, str]] = frozenset()
    lengths: dict[str, int] = field(default_factory=dict)
    made_from: str = ""
    chemistry: Chemistry | None = None

    @property
    def folder(self) -> PurePosixPath:
        return PurePosixPath(self.path).parent

    @cached_property
    def source(self) -> "ReadFile":
        return ReadFile(self.made_from, self.kind) if self.made_from else self

    @cached_property
    def _named(self) -> PurePosixPath:
        """An output goes by its folder, as `X` for `X-cnv`; in one like `X/out`, by the file that it was made from."""
        if not self.made_from:
            return PurePosixPath(self.path)
        if name := _AROUND_OUTPUT.sub("", self.folder.name):
            is_own = self.source.core in self.folder.name and _AROUND_OUTPUT.sub("", self.source.core) == name
            return self.folder.parent / (self.source.core if is_own else name)  # `LB-01` may be the sample's name
        above = (folder for folder in self.folder.parents if _AROUND_OUTPUT.sub("", folder.name))
        return next(above, PurePosixPath()) / self.made_from

    @cached_property
    def stem(self) -> str:
        name = self._named.name
        suffixes = describe_kind(self.kind).suffixes or _RESULT_SUFFIXES
        return re.sub(suffixes, "", name, count=1, flags=re.IGNORECASE) or name

    @cached_property
    def core(self) -> str:
        """The name without what pipelines append."""
        return without_endings(self.stem, "processing", "stages", "trimming")

    @property
    def without_lane(self) -> str:
        return _LANE_SUFFIX.sub("", self.core) or self.core

    @property
    def without_endings(self) -> str:
        """`P1` for `P1.trimmed`, but not for `P1.wbc`."""
        short = re.sub(r"(\.[A-Za-z]+)+$", "", self.core)
        return self.core if specimen_words(self.core.removeprefix(short)) else short

    @cached_property
    def place(self) -> PurePosixPath:
        """Its folder, without those that only sort files by format."""
        return PurePosixPath(*(part for part in self.parent.parts if not _FORMAT_FOLDER.fullmatch(part)))

    @cached_property
    def parent(self) -> PurePosixPath:
        return self._named.parent

    @property
    def header_sample(self) -> str | None:
        return next(iter(self.samples)) if len(self.samples) == 1 else None


def sheet_names(files: list[ReadFile]) -> dict[str, list[str]]:
    """The names by which a sheet may list each file, the most specific first, and last its own."""
    samples_in = Counter(parent for parent, _ in {(file.parent, file.without_lane) for file in files})
    names, own = {}, own_names(files)
    for file in files:
        path, source = file.folder if file.made_from else PurePosixPath(file.path), file.source
        candidates = [str(path), path.name, str(file.parent / file.core), file.stem, file.core]
        candidates += [file.without_lane, file.without_endings]
        if file.made_from:
            candidates += [file.made_from, source.stem, source.core, source.without_lane, source.without_endings]
        if samples_in[file.parent] == 1:
            candidates.append(file.parent.name)
        candidates += [file.header_sample or "", own[file.path]]
        names[file.path] = [name for name in candidates if name and name != "."]
    return names


def own_names(files: list[ReadFile]) -> dict[str, str]:
    """The name of each file's sample where nothing else tells it. Namesakes are told apart by their folders."""
    namesakes = grouped(files, lambda file: file.core)

    def own_name(file: ReadFile) -> str:
        others = namesakes[file.core]
        has_twin = any(other.kind == file.kind and other.parent != file.parent for other in others)
        # One sample may have a track in `bigwig/` and another in `peaks/`.
        if has_twin and not describe_kind(file.kind).sorted_by_format:
            return str(file.parent / file.core)
        return str(file.place / file.core) if any(other.place != file.place for other in others) else file.core

    return {file.path: own_name(file) for file in files}


def names_by_folder(names: Mapping[str, str], are_alike: Callable[[str, str], bool] | None = None) -> dict[str, str]:
    """New names for files of one sample whose paths give several the same name. `names` has each path's.

    `S1/out/counts.txt` beside `S2/out/counts.txt` is `S1`, and `ctl/rep1.txt` beside `crc/rep1.txt` is `ctl/rep1`.
    `counts/S1.txt` and `tpm/S1.txt` stay one sample, as do two files that are not alike.
    """
    folders = {path: PurePosixPath(path).parent.parts for path in names}
    neighbours = {at: {names[path] for path in own} for at, own in grouped(names, folders.__getitem__).items()}
    are_numbered = {at: len({re.sub(r"\d+", "", name) for name in own}) < len(own) for at, own in neighbours.items()}
    renamed, shared = dict[str, str](), set()
    for paths in grouped(names, lambda path: PurePosixPath(path).name).values():
        own = [folders[path] for path in paths]
        if len({names[path] for path in paths}) == len(paths) or (are_alike and not are_alike(paths[0], paths[-1])):
            continue
        if len(set(map(_telling_words, own))) == 1:
            continue
        if all(at and len(neighbours[at]) < len(paths) and not are_numbered[at] for at in own):
            depths = range(-1, -min(map(len, own)) - 1, -1)
            depth = next((depth for depth in depths if len({at[depth] for at in own}) == len(own)), 0)
            renamed |= {path: at[depth] if depth else "/".join(at) for path, at in zip(paths, own, strict=True)}
        else:
            shared.update(own)
    return {path: "/".join([*at, names[path]]) for path, at in folders.items() if at in shared} | renamed


def _telling_words(folders: tuple[str, ...]) -> tuple[str, ...]:
    """The words of a path that name no format, unit or tool."""
    found = re.findall(r"[^\W_]+", "/".join(folders))
    return tuple(
        word
        for word in found
        if not _FORMAT_FOLDER.fullmatch(word) and not is_ending(word, "counts", "normalised", "processing")
    )


def grouped(files: Iterable[File], key: Callable[[File], Key]) -> dict[Key, list[File]]:
    groups = defaultdict(list)
    for file in files:
        groups[key(file)].append(file)
    return dict(groups)


def specimen_words(name: str) -> list[str]:
    return _OTHER_SPECIMEN.findall(words(name))
