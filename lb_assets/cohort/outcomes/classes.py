"""Three or more classes, feature by feature: the moderated F test and Kruskal-Wallis."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import special

from lb_assets.cohort.data import Cohort, Matrix
from lb_assets.cohort.outcomes.times import (
    OUTCOME_ALPHA,
    Floats,
    NotAssessed,
    as_units,
    indicators,
    regressors,
    samples_by_person,
    unit_blocks,
)
from lb_assets.cohort.stats.effects import matrix_effects
from lb_assets.cohort.stats.linear import benjamini_hochberg, fit, moderate
from lb_assets.cohort.stats.ranks import ranks
from lb_assets.cohort.units import MIN_GROUP, Units
from lb_assets.study.labels import MAX_CLASSES
from lb_assets.wording import listing

MIN_CLASSES = 3


@dataclass(frozen=True)
class ClassDesign:
    """A unit is one person's samples in one class. If `repeated`, people are compared with themselves."""

    units: Units
    labels: list[str]
    nuisance: Floats
    adjusted_for: list[str]
    repeated: bool
    notes: list[str]

    @property
    def counts(self) -> dict[str, int]:
        return dict(sorted(Counter(self.labels).items()))


def class_design(cohort: Cohort) -> ClassDesign:
    """People who are in several classes make the design repeated if they are at least half of all."""
    design = cohort.design
    if len(design.classes) > MAX_CLASSES:
        raise NotAssessed(f"Column {design.label} has over {MAX_CLASSES} classes.")
    members: dict[tuple[str, str], list[str]] = defaultdict(list)
    for person, samples in samples_by_person(cohort).items():
        for sample, label in zip(samples, cohort.cells(design.label, samples), strict=True):
            if label and label in design.classes:
                members[person, label].append(sample)
    class_counts = Counter(person for person, _ in members)
    in_several = {person for person, count in class_counts.items() if count > 1}
    repeated = bool(in_several) and 2 * len(in_several) >= len(class_counts)
    kept = [(person, label) for person, label in members if (person in in_several) == repeated]
    notes = []
    if dropped := [sample for key in sorted(members.keys() - kept) for sample in members[key]]:
        notes.append(f"{listing(dropped)}: left out, as the patient is in {'one class' if repeated else 'several'}.")
    sizes = Counter(label for _, label in kept)
    if small := [label for label in design.classes if sizes[label] < MIN_GROUP]:
        notes.append(f"{listing(small)}: left out, with under {MIN_GROUP} people.")
    if len(design.classes) - len(small) < MIN_CLASSES:
        raise NotAssessed(f"Under {MIN_CLASSES} classes of column {design.label} have {MIN_GROUP} people each.")

    kept = [(person, label) for person, label in kept if label not in small]
    people, labels = map(list, zip(*kept, strict=True))
    units = as_units(members[key] for key in kept)
    adjusted_for = [name for name in dict.fromkeys([design.batch, *design.covariates]) if name and name != design.label]
    nuisance = regressors(cohort, units, adjusted_for)
    if repeated:
        nuisance = np.column_stack([nuisance, indicators(people, dict.fromkeys(people))])
    classes = ClassDesign(units, labels, nuisance, adjusted_for, repeated, notes)
    full = np.column_stack([nuisance, indicators(labels, classes.counts)])
    if not (separable := np.linalg.matrix_rank(full) - np.linalg.matrix_rank(nuisance)):
        raise NotAssessed(f"The classes cannot be separated from {listing(adjusted_for)}.")
    if separable < len(classes.counts) - 1:
        notes.append(f"Some classes cannot be separated from {listing(adjusted_for)}; only the rest is tested.")
    return classes


