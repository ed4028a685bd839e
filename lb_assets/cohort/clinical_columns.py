"""In a table with a row a sample, tell measured features from clinical and technical columns."""

import re
from collections import Counter
from collections.abc import Collection
from itertools import compress

from lb_assets.cohort.labels import control_rows
from lb_assets.cohort.names import words
from lb_assets.formats.table import MISSING, TextTable
from lb_assets.formats.table_columns import numeric_columns

_CLINICAL = re.compile(
    r"\b(age|sex|gender|race|stage|grade|tnm|status|label|group|class|case|target|diagnosis|dx|outcome\d?|response"
    r"|batch|plate|centre|center|hospital|cohort|fold|split|visit|cycle|run|lane|order|date|id|ptid|patient|subject"
    r"|bmi|weight|height|smok\w+|pack|ecog|metasta\w+|volume|purity|ploidy|ichor\w*|tfx|t ?frac"
    r"|scores?|prob|probability|pred|predict\w+|risk|survival|os|pfs|dfs|rfs|time|timepoint|days?|weeks?|months?|years?"
    r"|events?|censor\w*|death|dead|depth|reads|lib ?size|exon|intron|intergenic)\b"
    r"|\b(gleason|lesions?|nodes?|mrn|follow ?up|ttp|efs|estimate|recurrence|relapse|progression|therapy|dose)\b"
    r"|^[pc] ?[tnm]$|\b(tumou?r|cancer)\b(?! (necrosis|antigen))"
    r"|\b(cf|ct)? ?dna (conc\w*|fraction|yield|input)"
)
_MOLECULE = re.compile(r"\b(ligand|factor|receptor|antigen|protein|box|kinase|pk|mhc|hla|growth|ratio|chain|acid)\b")
_CLINICAL_AT_THE_EDGE = {"tf", "y", "site", "type", "n", "no"}  # among features, TF is tissue factor
_ALWAYS_CLINICAL = re.compile(r"tumou?r (fraction|size)|\b(published|predicted)\b")
MIN_FAMILY = 10
MAX_COLUMNS_BY_VALUE = 200


def split_columns(
    table: TextTable, id_column: str, *, features: Collection[str], clinical: Collection[str]
) -> list[str]:
    """The feature columns. `features` and `clinical` are what the user stated."""
    numeric = [name for name in numeric_columns(table) if name != id_column]
    spelled = {name: words(name) for name in numeric}
    families = Counter(text.partition(" ")[0] for text in spelled.values())
    in_families = [name for name in numeric if families[spelled[name].partition(" ")[0]] >= MIN_FAMILY]
    # Where nearly all features are named alike, the odd columns before the last text column describe the sample.
    text_columns = set(table.columns) - set(numeric) if len(in_families) >= 0.9 * len(numeric) else set()
    last_text = max(
        (i for i, name in enumerate(table.columns[: len(table.columns) // 4]) if name in text_columns), default=0
    )
    position = {name: index for index, name in enumerate(table.columns)}
    levels = {name: {row[position[name]].casefold() for row in table.rows[:2000]} - MISSING for name in numeric}
    flags = {name for name in numeric if len(levels[name]) <= 2 and levels[name] <= {"0", "1", "2", "0.0", "1.0"}}

    of_cases = _of_cases_only(table, numeric)

    def is_feature(name: str) -> bool:
        if name in features or name in clinical:
            return name in features
        if not levels[name] or _ALWAYS_CLINICAL.search(spelled[name]):
            return False
        if families[spelled[name].partition(" ")[0]] >= MIN_FAMILY:
            return True
        is_flag = name in flags and len(levels[name]) == 2 and 10 * len(flags) <= len(numeric) + 10
        is_clinical = _CLINICAL.search(spelled[name]) and not _MOLECULE.search(spelled[name])
        return not (position[name] < last_text or is_flag or is_clinical or name in of_cases)

    chosen = [name for name in numeric if is_feature(name)]
    at_the_edge = {*chosen[:3], *chosen[-3:]} - set(features)
    return [name for name in chosen if not (name in at_the_edge and spelled[name] in _CLINICAL_AT_THE_EDGE)]


def _of_cases_only(table: TextTable, numeric: list[str]) -> set[str]:
    """Columns that are blank or 0 in every control and filled in most cases, as a tumour's own properties are.

    In sparse data, where zeros are common, that says nothing.
    """
    controls = control_rows(table) if len(numeric) <= MAX_COLUMNS_BY_VALUE else []
    if sum(controls) < 5:
        return set()
    empty = {
        name: [cell.casefold() in MISSING or not cell.strip("0.") for cell in table.column(name)] for name in numeric
    }
    if 2 * sum(any(cells) for cells in empty.values()) > len(numeric):
        return set()
    return {
        name
        for name, cells in empty.items()
        if all(compress(cells, controls)) and 2 * (sum(cells) - sum(controls)) <= len(cells) - sum(controls)
    }
