"""Work out the design from the sheet's columns: by what was stated, then by names and values."""

import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from lb_assets.errors import InputError
from lb_assets.formats.tables.table import NUMBER
from lb_assets.study.design import Design, DesignRequest
from lb_assets.study.endpoints import SURVIVAL_ROLES, survival_pairs, survival_words
from lb_assets.study.labels import Rows, choose_label
from lb_assets.study.names import design_words, find_name, find_names, is_word, squash, words
from lb_assets.wording import listing

SOURCE_COLUMN = "source_file"
_ROLES = ("patient", "time", "batch", "site", "age", "sex", *SURVIVAL_ROLES)
_MOST_SETS = 6  # in a column that marks a validation set
_TRUE = {"1", "true", "yes", "y"}
_MAX_SUBGROUPS = 15
_A_COLUMN = "column of the sheet"

_Columns = dict[str, list[str]]  # the cells of each column, or the columns that could have each role


def infer_design(columns: Sequence[str], rows: Rows, request: DesignRequest) -> Design:
    """The design of the samples with these cells. `rows` hold no missing values."""
    values = {column: [row[column] for row in rows if column in row] for column in columns}
    covariates = find_names(request.covariates, columns, "--covariates", _A_COLUMN)
    stated = {
        role: find_name(name, columns, f"--{role}", _A_COLUMN) for role in _ROLES if (name := getattr(request, role))
    }
    label = find_name(request.label, columns, "--label", _A_COLUMN) if request.label else None
    free = [column for column in columns if values[column] and column not in (*stated.values(), label)]
    found = {role: [column for column in free if is_named_for(column, role)] for role in _ROLES}
    found["batch"] = _batch_columns(found["batch"], {column: values[column] for column in free}, len(rows))
    found, reasons = _pair_survival(found, stated, values, free)
    patient = stated.get("patient") or next(iter(found["patient"]), None)
    found["time"].sort(key=lambda column: _time_rank(column, patient, rows))
    roles = {role: stated.get(role) or next(iter(found[role]), None) for role in _ROLES}
    if len(found["batch"]) > 1 and "batch" not in stated:
        reasons.append(f"{listing(found['batch'])} all name batches. The first is used, and --batch chooses another.")
    roles["split"], validation, questions = _choose_split(values, request)
    if not roles["batch"] and SOURCE_COLUMN in free and roles["split"] != SOURCE_COLUMN:
        roles["batch"] = SOURCE_COLUMN

    taken = {*roles.values(), *covariates, SOURCE_COLUMN}
    untaken = [column for column in columns if column not in taken or column == label]
    design = choose_label(untaken, rows, request, _worth_offering(untaken, roles, rows, request))
    reasons += design.reasons
    patients = values[roles["patient"]] if roles["patient"] else []
    if "patient" not in stated and len(set(patients)) == len(patients):
        others = [column for column in columns if column not in taken and column != design.label]
        if unnamed := _unnamed_patient(design.changed(**roles), others, rows):
            roles["patient"], repeats = unnamed
            reasons.append(
                f"{roles['patient']} was taken as the patient: {repeats} of its values repeat, as one person's would. "
                "--patient names another column."
            )
    roles["draw"] = next((c for c in free if is_named_for(c, "draw") and c not in roles.values()), None)
    if named := [f"{role}: {column}" for role, column in roles.items() if column]:
        reasons.append(f"Other columns, by role: {'; '.join(named)}.")
    subgroups = [
        column
        for column in columns
        if design_words("subgroup").search(words(column))
        and (3 if column == design.label else 2) <= len(set(values[column])) <= _MAX_SUBGROUPS
    ]
    return design.changed(
        **roles,
        covariates=covariates,
        competing=_competing_cells(request.competing, roles["event"], values),
        duration_unit=request.duration_unit,
        time_unit=request.time_unit,
        validation=validation,
        subgroups=subgroups,
        reasons=reasons,
        questions=questions + design.questions,
    )


def _worth_offering(columns: list[str], roles: dict[str, str | None], rows: Rows, request: DesignRequest) -> list[str]:
    """As labels. A study that monitors tumour DNA needs none, and in other serial draws a group is the patient's."""
    if not varies_within_patients(roles["time"] or "", roles["patient"], rows):
        return columns
    if request.burden or any(is_named_for(column, "burden") for column in columns):
        return []
    return [column for column in columns if not varies_within_patients(column, roles["patient"], rows)]


