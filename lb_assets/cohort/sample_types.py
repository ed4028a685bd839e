"""White cells, tissue and QC samples stay out of a comparison of plasma."""

import re
from collections.abc import Mapping, Sequence

from lb_assets.cohort.names import find_name, find_names, words

_TYPE_COLUMN = re.compile(r"(samp(le)?|specimen|tissue|material|source|body|bio)? ?(type|source|name|material|fluid)?")
_CELL_FREE = re.compile(r"\b(plasma|serum|c[ft] ?[dr]na|cell free|urine|csf)\b")
_BLOOD = re.compile(r"^((whole|peripheral) )?blood$")
_NOT_A_SUBJECT = re.compile(
    r"(pooled )?qc ?\d*|blank|ntc|pool|water|buffer|calibrator|cell (line|culture)|(positive|negative|plate) control"
)
_OTHER_MATERIAL = re.compile(r"\b(wbc|buffy|pbmc|leu[ck]ocytes?|white (blood )?cells?|tissue|ffpe|biopsy|germline)\b")


def other_materials(
    columns: Sequence[str], cells: Mapping[str, Mapping[str, str]], stated: Sequence[str]
) -> dict[str, str]:
    """Why each sample is not of the material that is compared. `stated` is COLUMN, or COLUMN=VALUE and more values."""
    name, _, first = stated[0].partition("=") if stated else ("", "", "")
    typed = [find_name(name, columns, "--sample-type", "column of the sheet")] if stated else []
    reasons: dict[str, str] = {}
    for column in typed or [
        c for c in columns if _TYPE_COLUMN.fullmatch(words(c)) or words(c) in ("group", "class", "label")
    ]:
        levels = sorted({row[column] for row in cells.values() if column in row})
        if first:
            kept = find_names([first, *stated[1:]], levels, "--sample-type", f"value in column {column!r}")
        elif len(levels) > 20 or words(column) in ("name", "sample name", "sample"):
            continue
        else:
            kept = _kept_levels(levels)
        for sample, row in cells.items():
            if column in row and row[column] not in kept:
                reasons.setdefault(sample, f"its {column} is {row[column]}; --sample-type chooses what is compared")
    return reasons if first or len(reasons) < len(cells) else {}


def _kept_levels(levels: list[str]) -> list[str]:
    subjects = [level for level in levels if not _NOT_A_SUBJECT.fullmatch(words(level))]
    cell_free = [level for level in subjects if _CELL_FREE.search(words(level))]
    blood = [level for level in subjects if _BLOOD.search(words(level))]
    return cell_free or blood or [level for level in subjects if not _OTHER_MATERIAL.search(words(level))]
