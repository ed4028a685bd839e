"""One matrix of proteins, with what is known of its analytes and wells: detection, precision and blood handling."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from scipy import special

from lb_assets.assay.gathering import own_cohort, row_medians
from lb_assets.assay.records import AssayInput
from lb_assets.assays.proteins.contract import FIBRINOGEN, PLATELETS, RED_CELLS
from lb_assets.assays.proteins.mass_spectrometry import NOT_NORMALISED
from lb_assets.assays.proteins.pooling import by_sample
from lb_assets.assays.proteins.run import SOMASCAN, Floats, ProteinRun, Well, analyte_table
from lb_assets.cohort.data import Matrix, MatrixInfo
from lb_assets.cohort.limits import at_limits
from lb_assets.cohort.robust import robust_z
from lb_assets.cohort.scales import for_testing
from lb_assets.cohort.stats.linear import benjamini_hochberg, moments
from lb_assets.cohort.units import MIN_GROUP
from lb_assets.wording import counted, listing

MARKERS = {
    RED_CELLS: {
        "HBA1": "P69905", "HBB": "P68871", "HBD": "P02042", "CA1": "P00915", "CA2": "P00918", "PRDX2": "P32119",
        "BLVRB": "P30043", "CAT": "P04040", "BPGM": "P07738", "ALAD": "P13716", "HMBS": "P08397", "AHSP": "Q9NZD4",
    },
    PLATELETS: {
        "PF4": "P02776", "PPBP": "P02775", "THBS1": "P07996", "TLN1": "Q9Y490", "FLNA": "P21333", "VCL": "P18206",
        "ITGA2B": "P08514", "PLEK": "P08567", "TAGLN2": "P37802", "TPM4": "P67936", "FERMT3": "Q86UX7",
        "GP6": "Q9HCN6", "GP1BA": "P07359", "CD40LG": "P29965",
    },
    FIBRINOGEN: {"FGA": "P02671", "FGB": "P02675", "FGG": "P02679"},
}  # fmt: skip
MIN_MARKERS, MIN_SAMPLES = 3, 8
_LEAST_SPREAD = 0.4  # in log2, so that a uniform cohort does not make a small rise look large


def marker_panels(analytes: pl.DataFrame) -> list[str]:
    """The panel of each analyte, by its gene or accession; empty for none."""
    panel_of = {name: panel for panel, markers in MARKERS.items() for pair in markers.items() for name in pair}
    names = (re.split(r"[\s,;|_]+|-\d+\b", f"{gene} {uniprot}") for gene, uniprot in analytes["gene", "uniprot"].rows())
    return [next((panel_of[name] for name in own if name in panel_of), "") for own in names]


def marker_scores(values: Floats, panels: list[str], *, missing_is_low: bool) -> dict[str, Floats]:
    """The mean of each panel's log2 differences from the cohort's medians, as a robust z-score.

    In mass spectrometry a marker is seen only where it is high, so for this score a missing one counts as low.
    """
    scores = {panel: np.full(values.shape[1], np.nan) for panel in MARKERS}
    seen = np.isfinite(values).sum(axis=0)
    for panel, score in scores.items():
        markers = values[np.array(panels) == panel]
        markers = markers[np.isfinite(markers).any(axis=1)]
        if missing_is_low and len(markers):
            floor = np.minimum(np.nanquantile(values, 0.01), np.nanmin(markers, axis=1, keepdims=True))
            markers = np.where(np.isnan(markers) & (seen >= np.median(seen) / 2), floor, markers)
        assessed = np.isfinite(markers).sum(axis=0) >= MIN_MARKERS
        if assessed.sum() >= MIN_SAMPLES:
            levels = np.nanmean((markers - row_medians(markers)[:, None])[:, assessed], axis=0)
            score[assessed] = robust_z(levels, least_spread=_LEAST_SPREAD)
    return scores


_ALWAYS_ENOUGH = 10


def compared_people(given: AssayInput, samples: list[str], matrices: list[Matrix]) -> list[list[int]]:
    """The columns of the cases and of the controls: one a person, without people who are in both groups."""
    design = given.design
    if not design.compares:
        return [[], []]
    person_of = own_cohort(given, samples, matrices).patients(samples)
    people: dict[str, dict[str, int]] = {}
    for column, sample in enumerate(samples):
        if group := design.group_of(given.cell(sample, design.label)):
            people.setdefault(person_of[column], {}).setdefault(group, column)
    sides = (design.case_name, design.control_name)
    return [[own[side] for own in people.values() if own.keys() == {side}] for side in sides]


def values_needed(groups: list[list[int]]) -> int:
    """As many as half the smaller group has people. It looks at no protein's labels, so it cannot leak them."""
    smaller = min(map(len, groups))
    return min(max(-(-smaller // 2), MIN_GROUP), _ALWAYS_ENOUGH) if smaller >= MIN_GROUP else 1


def detection_table(features: list[str], detected: Floats, logs: Floats, groups: list[list[int]]) -> pl.DataFrame:
    """`detected` is 1, 0 or NaN for not assessed.

    Limits differ by plate, so a difference must also hold with the protein's highest undetected value as the limit.
    """
    highest = np.fmax.reduce(logs, axis=1, where=detected == 0, initial=-np.inf, keepdims=True)
    counts, p = _fisher_tests(detected, groups)
    p = np.where(
        np.isnan(p), p, np.fmax(p, np.nan_to_num(_fisher_tests(detected * ~(logs <= highest), groups)[1], nan=1))
    )
    return pl.DataFrame({"feature_id": features, **counts, "p": p, "padj": benjamini_hochberg(p)}, nan_to_null=True)


def _smaller_tail(seen: int, total: int, marked: int, drawn: int) -> float:
    """Twice that of the hypergeometric distribution at `seen`, and at most 1."""
    hits = np.arange(max(drawn + marked - total, 0), min(marked, drawn) + 1)
    cells = np.array([hits, marked - hits, drawn - hits, total - marked - drawn + hits])
    chances = special.softmax(-special.gammaln(cells + 1).sum(axis=0))
    return min(2 * chances[hits <= seen].sum(), 2 * chances[hits >= seen].sum(), 1.0)


def _fisher_tests(detected: Floats, groups: list[list[int]]) -> tuple[dict[str, Floats], Floats]:
    """The counts, and twice the smaller tail of Fisher's exact test."""
    (hits, people), (other_hits, others) = (
        ((detected[:, own] == 1).sum(axis=1), np.isfinite(detected[:, own]).sum(axis=1)) for own in groups
    )
    margins = np.column_stack([hits, people + others, hits + other_hits, people])
    distinct, inverse = np.unique(margins, axis=0, return_inverse=True)
    p = np.array([_smaller_tail(*row) for row in distinct.tolist()])[inverse]
    p[(np.minimum(people, others) < MIN_GROUP) | (hits + other_hits == people + others) | (hits + other_hits == 0)] = (
        np.nan
    )
    counts = {
        "detected_case": hits,
        "assessed_case": people,
        "detected_control": other_hits,
        "assessed_control": others,
    }
    return counts, p


def control_cvs(run: ProteinRun) -> tuple[Floats, Floats]:
    """Of the QC wells over the limit of detection: across all plates, and within a plate. NaN without replicates."""
    columns = [index for index, well in enumerate(run.wells) if well.role == "qc"]
    values = np.where(run.below[:, columns] == 1, np.nan, run.values[:, columns])
    wells = [run.wells[index] for index in columns]
    # SomaScan names a QC by its lot. Elsewhere, the numbers in a name count the wells of one pool.
    pools = [well.name if run.platform == SOMASCAN else re.sub(r"[\W\d_]", "", well.name) for well in wells]
    plates = [
        (pool, well.plate) if well.plate else index for index, (pool, well) in enumerate(zip(pools, wells, strict=True))
    ]
    return _cv(values, pools), _cv(values, plates)


def plate_effects(values: Floats, plates: list[str], labels: list[str]) -> tuple[Floats, Floats]:
    """The share of each protein's variance within the classes that lies between plates, and its adjusted p-value."""
    named = np.array(plates) != ""
    cells = [(label, plate) for label, plate in zip(labels, plates, strict=True) if plate]
    total, total_freedom = _squares_within(values[:, named], [label for label, _ in cells])
    left, freedom = _squares_within(values[:, named], cells)
    with np.errstate(invalid="ignore", divide="ignore"):
        between = np.where((total_freedom > freedom) & (freedom > 0), np.maximum(total - left, 0), np.nan)
        ratio = between / (total_freedom - freedom) / (left / freedom)
        return between / total, benjamini_hochberg(special.fdtrc(total_freedom - freedom, freedom, ratio))


def _cv(log2_values: Floats, groups: Sequence[Hashable]) -> Floats:
    """The CV of the unlogged values, which are taken to be log-normal."""
    squares, freedom = _squares_within(log2_values, groups)
    return np.sqrt(np.expm1(squares / np.where(freedom > 0, freedom, np.nan) * np.log(2) ** 2))


def _squares_within(values: Floats, groups: Sequence[Hashable]) -> tuple[Floats, Floats]:
    squares, freedom = np.zeros((2, len(values)))
    for group in dict.fromkeys(groups):
        own = moments(values[:, [other == group for other in groups]])
        freedom += np.maximum(own.count - 1, 0)
        squares += np.nan_to_num(own.variance * (own.count - 1))
    return squares, freedom


ROLE_NAMES = {
    "qc": "QC well",
    "calibrator": "calibrator",
    "blank": "blank",
    "bridge": "bridging repeat",
    "unknown": "unknown well",
}


@dataclass(frozen=True)
class ProteinSet:
    """`logs`, `below` and `detected` have the matrix's shape. `analytes` also has those that were left out."""

    matrix: Matrix
    layout: str
    logs: Floats
    below: Floats
    detected: Floats
    analytes: pl.DataFrame
    scores: dict[str, Floats]
    wells: list[Well] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def from_run(run: ProteinRun, name: str, given: AssayInput) -> ProteinSet:
    """Proteins under their limit keep their measured values, where the export has them, and are not filtered."""
    is_protein, notes = (run.analytes["left_out"] == "").to_numpy(), list(run.notes)
    if run.units == NOT_NORMALISED:
        run = replace(run, values=run.values - np.nan_to_num(sample_shifts(run.values[is_protein])))
        notes.append("Its intensities were not normalised, so each run was moved by its median ratio to the others.")
    values = by_sample(run, run.values, run.samples)
    measured = np.isfinite(values[is_protein]).any(axis=0)
    samples, values = np.array(run.samples)[measured].tolist(), values[:, measured]
    needed = 1 if run.is_targeted else values_needed(compared_people(given, samples, []))
    too_few = pl.Series(np.isfinite(values).sum(axis=1) < needed) & (pl.col("left_out") == "")
    reason = "without a value" if needed == 1 else f"quantified in fewer than {needed} samples"
    across, within = control_cvs(run)
    analytes = run.analytes.with_columns(
        left_out=pl.when(too_few).then(pl.lit(reason)).otherwise("left_out"),
        marker_of=pl.Series(marker_panels(run.analytes)),
        cv=pl.Series(across, nan_to_null=True),
        cv_within_plates=pl.Series(within, nan_to_null=True),
    )
    panels = analytes["marker_of"].filter(is_protein).to_list()
    scores = marker_scores(values[is_protein], panels, missing_is_low=not run.is_targeted) if samples else {}
    kept = (analytes["left_out"] == "").to_numpy()
    below = by_sample(run, run.below, samples)[kept]
    info = MatrixInfo(
        name=name,
        title=f"{run.platform} proteins",
        noun="proteins",
        scale="log",
        units=run.units,
        feature_titles=_titles(analytes.filter(kept), with_ids=run.platform == SOMASCAN),
    )
    withheld = None if run.withheld is None else by_sample(run, run.withheld.astype(float), samples)[kept] == 1
    values, sides = at_limits(values[kept], None if withheld is None else -withheld.astype(np.int8))
    matrix = Matrix(info, analytes["feature_id"].filter(kept).to_list(), samples, values, sides=sides)
    detected = 1 - np.round(below) if run.is_targeted else np.isfinite(matrix.values).astype(float)
    note = " ".join([*_account(run, matrix, analytes), *notes])
    return ProteinSet(matrix, run.layout, matrix.values, below, detected, analytes, scores, run.wells, [note])


def from_table(matrix: Matrix, stated_below: Floats | None = None) -> ProteinSet:
    """Detection is compared only where the table says under which limit each measured value was read."""
    names = [name.partition(" (")[0] for name in matrix.features]
    analytes = analyte_table(matrix.features, gene=names)
    unknown = pl.lit(None, pl.Float64)
    analytes = analytes.with_columns(marker_of=pl.Series(marker_panels(analytes)), cv=unknown, cv_within_plates=unknown)
    logs, below = for_testing(matrix).values, np.full(matrix.values.shape, np.nan)
    detected = below if stated_below is None else 1 - stated_below
    if stated_below is not None:
        below = stated_below
    elif matrix.sides is not None:
        below = np.where(np.isnan(matrix.values) & (matrix.sides == 0), np.nan, matrix.sides < 0)
    scores = marker_scores(logs, analytes["marker_of"].to_list(), missing_is_low=False)
    matrix = replace(matrix, info=matrix.info.model_copy(update={"noun": "proteins"}))
    return ProteinSet(matrix, "plain table", logs, below, detected, analytes, scores)


def sample_shifts(logs: Floats) -> Floats:
    """Each sample's median difference from the medians, in the proteins that half the samples have."""
    usual = logs[np.isfinite(logs).mean(axis=1) >= 0.5]
    return row_medians((usual - row_medians(usual)[:, None]).T)


def _titles(analytes: pl.DataFrame, *, with_ids: bool) -> dict[str, str]:
    """A protein can be on several panels, or have several reagents."""
    times = Counter(analytes["name"])
    return {
        feature: f"{name} ({feature})" if with_ids or times[name] > 1 else name
        for feature, name in analytes["feature_id", "name"].rows()
        if name and name != feature
    }


def _account(run: ProteinRun, matrix: Matrix, analytes: pl.DataFrame) -> list[str]:
    sentences = [
        f"{run.source} ({run.layout}): {counted(len(matrix.features), 'protein')} of "
        f"{counted(len(matrix.samples), 'sample')}, tested as {run.units}."
    ]
    others = {role: [well.name for well in run.wells if well.role == role] for role in ROLE_NAMES}
    named = [
        f"{counted(len(own), ROLE_NAMES[role])} ({listing(dict.fromkeys(own), 3)})"
        for role, own in others.items()
        if own
    ]
    reasons = Counter(filter(None, analytes["left_out"]))
    if named:
        sentences.append(f"Not study samples: {listing(named)}.")
    left_out = "; ".join(f"{reason} ({count:,})" for reason, count in reasons.most_common())
    return [*sentences, f"Analytes left out: {left_out}."] if reasons else sentences
