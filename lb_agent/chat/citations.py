"""Values that a model cites by reference, as `{{r3.auc}}`, and the program prints.

A reference is looked up only in what that model was sent, so it cannot reach a value that the gateway withheld.
"""

import json
import math
import re
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from itertools import count
from typing import Any, NamedTuple

from lb_agent.chat.events import Citation, ToolUse, Turn
from lb_agent.chat.numbers import MARK, figures_in, numbers_in, unmarked_parts
from lb_assets.formats.tables.table import NUMBER

KEY = "cite"
NO_VALUE, OUTDATED = "[no such value]", " [outdated]"
CITING_EXPLAINED = (
    'Never type a number from a result: cite it, and the program prints it. A part of a result with "cite": "r2" has '
    "its values cited by their keys, as {{r2.auc}}, {{r2.test.padj}} or {{r2.auc_ci.0}}; {{r2.sensitivity%}} prints "
    "a fraction as a percentage. Do no arithmetic. Any figure that you type is shown as unverified."
)
REFERENCE = re.compile(r"\{\{? *([rl]\d+(?:_\d+)?[.\[][^{}\n]{1,200}?) *(%?) *\}\}?")
_LOOK_BACK = 24
_MAX_LABELS, _LONGEST_LABEL = 4, 40
_NAMING = ("feature", "feature_id", "gene_set", "sample", "sample_id", "patient", "group")  # however long, or numeric


class Value(NamedTuple):
    content: float | str | None
    name: str
    source: str
    origin: str
    is_echo: bool  # the model itself put it into a call


def with_references(text: str, turns: list[Turn]) -> str:
    """Give a result a key to be cited by, and one to each record of its lists. The last of `turns` is under way.

    A local model's results are numbered apart, so that a remote one cannot tell how many there were.
    """
    own = [use for turn in turns if turn.trusted == turns[-1].trusted for use in turn.tools]
    prefix, records = f"{'l' if turns[-1].trusted else 'r'}{len(own)}", count(1)

    def keyed(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: keyed(item) for name, item in value.items()}
        if not isinstance(value, list):
            return value
        return [
            {KEY: f"{prefix}_{next(records)}"} | keyed(item) if isinstance(item, dict) and _has_number(item) else item
            for item in value
        ]

    return json.dumps({KEY: prefix} | keyed(json.loads(text)), ensure_ascii=False)


def citable_values(turns: list[Turn]) -> dict[str, Value]:
    """The values that the model of the last turn has been sent, by reference."""
    given = {_shown(number) for turn in turns for use in turn.tools for number in numbers_in(use.sent_arguments)}
    values: dict[str, Value] = {}
    for number, turn in enumerate(turns, 1):
        for use in turn.tools if turns[-1].trusted or not turn.trusted else ():
            source, origin = (f"{use.result.source}, turn {number}", use.result.origin) if use.result else ("", "")
            for references, name, content in _leaves(_keyed_result(use), [], []):
                is_prose = isinstance(content, str) and not _has_number(content)
                # A count that equals an argument, such as a limit of 10, does so by chance.
                is_echo = any(_shown(one) in given for one in numbers_in(content) if is_prose or one % 1)
                values |= dict.fromkeys(references, Value(content, name, source, origin, is_echo))
    return values