def class_contrast(matrix: Matrix, design: ClassDesign) -> pl.DataFrame:
    """One row a feature. `padj` adjusts `p_cautious`, the larger p-value of the F tests of values and of ranks.

    With the values alone, two odd people in a small class are enough for a false discovery.
    """
    blocks = [_block_statistics(values, design) for values in unit_blocks(matrix, design.units)]
    found = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    variance, freedom = moderate(found["within"], found["freedom"])
    f = found["between"] / variance
    p = special.fdtrc(found["class_freedom"], freedom, f)
    cautious = np.maximum(p, found["p_ranks"])
    columns = {
        "n": found["n"],
        **{f"mean_{name}": found[f"mean_{name}"] for name in design.counts},
        "variance_explained": found["explained"],
        "f": f,
        "p": p,
        "padj": benjamini_hochberg(cautious),
        "p_cautious": cautious,
        "p_kruskal": found["p_kruskal"],
        "padj_kruskal": benjamini_hochberg(found["p_kruskal"]),
    }
    return pl.DataFrame({"matrix": matrix.info.name, "feature_id": matrix.features} | columns, nan_to_null=True)


def class_effects(table: pl.DataFrame) -> pl.DataFrame:
    """One row a matrix, as for two groups but at a stricter level."""
    return matrix_effects(table).with_columns(finding=(pl.col("padj") < OUTCOME_ALPHA).fill_null(False))


def _block_statistics(values: Floats, design: ClassDesign) -> dict[str, Floats]:
    membership, present = indicators(design.labels, design.counts), np.isfinite(values)
    sizes = present @ membership
    with np.errstate(invalid="ignore", divide="ignore"):
        means = np.where(present, values, 0) @ membership / sizes
        # A class with too few values of a feature takes no part in its test.
        present &= (sizes >= MIN_GROUP) @ membership.T > 0
        count = present.sum(axis=1)
        values = np.where(present, values - (np.where(present, values, 0).sum(axis=1) / count)[:, None], np.nan)
        ranked = ranks(values) - (count[:, None] + 1) / 2
        between, within, class_freedom, freedom = _mean_squares(values, membership, design.nuisance)
        rank_between, rank_within, _, _ = _mean_squares(ranked, membership, design.nuisance)
        testable = (np.nansum(ranked**2, axis=1) > 0) & (class_freedom > 0) & (freedom > 0)
        p_kruskal = np.nan if design.repeated else _kruskal_wallis(ranked, membership)
        tests = {
            "between": between,
            "within": within,
            "explained": between * class_freedom / (between * class_freedom + within * freedom),
            "p_ranks": special.fdtrc(class_freedom, freedom, rank_between / rank_within),
            "p_kruskal": p_kruskal,
        }
    return (
        {name: np.where(testable, column, np.nan) for name, column in tests.items()}
        | {"n": count, "class_freedom": class_freedom, "freedom": freedom}
        | {f"mean_{name}": column for name, column in zip(design.counts, means.T, strict=True)}
    )


def _mean_squares(values: Floats, membership: Floats, nuisance: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Between and within classes after the nuisance terms, and the degrees of freedom of each."""
    no_coefficient = np.zeros(len(nuisance))
    reduced = fit(values, np.column_stack([no_coefficient, nuisance]))
    full = fit(values, np.column_stack([no_coefficient, nuisance, membership]))
    class_freedom = reduced.freedom - full.freedom
    # What is left of a feature that the nuisance terms explain in full is rounding error.
    has_residue = reduced.residual_squares > 1e-12 * np.nansum(values**2, axis=1)
    gain = np.where(has_residue, np.maximum(reduced.residual_squares - full.residual_squares, 0), np.nan)
    return gain / class_freedom, full.residual_squares / full.freedom, class_freedom, full.freedom


def _kruskal_wallis(centred_ranks: Floats, membership: Floats) -> Floats:
    """H as the ranks' share of variance between classes, which corrects for ties."""
    sizes, filled = np.isfinite(centred_ranks) @ membership, np.nan_to_num(centred_ranks)
    between = np.nansum((filled @ membership) ** 2 / sizes, axis=1)
    statistic = (sizes.sum(axis=1) - 1) * between / (filled**2).sum(axis=1)
    return special.chdtrc((sizes > 0).sum(axis=1) - 1, statistic)
