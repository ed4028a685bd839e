"""What the label is tied to: a confounder, a marker, or a column that restates it."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import special

from lb_assets.cohort.audits.id_families import with_id_families
from lb_assets.cohort.data import Cohort, once_a_cohort
from lb_assets.cohort.stats.effects import MIN_OVERLAP
from lb_assets.cohort.units import DEPTH, ID_FAMILY, Units, Variable, comparison_units, unit_variable
from lb_assets.study.endpoints import is_of_survival
from lb_assets.study.names import has_word, squash, words
from lb_assets.wording import listing, three_digits

TIE_ALPHA = 0.005  # over all columns together
TECHNICAL_ALPHA = 0.002  # over all technical measures together
MIN_STRENGTH = 0.2
SEPARATES = 0.9  # the strength of a number, an AUC of 0.95, from which holding it fixed would be extrapolation
RESTATES = 0.95
ALIKE = 0.8  # the rank correlation at which two columns are one confounder
_EVEN_DEPTH = 2  # fold. Libraries within it may differ only by the features that changed.
_MIN_FILLED = 6
_MOST_GAPS = 3  # the range of row numbers over the number of samples
_LEAST_SHARED = 0.02  # of the information on the label, that must lie within the levels of a column
_TECHNICAL = re.compile(
    r"batch|run(?![cx])|lane|plate(?!let)|flowcell|(?<!compo)site|cent(re|er)|lab(oratory)?$|operator|kit|tube"
    r"|(?<!candi)date|instrument|sequencer|storage|freez|thaw|prep|library|quality|^qc|^rin(score)?$|ha?emoly"
)
_OF_THE_PERSON = re.compile(
    r"smok|alcohol|educat|charlson|comorbid|frail|ecog|karnofsky|income|depriv|parity|waist"
    r"|platelet|^(plt|wbc|bsa|[sd]bp)$"
)
_HANDLING = re.compile(
    r"\b(reads?\d?|\w*mapp\w+|align\w*|dup\w*|coverage|cov|insert|gc|q[23]0|phred|dv ?200|din|input"
    r"|contamin\w+|spike\w*|conversion|lipa?emi\w+|icter\w+"
    r"|delay|wait\w*|hours?|hrs?|min(ute)?s|spin|centrif\w+"
    r"|process\w+|ship\w+|transit|transport|distance|temp(erature)?|humidity|fasting|duration|interval|dilution|vol"
    r"|days?|months?|years?|age|\w*(zeit|dauer)|d[eé]lai)\b"
)
# One word or symbol, as analytes are named: `Osteopontin`, `serum TIMP-1`. What befell a sample takes a phrase.
_ANALYTE = re.compile(r"((serum|plasma|blood|total|log\d*) )*\w+( \d+\w?| \w)*( (serum|plasma|value|npx))?|.*\bsignal")
_PREDICTED = re.compile(
    r"pred(ict|$|av|mean)|prob(a|$)|^risk$|(risk|model)score|logistic|classifier|testresult|gleason"
)
_MARKER = re.compile(
    r"\b((ct|cf|plasma) ?[dr]na|dna yield|ctcs?|[vm]?af|allel\w+|muta(nt|ted|tions?)|variants|copies"
    r"|(bio)?marker|methylat\w+|tumou?r (fraction|burden)|tfx?|ichor\w*|psa|afp|cea|ca ?\d+|cyfra|he4|crp|ldh)\b"
)
_AMOUNT = re.compile(
    r"(?<![a-z])(conc|level|score|([fpnµμum]?(g|mol)|i?u|cells|fragments|ge)(/| ?per ?|[ _.])[mdµμu]?l(?![a-z]))"
)
_CLINICAL = re.compile(r"stage|grade|diagnos|tumou?r|cancer|disease|histolog|histopath|subtype|tnm|metasta|lesion")
_SERIAL = re.compile(r"\b(id|identifier|barcode|accession|mrn|no|number|index|row)$")


class Tie(NamedTuple):
    """`strength` is 0 for no tie, and 1 where the variable tells every label."""

    strength: float
    p: float
    has_two_levels: bool

    @property
    def is_the_label(self) -> bool:
        """In a small cohort no p-value is small, yet a batch that is the label is fatal all the same."""
        return self.strength == 1 and self.has_two_levels


@once_a_cohort
def audit_ties(cohort: Cohort) -> pl.DataFrame | str:
    """Every sheet column, technical measure and family of IDs against the label.

    A `suspect` is tied to it, but is no fault by that alone: a marker, or a confounder whose tie is less clear and
    counts only where the groups differ. An `inseparable` one leaves too few cases and controls alike to compare.
    `reported_with` names a stronger confounder that this one rises and falls with.
    """
    cohort = with_id_families(cohort)
    design, units = cohort.design, comparison_units(cohort)
    if not units.comparable:
        return "it needs two groups to compare"
    columns = dict.fromkeys(column for cells in cohort.sheet.values() for column in cells)
    if any(matrix.depths is not None for matrix in cohort.matrices.values()):
        columns[DEPTH] = None
    outcomes = (design.label, design.outcome, design.patient, design.duration, design.event, design.censored)
    variables = {
        c: unit_variable(cohort, units, c) for c in [*columns, *cohort.technical_measures] if c not in outcomes
    }
    kinds = {
        column: kind for column, variable in variables.items() if (kind := column_kind(cohort, variable, units.is_case))
    }
    tests = {column: test for column in kinds if (test := measure_tie(cohort, variables[column], units.is_case))}
    if not tests:
        return "the sheet has no other column that varies"
    # A measure that only repeats a column of the sheet, as a plate or a run order does, is reported as that column.
    repeats = {_order(variables[column]) for column in tests if column in columns and kinds[column] == "confounder"}
    tests = {
        column: test for column, test in tests.items() if column in columns or _order(variables[column]) not in repeats
    }
    measures = tests.keys() & cohort.technical_measures
    rows = []
    for column, test in tests.items():
        variable, strength, p = variables[column], test.strength, test.p
        alpha = TECHNICAL_ALPHA / len(measures) if column in measures else TIE_ALPHA / (len(tests) - len(measures))
        is_the_label = test.is_the_label and column != design.sex
        tied = (p < alpha and strength >= MIN_STRENGTH) or is_the_label or column == ID_FAMILY
        is_suspected = column in (design.age, design.sex, DEPTH, *measures)
        is_marker = kinds[column] == "marker"
        rows.append(
            {"column": column, "kind": kinds[column], "strength": strength, "p": p}
            | {"flagged": tied and not is_marker, "values": _sides(cohort, units, variable)}
            | {"suspect": tied if is_marker else is_suspected and p < TIE_ALPHA and strength >= MIN_STRENGTH}
            | {"inseparable": is_inseparable(variable, units.is_case)}
        )
    table = pl.DataFrame(rows, schema_overrides={"values": pl.String})
    raised = confounders(table, groups_differ=True).sort("flagged", "p", descending=[True, False], maintain_order=True)
    numeric = [variables[c] for c in raised["column"] if variables[c].levels is None and c != design.age]
    leaders = pl.col("column").replace_strict(alike_leaders(numeric), default=None, return_dtype=pl.String)
    return table.with_columns(reported_with=leaders)


def confounders(ties: pl.DataFrame, *, groups_differ: bool) -> pl.DataFrame:
    """The rows of `audit_ties` that are reported as confounders."""
    return ties.filter(pl.col("flagged") | (pl.col("suspect") & groups_differ), kind="confounder")


def measure_tie(cohort: Cohort, variable: Variable, is_case: NDArray[np.bool_]) -> Tie | None:
    """None if it does not vary, or is a technical measure that differs too little between the groups to matter."""
    name = variable.name
    if name not in (DEPTH, *cohort.technical_measures):
        return _tie(variable, is_case)
    sides = [variable.numbers[own & variable.present] for own in (is_case, ~is_case)]
    if min(map(len, sides)) < 2:
        return None
    if variable.levels is not None:
        return _tie(variable, is_case)
    numbers, (low, high) = variable.numbers[variable.present], sorted(own.mean() for own in sides)
    if name == DEPTH:
        is_negligible = np.ptp(np.quantile(numbers, [0.05, 0.95])) < np.log10(_EVEN_DEPTH)
    else:
        unit = low if cohort.samples[name].dtype.is_integer() else 1
        is_negligible = high - low < cohort.technical_measures[name] * unit
    return None if is_negligible else _numeric(numbers, is_case[variable.present])


def is_inseparable(variable: Variable, is_case: NDArray[np.bool_]) -> bool:
    """Whether too few cases and controls are alike in it for any comparison to hold it fixed."""
    present = variable.present
    if variable.levels is not None:
        codes = np.unique(variable.numbers, return_inverse=True)[1]
        cases, sizes = np.bincount(codes, is_case), np.bincount(codes)
        overlap, most = (cases * (1 - cases / sizes)).sum(), len(is_case) * is_case.var()
        return bool(overlap < max(MIN_OVERLAP - 1e-9, _LEAST_SHARED * most))
    if not 0 < is_case[present].sum() < present.sum():
        return bool(present.any() and not 0 < is_case[~present].sum() < (~present).sum())
    test = _numeric(variable.numbers[present], is_case[present])
    return test is not None and test.strength >= SEPARATES


def is_known_confounder(cohort: Cohort, name: str) -> bool:
    """Whether its role or its name makes a column one, whatever its values."""
    design = cohort.design
    stated = (design.batch, design.site, design.age, design.sex, *design.covariates)
    return name in (*stated, DEPTH, ID_FAMILY, *cohort.technical_measures) or bool(_TECHNICAL.search(squash(name)))


def column_kind(cohort: Cohort, variable: Variable, is_case: NDArray[np.bool_]) -> str | None:
    """What a tie to this column would be. None for one of survival, or one that only numbers the samples."""
    name, present = variable.name, variable.present
    if is_known_confounder(cohort, name):
        return "confounder"
    if is_of_survival(name):
        return None
    if _PREDICTED.search(squash(name)) or _restates(_categorical(present.astype(int), is_case)):
        return "label_leak"
    is_number, is_named_marker = variable.levels is None, bool(_MARKER.search(words(name)))
    if len(set(is_case[present])) == 1 and present.sum() >= _MIN_FILLED:  # only one group was asked, or has any
        return "marker" if is_number and is_named_marker else "label_leak"
    if _OF_THE_PERSON.search(squash(name)):
        return "confounder"
    is_handling, is_clinical = bool(_HANDLING.search(words(name))), bool(_CLINICAL.search(squash(name)))
    if is_named_marker or (is_number and not is_handling and _AMOUNT.search(f"{words(name)} {name.casefold()}")):
        return "marker"
    if _numbers_the_samples(cohort, variable):
        return None
    if not is_number:
        is_leak = is_clinical or (not is_handling and _restates(_tie(variable, is_case)))
        return "label_leak" if is_leak else "confounder"
    # A number restates the label only if it describes a disease that one group has none of, as a tumour's size does.
    if is_clinical and any(len(set(variable.numbers[own & present])) == 1 for own in (is_case, ~is_case)):
        return "label_leak"
    is_record = has_word("clinical", name) or has_word("bookkeeping", name)
    is_analyte = has_word("molecule", name) or (_ANALYTE.fullmatch(words(name)) and not is_record)
    return "marker" if (is_clinical or is_analyte) and not is_handling else "confounder"


def _restates(tie: Tie | None) -> bool:
    return tie is not None and tie.strength >= RESTATES


def _numbers_the_samples(cohort: Cohort, variable: Variable) -> bool:
    """IDs and row numbers are names, though they be given out group by group and have gaps where rows were removed."""
    numbers = variable.numbers[variable.present]
    if variable.levels is not None or len(np.unique(numbers)) < len(numbers) or (numbers % 1 > 0).any():
        return False
    return bool(_SERIAL.search(words(variable.name)) or np.ptp(numbers) < _MOST_GAPS * len(cohort.samples))


def _order(variable: Variable) -> bytes:
    """Equal for variables that rank or group the people alike."""
    _, first, codes = np.unique(variable.numbers, return_index=True, return_inverse=True)
    return (codes if variable.levels is None else first[codes]).tobytes()


def _sides(cohort: Cohort, units: Units, variable: Variable) -> str | None:
    """Who is in each family of IDs, or each group's median of a technical measure."""
    names, sides = (cohort.design.case_name, cohort.design.control_name), (units.is_case, ~units.is_case)
    if variable.name == ID_FAMILY:
        levels, codes = variable.levels or [], variable.numbers.astype(int)
        cases, controls = (np.bincount(codes[own], minlength=len(levels)) for own in sides)
        largest = np.argsort(-cases - controls, kind="stable")
        return listing((f"{levels[at]} ({cases[at]:,} {names[0]}, {controls[at]:,} {names[1]})" for at in largest), 4)
    if variable.name in cohort.technical_measures and variable.levels is None:
        numbers = [variable.numbers[own & variable.present] for own in sides]
        return listing(
            f"a median of {three_digits(np.median(own))} in {len(own):,} {name}"
            for own, name in zip(numbers, names, strict=True)
        )
    return None