def is_named_for(name: str, kind: str) -> bool:
    """Whether a whole name, of a column or a class, is in one list of `design.toml` or `endpoints.toml`."""
    return bool((survival_words if kind in SURVIVAL_ROLES else design_words)(kind).fullmatch(words(name)))


def has_role(column: str, role: str, request: DesignRequest) -> bool:
    """Whether the column was stated for the role, or is named for it."""
    return squash(getattr(request, role, None) or "") == squash(column) or is_named_for(column, role)


def varies_within_patients(column: str, patient: str | None, rows: Rows) -> bool:
    """Whether some patient has several values, as with the times of draws and unlike those of survival."""
    pairs = {(row[patient], row[column]) for row in rows if patient in row and column in row} if patient else set()
    return len(pairs) > len(dict(pairs))


def placeholder_patients(design: Design, rows: Rows) -> set[str]:
    """IDs such as `NL` that stand for many people: far commoner than the others, and of both sexes or unnumbered."""
    sizes = Counter(row[design.patient or ""] for row in rows if design.patient in row)
    sexes = defaultdict(set)
    for row in (row for row in rows if design.patient in row and design.sex in row):
        sexes[row[design.patient or ""]].add(row[design.sex or ""])
    usual = statistics.median(sizes.values()) if sizes else 0
    if len(sizes) == 1:  # a mark such as `redacted`, unless the sheet may be one patient's
        return {name for name in sizes if len(sexes[name]) > 1 or (sizes[name] >= 20 and not re.search(r"\d", name))}
    return {
        name
        for name, size in sizes.items()
        if size >= max(20, 10 * usual) and (len(sexes[name]) > 1 or not re.search(r"\d", name))
    }


def split_names(names: Sequence[str]) -> tuple[list[str], list[str]]:
    """Those that name a training set, and those that name a validation set."""
    held_out = [name for name in names if design_words("validation").search(re.sub(r"\d", " ", words(name)))]
    return [name for name in names if design_words("training").search(words(name)) and name not in held_out], held_out


def _time_rank(column: str, patient: str | None, rows: Rows) -> tuple[bool, int]:
    """First come times that tell a patient's draws apart. Of those, numbers, then known visits, then dates."""
    cells = [row[column] for row in rows if column in row]
    if not varies_within_patients(column, patient, rows):
        return True, 0
    is_whole, is_dated = len(cells) >= 0.9 * len(rows), "date" in words(column).split()
    kinds = [
        is_whole and not is_dated and all(map(NUMBER.fullmatch, cells)),
        all(is_word("time_point", cell) for cell in set(cells)),
        is_dated and 2 * len(cells) > len(rows),
    ]
    return False, [*kinds, True].index(True)


def _batch_columns(named: list[str], values: _Columns, samples: int) -> list[str]:
    """Those that are named as batches or whose cells are, and that group the samples. The word "batch" comes first."""
    by_cells = [
        column
        for column, cells in values.items()
        if column not in named and all(re.match(r"(batch|plate) ?\w", words(cell)) for cell in set(cells))
    ]
    grouping = [column for column in named + by_cells if 1 < len(set(values[column])) <= max(samples / 2, 2)]
    return sorted(grouping, key=lambda column: ("batch" not in words(column), "panel" in words(column)))


def _pair_survival(
    found: _Columns, stated: dict[str, str], values: _Columns, free: list[str]
) -> tuple[_Columns, list[str]]:
    """The candidates for each role, with a duration only beside the event of the same endpoint; and the reasons."""
    given = {role: stated[role] for role in SURVIVAL_ROLES if role in stated}
    times = [column for column in found["time"] if words(column) == "time"]
    usable = {column: values[column] for column in (*free, *given.values())}
    pairs = survival_pairs(usable, given, times, is_bare=not (found["patient"] or stated))
    found = found | {role: [] for role in SURVIVAL_ROLES}
    if pairs:
        duration, role, column = pairs[0]
        found |= {"duration": [duration], role: [column], "time": [c for c in found["time"] if c != duration]}
    elif given:
        raise InputError("Survival needs both --duration and one of --event and --censored.")
    elif durations := [column for column in free if is_named_for(column, "duration")]:
        unpaired = f"No column is known to say how {listing(durations)} ended."
        return found, [f"{unpaired} For survival, pass --duration, and --event or --censored."]
    several = "The sheet has several survival columns. --duration and --event choose among them."
    return found, [several] if len(pairs) > 1 else []


