"""Find private names in prose, however they are spelt, and what is private by its shape alone."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from lb_agent.chat.privacy.marks import HANDLE, Kind
from lb_agent.knowledge.guard import FILE_ENDINGS, MIN_BASES, PERSON_WORDS
from lb_agent.knowledge.vocabulary import is_plain
from lb_assets.formats.genes import gene_symbols
from lb_assets.study.names import spellings, unaccented

# Scripts without spaces run straight into an ID, so their characters are tokens of their own.
_TOKEN = re.compile(r"\d+|[^\W\d_\u0e00-\ud7ff]+|[^\W\d_]")
_INTRODUCTION = re.compile(
    rf"\b(?:{'|'.join(sorted(PERSON_WORDS))})s?[\s:#'\"`]*(?:\w{{1,3}}(?:\s*,\s*|,?\s+(?:and|or|to|vs)\s+))*$", re.I
)
_TITLED = re.compile(
    r"\b(?:Mrs?|Ms|Miss|Mx|Dr|Prof)\.? ([^\W\d_a-z][\w'\u2019-]+(?: [^\W\d_a-z][a-z'\u2019][\w'\u2019-]*)?)"
)
# Around a number that counts or measures, or is part of a name such as miR-21, and so is no ID.
_BEFORE_QUANTITY = re.compile(
    r"(?:\b(?:top|first|last|best|(?:old|young|few)er than|(?:more|less) than|over|under|above|below|"
    r"least|most|aged?|type|day|week|month|cycle|chromosome|exon|codon) |[<>=~] ?|[^\W\d][-_:]?|\d:)$",
    re.IGNORECASE,
)
_AFTER_QUANTITY = re.compile(
    r"[^\W\d]|,000| ?%| (?:[kmg]?bp?|[mnuµ][lg]|x|people|(?:sample|patient|case|control|feature|gene|protein|"
    r"variant|read|cell|bin|row|marker|year|month|week|day|hour)s)\b",
    re.IGNORECASE,
)
_SMALL_NUMBER = re.compile(r"\d(?:-?\d){0,2}")  # sample 215 is not meant in miR-21-5p
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
_DAY = r"[0-3]?\d(?:st|nd|rd|th)?"
_DATE = re.compile(
    rf"\b(?:(?:19|20)\d\d([-/.])\d\d?\1\d\d?|[0-3]?\d([-/.])[0-3]?\d\2(?:19|20)?\d\d"
    rf"|{_DAY}[- ]?(?:of )?{_MONTH},?[- ]?(?:19|20)?\d\d|{_MONTH} {_DAY},? (?:19|20)\d\d)\b",
    re.IGNORECASE,
)
_END = r"[^\s\"'`<>|,;()\[\]]"
_PATH = re.compile(
    rf"""(?<=["'`])(?:~|\.{{0,2}})/[^"'`\n]+(?=["'`])"""
    rf"|(?<![\w/:<\]])(?:~\w*|\.\.?|\$\w+)?/(?=[\w.]){_END}+|\b[A-Za-z]:\\{_END}+|\\\\\w{_END}+|file://{_END}+"
    rf"|(?<!{_END}){_END}+\.(?:{FILE_ENDINGS})\b",
    re.IGNORECASE,
)
_RELATIVE = re.compile(r"(?<![\w./-])\w[\w./-]*")
_SHAPES = re.compile(rf"(?<![\w.+-])[\w.+-]+@[\w-]+\.[\w.-]*\w|(?i:[ACGTUN]{{{MIN_BASES},}})")
_PUBLIC_LINK = re.compile(r"https?://\S+")
_MAX_TOKENS = 60


class Found(NamedTuple):
    start: int
    end: int
    kind: Kind
    name: str


class NameFinder:
    def __init__(self) -> None:
        self._names: dict[str, dict[str, Kind]] = {}
        self._prefixes: set[str] = set()

    def add(self, names: Mapping[str, Kind]) -> None:
        for name, kind in names.items():
            for spelling in spellings(name):
                key = ""
                for token in _TOKEN.findall(spelling)[:_MAX_TOKENS]:
                    key += token
                    self._prefixes.add(key)
                self._names.setdefault(key, {}).setdefault(name, kind)

    def find(self, text: str, suspected: Iterable[Found] = ()) -> list[Found]:
        """The private parts of a text, from left to right, the longest first, without overlaps or handles."""
        kept, position = [], 0
        handles = [Found(*found.span(), "text", "") for found in HANDLE.finditer(text)]
        for found in sorted(
            [*handles, *self._known(text), *_by_shape(text), *suspected], key=lambda one: (one.start, -one.end)
        ):
            if found.start >= position:
                kept.append(found)
                position = found.end
            elif found.end > position and kept[-1].name:
                start, position = kept[-1].start, found.end
                kept[-1] = Found(start, position, kept[-1].kind, text[start:position])
        return [found for found in kept if found.name]

    def _known(self, text: str) -> Iterator[Found]:
        tokens = list(_TOKEN.finditer(text))
        for index, first in enumerate(tokens):
            key = ""
            for last in tokens[index : index + _MAX_TOKENS]:
                key += unaccented(last[0])
                if key in self._names and (found := _match(text, first.start(), last.end(), self._names[key])):
                    yield found
                if key not in self._prefixes:
                    break


def _match(text: str, start: int, end: int, names: dict[str, Kind]) -> Found | None:
    """Another case or separator means the same name. Text that could mean two, or has another sign, as HER2- has,
    stands for itself."""
    for name, kind in names.items():
        head, *_, tail = _TOKEN.split(name)
        if (head or tail) and start >= len(head) and text.startswith(name, start - len(head)):
            return Found(start - len(head), start - len(head) + len(name), kind, name)
    typed = text[start:end]
    if _is_within_a_gene(text, start, end):
        return None
    alike = [name for name in names if _spelling(name) == _spelling(typed) and name[0].isalnum() and name[-1].isalnum()]
    name = alike[0] if len(alike) == 1 else typed
    is_short = typed not in names and (len(typed) <= 2 if typed.isalpha() else len(typed) <= 4 and " " in typed)
    is_number = bool(_SMALL_NUMBER.fullmatch(typed))
    is_everyday = is_number or (typed.isalpha() and is_plain(typed)) or is_short
    if typed.istitle() and names.get(name) == "person" and not is_short:
        is_everyday = False  # Mrs White, but not white cells
    if is_number and len(typed) > 1:
        is_everyday = bool(_BEFORE_QUANTITY.search(text, max(start - 20, 0), start) or _AFTER_QUANTITY.match(text, end))
    if is_everyday and typed != text and not _INTRODUCTION.search(text, max(start - 80, 0), start):
        return None
    if typed.isdecimal() and (re.fullmatch(r"\d\.", text[max(start - 2, 0) : start]) or re.match(r"\.\d", text[end:])):
        return None
    return Found(start, end, next(iter(names.values())), name)


def _is_within_a_gene(text: str, start: int, end: int) -> bool:
    """Whether it is part of a gene's symbol, as the code BRCA is of BRCA1, and sample P1 of RPL7P1."""
    before, after = (
        re.split(r"[\W_]", text[max(start - 20, 0) : start])[-1],
        re.split(r"[\W_]", text[end : end + 20])[0],
    )
    return bool(before or after) and before + text[start:end] + after in gene_symbols()


def _by_shape(text: str) -> Iterator[Found]:
    for found in (*_SHAPES.finditer(text), *_DATE.finditer(text)):
        yield Found(*found.span(), "text", found[0])
    for found in _TITLED.finditer(text):
        yield Found(*found.span(1), "text", found[1])
    text = _PUBLIC_LINK.sub(lambda link: " " * len(link[0]), text)
    relative = (one for one in _RELATIVE.finditer(text) if _exists(one[0].rstrip(".")) and not _is_a_word(one[0]))
    for found in (*_PATH.finditer(text), *relative):
        path = _with_spaces(text, found.start(), found.end())
        yield Found(found.start(), found.start() + len(path), "path", path)


def _with_spaces(text: str, start: int, end: int) -> str:
    """The path that starts here. It runs on over spaces as far as it exists."""
    ends = [end + word.end() for word in re.finditer(r"\S+", text[end : end + 200])][:8]
    longer = (text[start:stop].rstrip(".,;:?!)'\"") for stop in reversed(ends))
    return next(filter(_exists, longer), text[start:end].rstrip(".:?!"))


def _is_a_word(name: str) -> bool:
    """Whether it is an ordinary word, although a folder here may be called docs, or 1."""
    return "/" not in name and (name.rstrip(".").isalpha() or is_plain(name))


def _exists(path: str) -> bool:
    return os.path.lexists(os.path.expanduser(path))  # noqa: PTH111  (Path.expanduser raises for an unknown user)


def _spelling(name: str) -> list[str]:
    return _TOKEN.findall(unaccented(name))
