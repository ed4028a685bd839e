"""Which columns of a table hold measurements."""

import re

from lb_assets.formats.table import MISSING, NUMBER, TextTable

LIMIT_MARK = r"\*\*|\*|<=?|>=?"
UNDETECTED = r"(<\s*|b|below )l?(lo[dq]|d?l)|n\.?d\.?|(not|none) detected|undetected"
_MEASUREMENT = re.compile(rf"({LIMIT_MARK})?\s*({NUMBER.pattern})|{UNDETECTED}", re.IGNORECASE)
_GROUPING = re.compile(r"(?<=\d)[ .\u00a0\u202f](?=\d{3}\b)")
_ROWS_TO_JUDGE = 40
_SPREADSHEET_DATE = re.compile(
    r"\d{1,2}-(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(-\d\d)?|(mar|sep|oct|dec)-\d\d"
    r"|\d{4}-\d\d-\d\d([ T]00:00:00)?|\d{1,2}/\d{1,2}/\d{2,4}",
    re.IGNORECASE,
)
DATE_PATTERN = f"(?i)^({_SPREADSHEET_DATE.pattern})$"


def numeric_columns(table: TextTable) -> list[str]:
    """Those that mostly hold numbers, or nothing, in a spread of the rows."""
    rows = table.rows[:: len(table.rows) // _ROWS_TO_JUDGE + 1]
    numeric = []
    for index, name in enumerate(table.columns):
        cells = [row[index] for row in rows if row[index].casefold() not in MISSING]
        if 2 * sum(bool(_MEASUREMENT.fullmatch(re.sub(_GROUPING, "", cell))) for cell in cells) >= len(cells):
            numeric.append(name)
    return numeric


def looks_like_a_date(name: str) -> bool:
    return bool(_SPREADSHEET_DATE.fullmatch(name))
