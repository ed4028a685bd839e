"""A patient's tumour burden: a sentence, and for each assay a chart and a table of the draws."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from operator import itemgetter

from lb_assets.assay.blocks import Paragraph
from lb_assets.assay.pages import Cell, Course, Grid, Level, Line, PagePart, Row
from lb_assets.cohort.monitoring.changes import BASELINE, CLEARED, PROGRESSION, RESPONSE
from lb_assets.cohort.monitoring.table import FRACTION
from lb_assets.cohort.monitoring.wording import STATE_TITLES, amount, describe_change, describe_level
from lb_assets.study.burdens import DETECTED, NOT_DETECTED, UNCERTAIN
from lb_assets.wording import counted, listing

_MAX_STATES = 4
_CALLS = {
    DETECTED: Cell("detected", "high"),
    NOT_DETECTED: Cell("not detected", "low"),
    UNCERTAIN: Cell("uncertain", "warn"),
}
_STATES = {
    BASELINE: Cell("baseline", "soft"),
    **{state: Cell(STATE_TITLES[state], "low") for state in (CLEARED, RESPONSE)},
    PROGRESSION: Cell(STATE_TITLES[PROGRESSION], "high"),
}


def burden_parts(rows: Sequence[Row], when: Mapping[str, str]) -> Iterator[PagePart]:
    """`rows` are the patient's of `tables/monitoring.tsv`, each with its change. `when` names the samples' times."""
    assays = defaultdict(list)
    for row in rows:
        assays[row["measure"].removesuffix(f":{row['target']}")].append(row)
    for own in assays.values():
        title, unit = _title(own[0], with_target=False), own[0]["unit"] or ""
        series = defaultdict(list)
        for row in own:
            series[row["target"] or title].append(Level(*(row[name] for name in Level._fields)))
        yield Course(_title(own[0], with_target=len(series) == 1), series, unit)
        yield _draws(f"{title}: each sample", own, when)


def course_sentence(rows: Sequence[Row], when: Mapping[str, str]) -> Paragraph | None:
    """The first and the latest result of one measure, and the states that it went through.

    `rows` are as for `burden_parts`. Replicates are each named, and results that have no order are only counted.
    """
    if not rows:
        return None
    timed = [row for row in rows if row["time"] is not None]
    if len(rows) > 1 and not timed:
        counts = {cell.text: sum(row["call"] == call for row in rows) for call, cell in _CALLS.items()}
        found = listing(f"{text} in {count:,}" for text, count in counts.items() if count) or "measured in all"
        return Paragraph(f"{rows[0]['title']}: {found} of {len(rows):,} samples that have no order.", "headline")
    draws = defaultdict(list)
    for row in timed or rows:
        draws[row["time"]].append(row)
    ends = [draws[time] for time in dict.fromkeys([*list(draws)[:1], *list(draws)[-1:]])]
    results = [
        listing(map(_result, own), 3) + (f" at {at}" if (at := when.get(own[0]["sample_id"])) else "") for own in ends
    ]
    title = _title(rows[0], with_target=True)
    if len(ends) == 2 and (verb := _movement(*ends)):
        first, last = (result.removeprefix("detected, ") for result in results)
        text = f"{title} {verb} from {first} to {last}."
    else:
        text = f"{title}: {'; latest, '.join(results)}."
    spells = groupby((row for row in timed if row.get("state") in STATE_TITLES), key=itemgetter("state"))
    if states := [f"{STATE_TITLES[state]} at {when[next(own)['sample_id']]}" for state, own in spells]:
        text += f" The {'latest ' if len(states) > _MAX_STATES else ''}draws show {listing(states[-_MAX_STATES:])}."
    elif len(draws) > 1 and any(row.get("change") for row in timed):
        text += " No clearance, molecular response or molecular progression is shown."
    if timed and len(timed) < len(rows):
        text += f" This leaves out {counted(len(rows) - len(timed), 'sample')} without a time."
    return Paragraph(text, "headline")


def _movement(first: list[Row], last: list[Row]) -> str:
    """ "fell" or "rose" if two plainly detected levels have intervals that do not meet."""
    both = [*first, *last]
    if len(both) > 2 or not all(
        r["call"] == DETECTED and r["low"] and r["high"] and not r["needed_later_draw"] for r in both
    ):
        return ""
    return "fell" if last[0]["high"] < first[0]["low"] else "rose" if last[0]["low"] > first[0]["high"] else ""


def _title(row: Row, *, with_target: bool) -> str:
    """With the unit, unless the levels show it."""
    title = row["title"] if with_target else row["title"].removesuffix(f", {row['target']}")
    return title if row["unit"] in (FRACTION, "%", "", None, title) else f"{title} ({row['unit']})"


def _result(row: Row) -> str:
    call, level = _CALLS.get(row["call"], Cell("")).text, describe_level(row)
    later = " by a later draw" if row["needed_later_draw"] else ""
    return ", ".join(filter(None, [call and call + later, level])) or "no level"


def _draws(title: str, rows: list[Row], when: Mapping[str, str]) -> Grid:
    """Columns that no row fills are left out."""
    has_targets = len({row["target"] for row in rows}) > 1
    cells: list[dict[str, Cell]] = []
    for row in rows:
        call, is_negative = _CALLS.get(row["call"], Cell("")), row["call"] == NOT_DETECTED
        limit = (
            Cell(amount(row["limit"], row["unit"]))
            if row["limit"]
            else Cell("not known" if is_negative else "", "soft")
        )
        cells.append(
            {
                "Target": Cell(row["target"] if has_targets else ""),
                "Time": Cell(when.get(row["sample_id"], "")),
                "Sample": Cell(row["sample_id"]),
                "Call": call._replace(text=f"{call.text}*") if row["needed_later_draw"] else call,
                "Level": Cell(describe_level(row)),
                "Limit": limit,
                "Times the draw before": Cell(describe_change(row) if row.get("change") else ""),
                "State": _STATES.get(row.get("state", ""), Cell("")) if len(rows) > 1 else Cell(""),
            }
        )
    columns = [name for name in cells[0] if any(own[name].text for own in cells)]
    texts = [cell.text for own in cells for cell in own.values()]
    draws = [(row["target"], row["time"]) for row in rows if row["time"] is not None]
    notes = {
        "Brackets are 95% intervals.": any(row["low"] is not None and row["call"] != NOT_DETECTED for row in rows),
        "Under: the most that could be hidden.": any(own["Level"].text.startswith("under") for own in cells),
        "Limit: that of detection.": any(row["limit"] for row in rows),
        "Without a limit, a negative draw does not say how much it rules out.": "not known" in texts,
        "* The call needed a draw that is later, or not known to be earlier.": any(
            row["needed_later_draw"] for row in rows
        ),
        "A change is that of a draw's replicates together.": len(set(draws)) < len(draws) and "State" in columns,
    }
    caption = " ".join(note for note, applies in notes.items() if applies)
    lines = [Line([own[name] for name in columns]) for own in cells]
    return Grid(title, columns, lines, source="tables/monitoring.tsv", caption=caption, keeps_ends=not has_targets)
