"""White cells, tissue and QC samples stay out of a comparison of plasma."""

import re
from collections.abc import Mapping, Sequence

from lb_assets.cohort.names import find_name, find_names, words
from lb_assets.cohort.roles import SOURCE_COLUMN

_TYPE_COLUMN = re.compile(
    r"(samp(le)?|specimen|tissue|material|source|body|bio)? ?(type|source|material|fluid|matrix)?|source name"
)
_LABEL_COLUMNS = ("group", "class", "label")
_TUBE = re.compile(r"\b(edta|streck|heparin|citrate|bct|paxgene|cellsave|sample|study)\b")
_CELL_FREE = re.compile(r"\b(plasma|serum|c[ft] ?[dr]na|cell free|urine|csf)\b")
_BLOOD = re.compile(r"^((whole|peripheral) )?blood$")
_NOT_A_SUBJECT = re.compile(
    r".*\bqc\d*\b.*|blank|ntc|pool|water|buffer|calibrator|cell (line|culture)|(positive|negative|plate) control"
)
_WHITE_CELLS = r"wbc|buffy( coat)?|pbmcs?|leu[ck]ocytes?|white (blood )?cells?|germline|ffpe"
_OTHER_MATERIAL = re.compile(rf"{_WHITE_CELLS}|((tumou?r|normal|adjacent) )*(tissue|biopsy)")


def other_materials(
    columns: Sequence[str], cells: Mapping[str, Mapping[str, str]], stated: Sequence[str]
) -> dict[str, str]:
    """Why each sample is not of the material that is compared. `stated` is COLUMN, or COLUMN=VALUE and more values."""
    name, _, first = stated[0].partition("=") if stated else ("", "", "")
    typed = [find_name(name, columns, "--sample-type", "column of the sheet")] if stated else []
    reasons: dict[str, str] = {}
    for column in typed or columns:
        levels, name = sorted({row[column] for row in cells.values() if column in row}), words(column)
        if first:
            kept = find_names([first, *stated[1:]], levels, "--sample-type", f"value in column {column!r}")
        elif column == SOURCE_COLUMN:
            kept = [file for file in levels if not re.search(rf"\b({_WHITE_CELLS}|tissue)\b", words(file))]
        elif name in _LABEL_COLUMNS and not typed:
            kept = [level for level in levels if not _NOT_A_SUBJECT.fullmatch(words(level))]
        elif typed or (len(levels) <= 20 and name != "sample" and _TYPE_COLUMN.fullmatch(name)):
            kept = _kept_levels(levels)
        else:
            continue
        for sample, row in cells.items():
            if column in row and row[column] not in kept:
                reasons.setdefault(sample, f"its {column} is {row[column]}; --sample-type chooses what is compared")
    return reasons if first or len(reasons) < len(cells) else {}


def _kept_levels(levels: list[str]) -> list[str]:
    subjects = [level for level in levels if not _NOT_A_SUBJECT.fullmatch(words(level))]
    cell_free = [level for level in subjects if _CELL_FREE.search(words(level))]
    blood = [level for level in subjects if _BLOOD.search(words(level))]
    if liquid := cell_free or blood:
        return liquid + [level for level in subjects if _TUBE.fullmatch(words(level))]
    return [level for level in subjects if not _OTHER_MATERIAL.fullmatch(words(level))]