def alike_leaders(variables: list[Variable]) -> dict[str, str]:
    """Each variable joins the first earlier one that it is like, as the many read counts of a sequencing run do."""
    leaders: dict[str, str] = {}
    for at, variable in enumerate(variables):
        for earlier in variables[:at]:
            both = pl.DataFrame({"a": variable.numbers, "b": earlier.numbers}).drop_nans()
            if len(both) > 2 and abs(both.select(pl.corr("a", "b", method="spearman")).item()) >= ALIKE:
                leaders[variable.name] = leaders.get(earlier.name, earlier.name)
                break
    return leaders


def _tie(variable: Variable, is_case: NDArray[np.bool_]) -> Tie | None:
    """By its values, or by its being blank."""
    present = variable.present
    tests = [_categorical(present.astype(int), is_case)]
    if min(is_case[present].sum(), (~is_case[present]).sum()) >= 2:
        numbers, labels = variable.numbers[present], is_case[present]
        tests.append(
            _numeric(numbers, labels) if variable.levels is None else _categorical(numbers.astype(int), labels)
        )
    return min(filter(None, tests), key=lambda test: test.p, default=None)


def _categorical(codes: NDArray[np.int64], is_case: NDArray[np.bool_]) -> Tie | None:
    """Cramér's V, with Fisher's exact test for two levels and Pearson's for more."""
    sizes = np.bincount(codes)
    cases, sizes = np.bincount(codes, is_case)[sizes > 0], sizes[sizes > 0]
    total, share = len(codes), is_case.mean()
    if not 2 <= len(sizes) <= max(total / 3, 2):
        return None
    squared = float(((cases - sizes * share) ** 2 / sizes).sum() / (share * (1 - share)) / total)
    strength = round(float(np.sqrt(squared)), 9)
    if len(sizes) > 2:
        return Tie(strength, float(special.chdtrc(len(sizes) - 1, (total - 1) * squared)), False)
    possible = np.arange(max(0, is_case.sum() - sizes[1]), min(sizes[0], is_case.sum()) + 1)
    logs = -sum(
        special.gammaln(n + 1)
        for n in (possible, sizes[0] - possible, is_case.sum() - possible, sizes[1] - is_case.sum() + possible)
    )
    chances = special.softmax(logs)
    return Tie(strength, float(chances[chances <= chances[int(cases[0]) - possible[0]] * (1 + 1e-9)].sum()), True)


def _numeric(numbers: NDArray[np.float64], is_case: NDArray[np.bool_]) -> Tie | None:
    """The rank-biserial correlation, with the Mann-Whitney test."""
    _, level, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    if len(counts) < 2:
        return None
    ranks = (np.cumsum(counts) - (counts - 1) / 2)[level]
    shift = abs(ranks[is_case].mean() - ranks[~is_case].mean())
    error = np.sqrt(ranks.var(ddof=1) * (1 / is_case.sum() + 1 / (~is_case).sum()))
    return Tie(float(2 * shift / len(ranks)), float(2 * special.ndtr(-shift / error)), False)
