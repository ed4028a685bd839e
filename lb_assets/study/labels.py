"""Which column holds the groups, and which classes are cases. What is unclear is asked about, never guessed."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches

from lb_assets.errors import InputError
from lb_assets.formats.tables.table import TextTable
from lb_assets.study.design import Design, DesignRequest, LabelCandidate
from lb_assets.study.names import MINUS_SIGNS, design_words, find_name, find_names, squash, words
from lb_assets.wording import counted, listing

Rows = Sequence[Mapping[str, str]]

MAX_CLASSES = 20


def is_label_column(name: str, values: Sequence[str]) -> bool:
    """Whether a column may hold the groups: by its name, or by a class such as "healthy"."""
    classes = Counter(filter(None, values))
    if not _could_group(classes):
        return False
    has_controls = _controls(classes, by_word_only=True) and not design_words("not_a_label").search(words(name))
    return bool(_is_named(name) or has_controls)


def control_rows(table: TextTable) -> list[bool]:
    """Which rows are controls, by the first column that names any. Empty if none does."""
    for name in table.columns:
        classes = Counter(filter(None, cells := table.column(name)))
        if _could_group(classes) and (controls := _controls(classes, by_word_only=not _is_plain(name))):
            return [cell in controls for cell in cells]
    return []


def choose_label(columns: Sequence[str], rows: Rows, request: DesignRequest, offered: Sequence[str]) -> Design:
    """A design with only its label, classes and candidates, and the reasons and questions about them.

    If no column looks like a label, the question names those of the `offered` columns that could be one.
    """
    classes = {column: Counter(row[column] for row in rows if column in row) for column in columns}
    if request.label:
        candidates = chosen = [find_name(request.label, columns, "--label", "column of the sheet")]
    else:
        outcome = request.outcome and squash(request.outcome)
        candidates = _candidates({c: own for c, own in classes.items() if squash(c) != outcome}, request)
        chosen = _narrow(candidates, classes, rows, request)
    considered = [
        LabelCandidate(
            column=column,
            coverage=classes[column].total() / max(len(rows), 1),
            counts=dict(classes[column].most_common(50)),
        )
        for column in candidates
    ]
    design = Design(candidates=considered)
    if len(chosen) == 1:
        return _with_label(design, chosen[0], classes[chosen[0]], len(rows), request)
    if candidates:
        return design.without_label(f"Which column holds the groups: {listing(candidates, 10)}? Pass --label.")
    if request.case or request.control:
        raise InputError(f"No column of the sheet holds {listing(request.case + request.control)}. Pass --label.")
    if not request.outcome and (possible := [column for column in offered if _could_group(classes[column])]):
        return design.without_label(
            f"No column looks like a label. To compare groups, pass --label with one of: {listing(possible, 10)}."
        )
    return design


def control_classes(design: Design) -> list[str]:
    """The controls of the comparison; among several classes that are not compared, the one that is named so."""
    named = _controls(Counter(design.classes), by_word_only=True)
    return design.control or (named if len(named) == 1 else [])


def _could_group(classes: Counter[str]) -> bool:
    return 2 <= len(classes) <= MAX_CLASSES and (max(classes.values()) > 1 or len(classes) == 2)


def _is_named(column: str) -> bool:
    return bool(design_words("label").fullmatch(words(column))) and not design_words("not_a_label").search(
        words(column)
    )


def _is_plain(column: str) -> bool:
    """`diagnosis` is plainly a label. `kras_status` may be one."""
    return bool(design_words("plain_label").fullmatch(words(column)))


def _controls(classes: Counter[str], *, by_word_only: bool = False) -> list[str]:
    """ "0", "no", "negative", "non-X" and "X-" are controls only beside one other class."""
    named = [name for name in classes if design_words("control_class").search(words(name)) and "|" not in name]
    if named or by_word_only or len(classes) != 2:
        return named if len(named) < len(classes) else []
    negations = {f"non{squash(name)}" for name in classes}
    minus = {name[:-1] + sign for name in classes if name.endswith("+") for sign in MINUS_SIGNS}
    return [
        name
        for name in classes
        if design_words("negative_class").fullmatch(words(name)) or squash(name) in negations or name in minus
    ]


def _candidates(classes: dict[str, Counter[str]], request: DesignRequest) -> list[str]:
    if stated := [squash(name) for name in request.case + request.control]:
        return [
            column
            for column, found in classes.items()
            if set(stated) <= {squash(part) for name in found for part in name.split(",")}
        ]
    varied = [column for column, found in classes.items() if is_label_column(column, list(found.elements()))]
    return varied or [column for column, found in classes.items() if _is_named(column) and len(found) == 1][:1]


def _narrow(candidates: list[str], classes: dict[str, Counter[str]], rows: Rows, request: DesignRequest) -> list[str]:
    """Columns that agree on who the controls are pose no choice: the one with the fewest classes is taken."""
    if len(exact := [column for column in candidates if squash(column) == "label"]) == 1:
        return exact
    stated = set(map(squash, request.control))
    controls = {
        c: [n for n in classes[c] if squash(n) in stated]
        if stated
        else _controls(classes[c], by_word_only=not _is_plain(c))
        for c in candidates
    }
    # A word such as "healthy" or "non-X" names a contrast, whereas a bare 0 and 1 may be any flag.
    worded = [
        column
        for column in candidates
        if stated
        or _controls(classes[column], by_word_only=True)
        or any(words(n).startswith("non") for n in controls[column])
    ]
    plain = [column for column in candidates if _is_plain(column)]
    kept = [column for column in worded if _is_named(column)] or worded or plain or candidates
    if worded and not set(kept) & set(plain):
        kept += plain

    def agree(first: str, second: str) -> bool:
        pairs = {(row[first], row[second]) for row in rows if first in row and second in row}
        if controls[first] and controls[second] and not request.case:
            return bool(pairs) and all((one in controls[first]) == (other in controls[second]) for one, other in pairs)
        finer = [len({pair[side] for pair in pairs}) == len(pairs) for side in (0, 1)]
        return bool(pairs) and (all(finer) or (any(finer) and bool(controls[first]) != bool(controls[second])))

    if not kept or not all(agree(kept[0], column) for column in kept):
        return kept
    agreeing = [column for column in candidates if column in kept or (controls[column] and agree(kept[0], column))]
    return [min(agreeing, key=lambda c: (not controls[c], -classes[c].total(), len(classes[c]), c not in kept))]


def _with_label(design: Design, column: str, classes: Counter[str], samples: int, request: DesignRequest) -> Design:
    others = [found.column for found in design.candidates if found.column != column]
    if request.label:
        confidence, why = "stated", "it was stated"
    elif _controls(classes, by_word_only=True):
        confidence, why = "high" if _is_named(column) else "medium", "it has a class of controls"
    else:
        confidence, why = "medium", "of its name and classes"
    counts = listing((f"{name} {count:,}" for name, count in classes.most_common()), 12) or "no classes"
    considered = f" Also considered: {listing(others)}." if others else ""
    reasons = [f"The label is {column} ({counts}), because {why}.{considered}", *_class_remarks(classes, samples)]
    design = design.changed(label=column, classes=list(classes), confidence=confidence, reasons=reasons)
    case, control = _sides(column, classes, request)
    if len(control) == 1 and not case:
        case, remark = _pooled_cases(classes, control[0])
        design = design.changed(reasons=[*reasons, *remark])
    if case and control:
        return design.changed(case=case, control=control)
    question = (
        f"Column {column!r} has the classes {listing(sorted(classes), MAX_CLASSES)}. "
        "Which are to be compared? Pass --case, --control or both."
    )
    return design.changed(questions=[question]) if len(classes) > 1 else design


def _pooled_cases(classes: Counter[str], control: str) -> tuple[list[str], list[str]]:
    """Beside one class of controls, the classes that are cases, and the reason. What may be a control is neither."""
    others = [name for name in classes if name != control]
    unclear = [
        name
        for name in others
        if "|" in name
        or design_words("negative_class").fullmatch(words(name))
        or design_words("unclear_class").search(words(name))
        or get_close_matches(words(name), [words(control)], 1, 0.8)
    ]
    case = [name for name in others if name not in unclear]
    left_out = f" Neither cases nor controls: {listing(unclear, MAX_CLASSES)}." if unclear else ""
    reason = f"{control} is the class of controls, and the cases are {listing(case, MAX_CLASSES)}.{left_out}"
    return case, [f"{reason} --case and --control choose others."] if case else []


def _class_remarks(classes: Counter[str], samples: int) -> Iterator[str]:
    """Blank labels, and classes that may be slips."""
    if blank := samples - classes.total():
        yield (
            f"{counted(blank, 'sample')} with no label stayed out of the comparison. "
            "If blank means control, write that in the sheet."
        )
    for rare, size in classes.items():
        commoner = [name for name, count in classes.items() if count > (2 if size <= 2 else 5 * size)]
        if near := get_close_matches(rare, commoner, 1, 0.8 if size <= 2 else 0.95):
            yield f"The class {rare!r} may be a misspelling of {near[0]!r}. It was kept apart."
    if joined := [name for name in classes if "|" in name]:
        yield f"{listing(map(repr, joined))} joins two classes, and was kept as a class of its own."


def _sides(column: str, classes: Counter[str], request: DesignRequest) -> tuple[list[str], list[str]]:
    """The classes of the cases and of the controls, as far as they are clear."""
    what = f"class in column {column!r}"
    case = find_names(request.case, list(classes), "--case", what)
    control = find_names(request.control, list(classes), "--control", what)
    if both := set(case) & set(control):
        raise InputError(f"{listing(both)} cannot be both --case and --control.")
    by_word_only = not (request.label or _is_plain(column))
    recognised = [name for name in _controls(classes, by_word_only=by_word_only) if name not in case]
    control = control or (recognised if len(recognised) == 1 or case else [])
    if not case and not control and len(classes) == 2:
        case = [name for name in classes if design_words("case_class").fullmatch(words(name))]
    rest = [name for name in classes if name not in case + control]
    if bool(case) != bool(control) and (len(rest) == 1 or request.case or request.control):
        return case or rest, control or rest
    return case, control
