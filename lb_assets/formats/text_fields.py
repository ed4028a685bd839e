"""Rows of numbers and short words, split at any run of blanks: one pass, however a tool or a user spaced them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numba import types
from numba.typed import Dict

from lb_assets.errors import InputError
from lb_assets.formats.native import helper, kernel
from lb_assets.formats.text_blocks import line_blocks
from lb_assets.parallel import map_ahead

_SKIPPED, _WORD, _NUMBER, _DECIMAL = range(4)
_NEWLINE, _SPACE, _QUOTE, _HASH, _PLUS, _COMMA, _MINUS, _POINT, _ZERO, _E = b'\n "#+,-.0e'
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


@dataclass(frozen=True)
class FieldBlock:
    """A cell that is no number is NaN. A word is stored as its index in `words`."""

    path: Path
    first_line: int
    text: bytes
    offsets: np.ndarray
    columns: dict[str, np.ndarray]
    words: list[str]

    def refuse(self, faulty: np.ndarray, cause: str) -> None:
        """Raise for the first of these rows, if there is one."""
        if faulty.any():
            start = int(self.offsets[faulty.argmax()])
            line = self.first_line + self.text.count(b"\n", 0, start)
            row = self.text[start : self.text.index(b"\n", start)].decode(errors="replace").strip()
            raise InputError(f"{self.path.name}, line {line:,}: {row[:80]!r} {cause}.")


def field_blocks(
    path: Path,
    columns: Mapping[str, int],
    *,
    width: int,
    words: frozenset[str],
    decimals: frozenset[str],
    separator: str | None,
    skipped_lines: int,
) -> Iterator[FieldBlock]:
    """The named `columns` of rows that have `width` cells. Only `decimals` may be written with a decimal comma."""
    roles, slots = np.zeros(width + 1, np.uint8), np.zeros(width + 1, np.int64)
    for slot, (name, column) in enumerate(columns.items()):
        roles[column], slots[column] = _WORD if name in words else _DECIMAL if name in decimals else _NUMBER, slot

    def split(first_line: int, text: bytes) -> FieldBlock:
        text = text.removeprefix(_BYTE_ORDER_MARK)
        text = text if text.endswith(b"\n") else text + b"\n"
        data = np.frombuffer(text, np.uint8)
        most = np.count_nonzero(data == _NEWLINE)
        values, offsets, widths = np.empty((len(columns), most)), np.empty(most, np.int32), np.empty(most, np.int32)
        rows, spans = _split_rows(data, ord(separator or " "), roles, slots, values, offsets, widths)
        found = [text[start:end].decode(errors="replace") for start, end in spans]
        block = FieldBlock(path, first_line, text, offsets, dict(zip(columns, values[:, :rows], strict=True)), found)
        block.refuse(widths[:rows] != width, f"does not have the {width} columns of the first rows")
        return block

    return map_ahead(lambda numbered: split(*numbered), line_blocks(path, skipped=skipped_lines), threads=2, ahead=2)


@kernel
def _split_rows(
    data: np.ndarray,
    separator: int,
    roles: np.ndarray,
    slots: np.ndarray,
    values: np.ndarray,
    offsets: np.ndarray,
    widths: np.ndarray,
) -> tuple[int, list[tuple[int, int]]]:
    """`data` ends with a newline. Returns the number of rows, and where each distinct word first stands."""
    index_of, spans = Dict.empty(types.uint64, types.int64), [(0, 0)]
    last_key, last_index = np.uint64(0), 0
    at = row = 0
    while at < len(data):
        offsets[row], column = at, 0
        while data[np.uint64(at)] != _NEWLINE:
            byte = data[np.uint64(at)]
            if byte <= _SPACE or byte == separator:
                at += 1
                continue
            if byte == _HASH and column == 0:
                while data[at] != _NEWLINE:
                    at += 1
                break
            start, whole, others = at, 0, 0
            if byte == _QUOTE:
                start = at = at + 1
                while data[at] != _QUOTE and data[at] != _NEWLINE:
                    at += 1
                end, others = at, 1
                at += data[at] == _QUOTE
            else:
                while byte > _SPACE and byte != separator:
                    whole = whole * 10 + (int(byte) - _ZERO)
                    others |= not _ZERO <= byte <= _ZERO + 9
                    at += 1
                    byte = data[np.uint64(at)]
                end = at
            if end == start:
                continue
            place = np.uint64(min(column, len(roles) - 1))
            role, slot = roles[place], np.uint64(slots[place])
            if role == _WORD:
                key = _hash(data, start, end)
                if key != last_key:
                    if key not in index_of:
                        index_of[key] = len(spans)
                        spans.append((start, end))
                    last_key, last_index = key, index_of[key]
                values[slot, np.uint64(row)] = last_index
            elif role != _SKIPPED:
                is_plain = not others and end - start < 16
                values[slot, np.uint64(row)] = whole if is_plain else _number(data, start, end, role == _DECIMAL)
            column += 1
        at += 1
        widths[row] = column
        row += column > 0
    return row, spans


@helper
def _hash(data: np.ndarray, start: int, end: int) -> np.uint64:
    """FNV-1a."""
    key = np.uint64(0xCBF29CE484222325)
    for at in range(start, end):
        key = (key ^ np.uint64(data[np.uint64(at)])) * np.uint64(0x100000001B3)
    return key


@helper
def _number(data: np.ndarray, start: int, end: int, takes_comma: bool) -> float:
    """Such as 33.3 and 1e+05. Nothing that is read here can be negative."""
    digits, divisor, count, has_point = 0, 1, 0, False
    for at in range(start, end):
        byte = data[np.uint64(at)]
        if _ZERO <= byte <= _ZERO + 9:
            if count < 17:
                digits, divisor, count = (
                    digits * 10 + (int(byte) - _ZERO),
                    divisor * (1 + 9 * has_point),
                    count + 1,
                )
            elif not has_point:
                return np.nan
        elif not has_point and (byte == _POINT or (takes_comma and byte == _COMMA)):
            has_point = True
        elif count and byte | 32 == _E and at + 4 == end and data[at + 1] in (_PLUS, _MINUS):
            tens, ones = np.int64(data[at + 2]) - _ZERO, np.int64(data[at + 3]) - _ZERO
            if not (0 <= tens <= 9 and 0 <= ones <= 9):
                return np.nan
            scale = 10.0 ** (10 * tens + ones)
            return digits * scale / divisor if data[at + 1] == _PLUS else digits / divisor / scale
        else:
            return np.nan
    return digits / divisor if count else np.nan
