"""Which table in a folder is the sample sheet."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lb_assets.cohort.design import DesignRequest, infer_design
from lb_assets.cohort.sheet import SheetMatch, match_sheet
from lb_assets.errors import InputError
from lb_assets.formats.table import read_text_table
from lb_assets.wording import listing

MAX_SHEET_BYTES = 16 << 20
_SHEET_NAME = re.compile(r"samples|sheet|meta|pheno|clinical|manifest|labels", re.IGNORECASE)


@dataclass
class SheetChoice:
    """`passed_over` says why each other table is not the sheet. `doubts` are for the user to settle."""

    path: Path | None = None
    match: SheetMatch | None = None
    passed_over: dict[Path, str] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)


def choose_sheet(stated: Path | None, tables: list[Path], names: Mapping[str, Sequence[str]]) -> SheetChoice:
    if stated:
        others = dict.fromkeys(tables, "a table other than --sheet")
        return SheetChoice(stated, _match(stated, names) if names else None, others)
    choice, matches = SheetChoice(), {}
    for path in tables:
        try:
            matches[path] = _match(path, names)
        except InputError as error:
            choice.passed_over[path] = f"not a sample sheet: {error}"
            if _SHEET_NAME.search(path.name) and names:
                choice.doubts.append(f"{error} It was not used as the sample sheet.")
    labelled = [path for path, match in matches.items() if _has_groups(match)]
    named = [path for path in matches if _SHEET_NAME.search(path.name)]
    best = labelled or named or list(matches)
    choice.passed_over |= dict.fromkeys(matches, "a table about the samples that was not chosen as the sheet")
    if best and all(matches[path].cells() == matches[best[0]].cells() for path in best):
        choice.path, choice.match = best[0], matches[best[0]]
    elif best:
        choice.doubts.append(f"Which is the sample sheet: {listing(path.name for path in best)}? Pass --sheet.")
    return choice


def _match(path: Path, names: Mapping[str, Sequence[str]]) -> SheetMatch:
    if not path.is_file():
        raise InputError(f"The sheet {path} does not exist.")
    if path.stat().st_size > MAX_SHEET_BYTES:
        raise InputError(f"{path.name} is over the limit of {MAX_SHEET_BYTES >> 20} MB for a sample sheet.")
    table = read_text_table(path)
    if match := match_sheet(table, names):
        return match
    examples = listing(sorted({min(candidates, key=len) for candidates in names.values()}), 4)
    found = listing(list(dict.fromkeys(table.column(table.columns[0])))[:3])[:80]
    raise InputError(f"No column of {path.name} names the samples ({examples}); its first starts with {found}.")


def _has_groups(match: SheetMatch) -> bool:
    design = infer_design(match.columns, list(match.cells()[0].values()), DesignRequest())
    return design.label is not None or any(question.startswith("Which") for question in design.questions)
