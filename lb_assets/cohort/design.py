"""The study design: which sheet column plays which part. An unclear part is asked about, never guessed."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from difflib import get_close_matches

from pydantic import BaseModel

from lb_assets.errors import InputError
from lb_assets.wording import listing

Rows = Sequence[Mapping[str, str]]

MAX_CLASSES = 12
_LABEL_COLUMN = re.compile(
    r"(sample|study|patient|disease|cancer|clinical)?"
    r"(label|group|condition|diagnosis|class|status|state|phenotype|disease|cancer|case|casecontrol|outcome|response)"
)
_CONTROL_CLASS = re.compile(
    r"(healthy|normal)(control|donor|volunteer|individual)?s?|controls?|ctrl|hc|hd|non?(cancer|tumou?r|responder)"
)
_NEGATIVE_CLASS = re.compile(r"0|false|no|neg|negative|benign")
_CASE_CLASS = re.compile(r"cases?|cancer|tumou?r|disease|patients?")
_ROLE_COLUMNS = {
    "patient": re.compile(r"(patient|subject|donor|participant|individual|person)(id|no|number|code|name)?"),
    "batch": re.compile(r"(seq|sequencing|library|lib|prep|extraction)?(batch|plate|flowcell)(id|no|number)?"),
    "site": re.compile(r"(collection|study|clinical)?(site|centre|center|hospital|clinic|institution)(id)?"),
    "age": re.compile(r"age(years|yrs|y|at[a-z]+)?"),
    "sex": re.compile(r"sex|gender"),
}


class DesignRequest(BaseModel):
    """What the user stated."""

    label: str | None = None
    case: list[str] = []
    control: list[str] = []
    patient: str | None = None
    batch: str | None = None
    covariates: list[str] = []


class Design(BaseModel):
    """`questions` say what must be stated before the groups can be compared.

    `classes` are the label's, when that column is clear. `time` is the time of a draw. `duration` is the time to
    `event`, whose cells are true when it happened, or to `censored`, whose cells are true when it did not. `split`
    marks a validation set by its `validation` values. `subgroups` hold stages or subtypes.
    """

    label: str | None = None
    case: list[str] = []
    control: list[str] = []
    patient: str | None = None
    batch: str | None = None
    site: str | None = None
    age: str | None = None
    sex: str | None = None
    covariates: list[str] = []
    classes: list[str] = []
    time: str | None = None
    duration: str | None = None
    event: str | None = None
    censored: str | None = None
    split: str | None = None
    validation: list[str] = []
    subgroups: list[str] = []
    questions: list[str] = []

    @property
    def compares(self) -> bool:
        return bool(self.case and self.control)

    @property
    def case_name(self) -> str:
        return " + ".join(self.case)

    @property
    def control_name(self) -> str:
        return " + ".join(self.control)

    def group_of(self, label: str | None) -> str | None:
        if not self.compares:
            return None
        return self.case_name if label in self.case else self.control_name if label in self.control else None


def squash(text: str) -> str:
    """Letters and digits only, in lower case: how names are compared."""
    return re.sub(r"[\W_]", "", text.casefold())


def find_name(wanted: str, names: Sequence[str], option: str, what: str) -> str:
    """The one of `names` that the user means, whatever its case or punctuation."""
    for same in (str, str.casefold, squash):
        if len(found := [name for name in names if same(name) == same(wanted)]) == 1:
            return found[0]
    near = get_close_matches(wanted, names) or names
    raise InputError(f"{option} {wanted!r} is not a {what}. Did you mean one of: {listing(near, 12)}?")


def infer_design(columns: Sequence[str], rows: Rows, request: DesignRequest) -> Design:
    """`rows` are the analysed samples' cells, without the missing ones."""

    def stated(name: str | None, option: str) -> str | None:
        return find_name(name, columns, option, "column of the sheet") if name else None

    roles = {
        role: next((column for column in columns if pattern.fullmatch(squash(column))), None)
        for role, pattern in _ROLE_COLUMNS.items()
    }
    design = Design.model_validate(roles)
    design.patient = stated(request.patient, "--patient") or design.patient
    design.batch = stated(request.batch, "--batch") or design.batch
    design.covariates = [column for name in request.covariates if (column := stated(name, "--covariates"))]
    classes = {column: Counter(row[column] for row in rows if column in row) for column in columns}
    candidates = [label] if (label := stated(request.label, "--label")) else _label_candidates(classes, rows, request)
    if len(candidates) == 1:
        design.label = candidates[0]
        design.classes = list(classes[candidates[0]])
        _choose_classes(design, list(classes[candidates[0]]), request)
    elif candidates:
        design.questions.append(f"Which column holds the groups: {listing(candidates)}? Pass --label.")
    elif request.case or request.control:
        raise InputError(f"No column of the sheet holds {listing(request.case + request.control)}. Pass --label.")
    elif possible := [column for column in columns if _could_group(classes[column]) and column not in roles.values()]:
        design.questions.append(f"To compare groups, pass --label with one of: {listing(possible)}.")
    return design


def _could_group(classes: Counter[str]) -> bool:
    return 2 <= len(classes) <= MAX_CLASSES and (max(classes.values()) > 1 or len(classes) == 2)


def _label_candidates(classes: dict[str, Counter[str]], rows: Rows, request: DesignRequest) -> list[str]:
    if stated := {squash(name) for name in request.case + request.control}:
        candidates = [column for column, found in classes.items() if stated <= set(map(squash, found))]
    else:
        named = [column for column in classes if _LABEL_COLUMN.fullmatch(squash(column)) and classes[column]]
        if exact := [column for column in named if squash(column) == "label"]:
            return exact
        with_controls = [
            column
            for column, found in classes.items()
            if _could_group(found) and any(_CONTROL_CLASS.fullmatch(squash(name)) for name in found)
        ]
        varied = [column for column in named if _could_group(classes[column])]
        candidates = [column for column in with_controls if column in named] or with_controls or varied or named[:1]
    candidates.sort(key=lambda column: (len(classes[column]), not _LABEL_COLUMN.fullmatch(squash(column))))
    # Columns that only subdivide the simplest one, as a diagnosis does "cancer", pose no choice.
    if candidates and all(_subdivides(other, candidates[0], rows) for other in candidates[1:]):
        return candidates[:1]
    return candidates


def _subdivides(fine: str, coarse: str, rows: Rows) -> bool:
    pairs = {(row[fine], row.get(coarse)) for row in rows if fine in row}
    return len(pairs) == len({value for value, _ in pairs})


def _choose_classes(design: Design, classes: list[str], request: DesignRequest) -> None:
    what = f"class in column {design.label!r}"
    case = [find_name(name, classes, "--case", what) for name in request.case]
    control = [find_name(name, classes, "--control", what) for name in request.control]
    if both := set(case) & set(control):
        raise InputError(f"{listing(both)} cannot be both --case and --control.")

    def others(pattern: str | re.Pattern[str] = ".*") -> list[str]:
        return [name for name in classes if name not in case + control and re.fullmatch(pattern, squash(name))]

    control = control or others(_CONTROL_CLASS) or (others(_NEGATIVE_CLASS) if len(classes) == 2 else [])
    case = case or (others(_CASE_CLASS) if len(classes) == 2 else [])
    if len(others()) == 1 and bool(case) != bool(control):
        case, control = case or others(), control or others()
    if case and control:
        design.case, design.control = case, control
    elif len(classes) > 1:
        design.questions.append(
            f"Column {design.label!r} has the classes {listing(sorted(classes), MAX_CLASSES)}. "
            "Which are to be compared? Pass --case and --control."
        )
