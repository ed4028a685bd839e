"""A report as a list of blocks. All text in them is plain: each format escapes it for itself."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

MAX_ROWS, _OPEN_ROWS = 300, 12


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Paragraph:
    text: str
    style: str = ""


@dataclass(frozen=True)
class Bullets:
    items: list[str]


@dataclass(frozen=True)
class Table:
    """With a `folded` title, the table opens on a click. `numeric` columns align right."""

    columns: list[str]
    rows: list[list[str]]
    numeric: range = range(0)
    folded: str = ""


@dataclass(frozen=True)
class Links:
    """Other files of the result folder, each as its name and its path there."""

    title: str
    files: list[tuple[str, str]]


@dataclass(frozen=True)
class Picture:
    path: Path
    title: str
    caption: str


@dataclass(frozen=True)
class Step:
    """A question, with its answer for each subject that it was asked of."""

    question: str
    verdict: str
    tone: str
    answers: list[str]
    picture: Picture | None = None


@dataclass(frozen=True)
class Chain:
    """A finding, the questions that it raised, and their answers. `parts` are the signs of it, if there are several."""

    label: str
    tone: str
    text: str
    steps: list[Step] = field(default_factory=list)
    parts: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Opening:
    """The first screen. The first of the `conclusions` is the answer, and the first of the `doubts` its gravest."""

    conclusions: list[str]
    doubts: list[str]
    picture: Picture | None
    is_undermined: bool = False  # whether that doubt may well overturn it


Block = Heading | Paragraph | Bullets | Table | Links | Picture | Chain | Opening


def long_table(
    columns: list[str], rows: list[list[str]], first_number: int, title: str, source: str = "samples.tsv"
) -> Iterator[Block]:
    """`source` is the file that has every row."""
    if rows:
        count = f"{len(rows):,}" if len(rows) <= MAX_ROWS else f"{MAX_ROWS} of {len(rows):,}; {source} has all"
        folded = f"{title} ({count})" if len(rows) > _OPEN_ROWS else ""
        yield Table(columns, rows[:MAX_ROWS], range(first_number, len(columns)), folded)
