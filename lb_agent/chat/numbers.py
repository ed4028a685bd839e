"""The figures in a text, however they are written."""

import json
import math
import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import Any, NamedTuple

MARK = " [unverified]"
_SCALES = {"k": 1e3, "kb": 1e3, "thousand": 1e3, "m": 1e6, "mb": 1e6, "million": 1e6, "gb": 1e9, "billion": 1e9}
_PERCENT = r"\s?(?:%|per ?cent\b)"
_FIGURE = re.compile(
    rf"""(?<![\da-z#])(?<![a-z\d]_)(?<!\d\.)
    (?P<sign>(?<![\w%)-])[-\u2212\u2013])?
    (?:(?P<grouped>[1-9]\d{{0,2}}(?:[,\u202f]\d{{3}})+(?!\d)(?:\.\d+)?)
      |(?P<plain>(?<!\d,)\d+,\d+(?![,.]?\d)|\d+(?:\.\d+)?|(?<![\w.])\.\d+))
    (?:(?:e|\s?(?:[x\u00d7*\u00b7]|\\times)\s?10\^?\{{?|(?<=\b10)(?P<bare>\^\{{?|(?=\u207b)))
       (?P<power>[-+\u2212\u207b]?[\d\u2070\u00b9\u00b2\u00b3\u2074-\u2079]{{1,3}})\}}?)?
    (?:(?P<percent>{_PERCENT})|\s?(?P<scale>{"|".join(_SCALES)})\b|(?P<unit>(?:bp|nt|x|[nmp]g|[mu]l|nm|y|yrs?|h|min)\b))?""",
    re.IGNORECASE | re.VERBOSE,
)
_DIGITS = str.maketrans("\u2070\u00b9\u00b2\u00b3\u2074\u2075\u2076\u2077\u2078\u2079\u207b\u2212", "0123456789--")
_NAME_BEFORE = re.compile(r"(?:[a-z]-|\b(?:chromosome|stage|grade|type|step|figure|table|option) )$", re.IGNORECASE)
_LIST_START = re.compile(r"(?:^|\n)[ #*>]*$")
_INTERVAL = re.compile(r"95\s?% (?:CI|confidence|interval)", re.IGNORECASE)
_NOT_PROSE = re.compile(r"^```(?:python|py|sh|bash|r)\n.*?(?:^```|\Z)|https?://\S+", re.MULTILINE | re.DOTALL)
_LOOK_AROUND = 24


class Figure(NamedTuple):
    """A number in a text. `slack` is half of the last digit written."""

    found: re.Match[str]
    value: float
    slack: float

    @property
    def is_whole(self) -> bool:
        return self.slack == 0.5

    @property
    def scale(self) -> float:
        return 0.01 if self.found["percent"] else _SCALES.get((self.found["scale"] or "").lower(), 1)


class Evidence:
    """The numbers in tool results, by which one is recognised on its way to an outside server."""

    def __init__(self) -> None:
        self._values: list[float] = []

    def add(self, result: str, arguments: Any = None) -> None:
        """A number that the model itself put in the arguments is not the data's."""
        try:
            content = json.loads(result)
        except ValueError:
            content = result
        found = set(numbers_in(content)).difference(numbers_in(arguments))
        self._values = sorted([*self._values, *filter(math.isfinite, found)])

    def supports(self, figure: Figure) -> bool:
        """Whether one of them rounds to the figure, as it stands or with its percent sign or scale."""
        return any(self._holds(figure.value * scale, figure.slack * scale) for scale in (1, figure.scale))

    def _holds(self, value: float, slack: float) -> bool:
        slack += abs(value) * 1e-12
        index = bisect_left(self._values, value - slack)
        return math.isfinite(slack) and index < len(self._values) and self._values[index] <= value + slack


def unmarked_parts(text: str) -> list[range]:
    """Where it has code or a link, whose figures claim nothing."""
    return [range(*part.span()) for part in _NOT_PROSE.finditer(text)]


def figures_in(text: str, start: int = 0, end: int | None = None) -> Iterator[Figure]:
    """Quantities. The digits of a name, such as TP53, miR-21 or 5hmC, and of a list's items are none."""
    for found in _FIGURE.finditer(text, start, len(text) if end is None else end):
        digits = re.sub(r"[,\u202f]", "", found["grouped"]) if found["grouped"] else found["plain"].replace(",", ".")
        power = int((found["power"] or "0").translate(_DIGITS))
        value = float(f"{'-' if found['sign'] else ''}{1 if found['bare'] is not None else digits}e{power}")
        figure = Figure(found, value, float(f"5e{power - len(digits.partition('.')[2]) - 1}"))
        if not _is_name(figure):
            yield figure


def _is_name(figure: Figure) -> bool:
    found, text = figure.found, figure.found.string
    if not found[0].isdecimal():
        return bool(_INTERVAL.match(text, found.start()))
    before, after = text[max(found.start() - _LOOK_AROUND, 0) : found.start()], text[found.end() : found.end() + 2]
    is_item = len(found[0]) <= 2 and after in (". ", ") ") and _LIST_START.search(before)
    return bool(is_item or re.match(r"[A-Za-z\u2032]|_\w", after) or _NAME_BEFORE.search(before))


def numbers_in(value: Any) -> Iterator[float]:
    """Every number in a piece of JSON, with those in its texts."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from numbers_in(item)
    elif isinstance(value, str):
        yield from (figure.value * scale for figure in figures_in(value) for scale in (1, figure.scale))
    elif isinstance(value, int | float) and not isinstance(value, bool):
        yield value