def _competing_cells(wanted: list[str], event: str | None, values: _Columns) -> list[str]:
    """Every spelling of the stated values in the column of events."""
    if not wanted:
        return []
    if not event:
        raise InputError("--competing is a value of the column of events. Pass --duration and --event.")
    spellings = defaultdict(list)
    for cell in sorted(set(values[event])):
        spellings[re.sub(r"(?<=\d)[.,]0+$", "", cell.casefold())].append(cell)
    named = [re.sub(r"(?<=\d)\.0+$", "", value) for value in wanted]
    found = find_names(named, list(spellings), "--competing", f"value in column {event!r}")
    return [cell for value in found for cell in spellings[value]]


def _choose_split(values: _Columns, request: DesignRequest) -> tuple[str | None, list[str], list[str]]:
    """The column that marks a validation set, its values that do, and questions about columns that only may."""
    if request.validation:
        name, _, first = request.validation[0].partition("=")
        column = find_name(name, list(values), "--validation", _A_COLUMN)
        wanted = [first, *(rule.rpartition("=")[2] for rule in request.validation[1:])]
        return column, find_names(wanted, sorted(set(values[column])), "--validation", f"value in column {name!r}"), []
    questions: list[str] = []
    for column, cells in values.items():
        if len(levels := sorted(set(cells))) > _MOST_SETS:
            continue
        training, held_out = split_names(levels)
        if re.fullmatch(r"(is |in )?(validation|hold ?out)( set)?", words(column)) and len(levels) == 2:
            held_out = [level for level in levels if level.casefold() in _TRUE]
            training = [level for level in levels if level not in held_out]
        if held_out and training and len(held_out) + len(training) == len(levels):
            return column, held_out, questions
        if len(levels) >= 2 and held_out and (training or "valid" in held_out[0].casefold()):
            questions.append(
                f"Column {column!r} may mark a validation set, but all samples were used for training. To hold it "
                f"out, pass --validation {column}={held_out[0]}."
            )
    return None, [], questions


def _unnamed_patient(design: Design, columns: list[str], rows: Rows) -> tuple[str, int] | None:
    """A column of IDs whose repeats look like one person, and how many repeat. Missing it would leak across folds."""
    traits = [column for column in (design.age, design.sex, design.label) if column]
    rows = [row for row in rows if row.keys() - {SOURCE_COLUMN}]  # samples that the sheet lacks say nothing
    sexes = Counter(row.get(design.sex or "") for row in rows)
    has_sexes = sum(5 * count >= len(rows) for sex, count in sexes.items() if sex) > 1  # else one sex is no evidence
    for column in columns:
        groups = defaultdict(list)
        for row in (row for row in rows if column in row):
            groups[row[column]].append(row)
        repeated = [members for members in groups.values() if len(members) > 1]
        covers = sum(map(len, groups.values())) >= 0.9 * len(rows) and len(groups) >= max(len(rows) / 12, 4)
        if not covers or len(repeated) < 3 or "." in "".join(groups):
            continue
        enough = len(repeated) >= (5 if design.age else 10)
        alike = enough and (design.age or len(traits) > 1) and all(_is_constant(t, repeated) for t in traits)
        timed = sum(len({row.get(design.time or "") for row in members}) == len(members) for members in repeated)
        times_differ = timed >= 0.9 * len(repeated)  # a draw may be repeated, or lack its time
        serial = enough and times_differ and (has_sexes or _is_constant(design.label, repeated))
        if _is_constant(design.sex, repeated) and (alike or serial or is_named_for(column, "person_id")):
            return column, len(repeated)
    return None


def _is_constant(column: str | None, groups: list[list[Mapping[str, str]]]) -> bool:
    """But for a slip in one group of twenty."""
    return 20 * sum(len({row.get(column or "") for row in members}) > 1 for members in groups) <= len(groups)
