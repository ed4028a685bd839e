"""Tell a fragment file from other BED-like text, and work out its columns from its first rows."""

import itertools
import re
import statistics
from collections import Counter
from dataclasses import dataclass

HEAD_BYTES = 1 << 16
# Whole numbers, also as pandas (5.0) and R (1e+05) write them. Longer mantissas have been rounded.
WHOLE_NUMBER = r"[0-9]{1,12}(\.0+)?|[0-9](\.[0-9]{1,2})?e\+0[2-9]"
_IS_WHOLE = re.compile(WHOLE_NUMBER).fullmatch
_STRANDS = {"+", "-", "."}
_SKIPPED_LINE = re.compile(r"\s*(#|track\b|browser\b|[\s,;]*$)")
_MAX_TITLE_LINES = 10
_NAMES_REGIONS = re.compile(
    r"target|bait|probe|peak|exon|panel|capture|amplicon|blacklist|exclu|region|sites|bins|gaps|promoter", re.I
)


@dataclass(frozen=True)
class FragmentLayout:
    """`separator` is None for runs of blanks. `rows` are the first well-formed rows, split."""

    separator: str | None
    skipped_lines: int
    columns: int
    mapq_column: int | None
    strand_column: int | None
    rows: list[list[str]]


def find_layout(head: bytes) -> FragmentLayout | None:
    """The layout of text whose rows start with a contig, a start and an end; otherwise None."""
    lines = head.decode("utf-8-sig", errors="replace").split("\n")
    content = [
        (number, line)
        for number, line in enumerate(lines[:-1] if len(head) >= HEAD_BYTES else lines)
        if not _SKIPPED_LINE.match(line)
    ]
    for index, (_, line) in enumerate(content[:_MAX_TITLE_LINES]):
        for separator in ("\t", ",", ";", None):
            if _is_interval(_split(line, separator)):
                rows = [_split(line, separator) for _, line in content]
                columns = statistics.mode(map(len, rows[index:]))
                intervals = [row for row in rows if _is_interval(row) and len(row) == columns]
                if len(intervals) < 0.6 * len(rows[index:]):
                    return None
                # A line that starts with a contig is no title: if it is malformed, the reader must see it.
                contigs = {row[0] for row in intervals}
                first = next((at for at, row in enumerate(rows[:index]) if row[0] in contigs), index)
                return FragmentLayout(separator, content[first][0], columns, *_optional_columns(intervals), intervals)
    return None


def why_not_fragments(layout: FragmentLayout) -> str | None:
    """Why these intervals cannot be fragments of cell-free DNA, or None if they can."""
    widths = [float(row[2]) - float(row[1]) for row in layout.rows]
    if layout.columns > 3 and layout.strand_column is None:
        return "its columns are not those of a fragment file (five columns, BED6 or BED3)"
    if layout.strand_column == 5 and all(row[3].endswith(("/1", "/2")) for row in layout.rows):
        return "its rows are single reads, named /1 and /2"
    if not 20 <= statistics.median(widths) <= 600:
        return f"its median width is {statistics.median(widths):,.0f} bp"
    if layout.columns != 5 and len(widths) >= 20 and Counter(widths).most_common(1)[0][1] > len(widths) / 2:
        return "most of its intervals have one width, as bins, sites and single reads do"
    return None


def resembles_regions(layout: FragmentLayout, file_name: str) -> bool:
    """Whether plain BED rows of a plausible width are more likely targets or peaks than fragments."""
    if layout.columns == 5 or "frag" in file_name.lower():
        return False
    if _NAMES_REGIONS.search(file_name):
        return True
    intervals = sorted((row[0], float(row[1]), float(row[2])) for row in layout.rows)
    overlap = any(left[0] == right[0] and left[2] > right[1] for left, right in itertools.pairwise(intervals))
    nucleosomal = sum(140 <= end - start <= 200 for _, start, end in intervals) / len(intervals)
    return len(intervals) < 10 or not (nucleosomal >= 0.45 or (overlap and nucleosomal >= 0.25))


def _split(line: str, separator: str | None) -> list[str]:
    return [field.strip().strip('"') for field in line.strip().rstrip(separator).split(separator)]


def _is_interval(row: list[str]) -> bool:
    return len(row) >= 3 and all(map(_IS_WHOLE, row[1:3]))


def _optional_columns(rows: list[list[str]]) -> tuple[int | None, int | None]:
    """Where MAPQ and strand are: after the coordinates, or after a name as in BED6."""
    has_no_scores = len(rows[0]) > 5 and all(row[4] == "." for row in rows)
    for strand in (5, 4) if has_no_scores else (4, 5):
        if strand < len(rows[0]) and sum(row[strand] in _STRANDS for row in rows) >= 0.6 * len(rows):
            return (None if all(row[strand - 1] == "." for row in rows) else strand - 1), strand
    return None, None