class AnswerWriter:
    """Prints the references of a reply as it streams, and marks every other figure.

    It gives pieces of text, and a `Citation` for each value. `restore` turns handles into names. `origins`
    gives those of the datasets as they are now; a value of any other is marked as outdated.
    """

    def __init__(
        self, values: dict[str, Value], restore: Callable[[str], str], origins: Callable[[], Container[str]]
    ) -> None:
        self.unverified: list[str] = []
        self._values, self._restore, self._origins, self._text, self._done = values, restore, origins, "", 0

    def feed(self, piece: str) -> list[str | Citation]:
        """Text is held back until its words, figures and references are complete."""
        self._text += piece
        cut = max(self._text.rfind(" "), self._text.rfind("\n")) + 1
        line = self._text[:cut].rpartition("\n")[2]
        is_open = any(map(str.isdigit, line[-_LOOK_BACK:])) or line.rfind("{") > line.rfind("}")
        return [] if is_open else self._release(cut)

    def finish(self) -> list[str | Citation]:
        return self._release(len(self._text))

    def _release(self, cut: int) -> list[str | Citation]:
        text, pieces = self._text, []
        for reference in REFERENCE.finditer(text, self._done, cut):
            pieces += [self._marked(reference.start()), self._printed(reference)]
            self._done = reference.end()
        return [piece for piece in (*pieces, self._marked(cut)) if piece]

    def _marked(self, end: int) -> str:
        """The model's own words, up to `end`."""
        text, pieces, exempt = self._text, [], unmarked_parts(self._text)
        for figure in figures_in(text, self._done, end):
            if not any(figure.found.start() in part for part in exempt):
                pieces += [text[self._done : figure.found.end()], MARK]
                self.unverified.append(figure.found[0])
                self._done = figure.found.end()
        pieces.append(text[self._done : end])
        self._done = end
        return self._restore("".join(pieces))

    def _printed(self, reference: re.Match[str]) -> str | Citation:
        value = self._values.get(re.sub(r"\[(\d+)\]", r".\1", reference[1]))
        if not value or not (text := _shown(value.content, as_percent=bool(reference[2]))):
            self.unverified.append(NO_VALUE)
            return NO_VALUE
        if value.is_echo:
            self.unverified.append(text := self._restore(text))
            return text + MARK
        name = f"{value.name} = {_shown(value.content)}" if reference[2] else value.name
        citation = Citation(text=self._restore(text), name=self._restore(name), source=value.source)
        if value.origin and value.origin not in self._origins():
            citation.text += OUTDATED
            citation.source += ", before its files or options changed"
        return citation


def _shown(content: float | str | None, *, as_percent: bool = False) -> str:
    """Four significant digits, but all before the point. It is empty for a percentage of what is no fraction."""
    if isinstance(content, str) and (as_percent or "." in content) and NUMBER.fullmatch(content):
        with suppress(ValueError):
            content = float(content)
    if isinstance(content, str):
        return "" if as_percent else " ".join(content.split())
    if content is None or not math.isfinite(content):
        return "not assessed"
    if as_percent:
        return f"{100 * content:.4g}%" if abs(content) <= 1 else ""
    return f"{content:.0f}" if abs(content) >= 1000 else f"{content:.4g}"


def _keyed_result(use: ToolUse) -> dict[str, Any]:
    """What the model was sent, if `with_references` made it."""
    if use.result and use.result.source:
        with suppress(ValueError):  # it was cut short
            return json.loads(use.sent_result)
    return {}


def _leaves(value: Any, references: list[str], names: list[str]) -> Iterator[tuple[list[str], str, Any]]:
    """Each value, with its reference from every key above it, and its name."""
    if isinstance(value, dict):
        if isinstance(key := value.get(KEY), str):
            references, names = [*references, key], [*names, _label(value)] if names else names
        for name, item in value.items():
            if name != KEY:
                yield from _leaves(item, [f"{one}.{name}" for one in references], [*names, name.replace("_", " ")])
    elif isinstance(value, list):
        for index, item in enumerate(value):
            place = [] if isinstance(item, dict) else [f"{index + 1} of {len(value)}"]
            yield from _leaves(item, [f"{one}.{index}" for one in references], [*names, *place])
    elif not isinstance(value, bool):
        yield references, " \u203a ".join(filter(None, names)), value


def _label(record: dict[str, Any]) -> str:
    """What a record is about: its first few names and short texts, such as a matrix and a feature."""
    texts = [
        one
        for name, cell in record.items()
        for one in (cell if isinstance(cell, list) else [cell])
        if isinstance(one, str) and name != KEY
        if name in _NAMING or (len(one) <= _LONGEST_LABEL and not NUMBER.fullmatch(one))
    ]
    return ", ".join(texts[:_MAX_LABELS])


def _has_number(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_number, value.values() if isinstance(value, dict) else value))
    return bool(NUMBER.fullmatch(value)) if isinstance(value, str) else type(value) in (int, float)
