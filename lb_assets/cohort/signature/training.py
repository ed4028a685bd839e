"""Cross-validate the whole choice of a signature on the full model's folds, and then make it from everyone."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from lb_assets.cohort.data import Cohort
from lb_assets.cohort.prediction.labels import Labels
from lb_assets.cohort.prediction.metrics import SPECIFICITIES
from lb_assets.cohort.prediction.panels import Panel
from lb_assets.cohort.prediction.scores import CROSS_VALIDATION, Scored, auc_row
from lb_assets.cohort.signature.candidates import Measured, read_cells, read_measured
from lb_assets.cohort.signature.formula import SIGNATURE, Formula, Term
from lb_assets.cohort.signature.frozen import Signature, Usual, learn_usual
from lb_assets.cohort.signature.selection import ALL, BEST, LEAST_SIZE, MOST_SIZE, SMALLEST, Sizes, choose, path_nest
from lb_assets.cohort.stats.linear import correlate
from lb_assets.study.design import MAX_SIGNATURE_SIZE
from lb_assets.wording import counted, listing

LEAST_LIKENESS = 0.6  # a stand-in's correlation with its marker
_STAND_INS = 3


@dataclass(frozen=True)
class Trained:
    """`sizes` has a row for each number of markers, and `selection` one for each feature that some fold chose."""

    signature: Signature
    scored: Scored
    sizes: list[dict[str, Any]]
    selection: list[dict[str, Any]]
    notes: list[str]


def train_signature(cohort: Cohort, panel: Panel) -> Trained | str:
    """The signature with its held-out scores, or why there is none."""
    labels, folds, everyone = panel.labels, panel.folds, np.arange(len(panel.draws))
    matrices = [read_measured(source, cohort.matrices[source.name], panel.draws) for source in panel.sources]
    sizes = _sizes(cohort, matrices, labels)
    nest = path_nest(matrices, labels, panel.batches, sizes, folds)
    by_size, thresholds = np.empty((len(folds), sizes.most)), np.empty((len(folds), len(SPECIFICITIES)))
    picked, chosen, count = np.empty(len(folds), int), Counter[tuple[str, str]](), int(folds.max()) + 1
    for fold in range(count):
        test, choice = folds == fold, choose(nest, labels, sizes.rule, fold)
        by_size[test], thresholds[test], picked[test] = (
            choice.path.scores(everyone[test]),
            choice.thresholds,
            choice.size,
        )
        terms = (own.term(index, 0) for own, index in choice.path.markers(choice.size))
        chosen.update((term.matrix, term.feature) for term in terms)
    final = choose(nest, labels, sizes.rule)
    if (formula := final.path.formula(final.size)) is None:
        return _why_not(matrices)
    prior = float(np.log(labels.cases / labels.controls))
    scored = Scored(SIGNATURE, CROSS_VALIDATION, panel.draws, labels, by_size[everyone, picked - 1], thresholds, prior)
    signature = Signature(
        formula=formula,
        thresholds=final.thresholds,
        rule=sizes.rule,
        most=sizes.most,
        beats_chance=auc_row(scored.unit_scores, labels.units)["auc_low"] > 0.5,
        shares_of_folds=[chosen[term.matrix, term.feature] / count for term in formula.terms],
        stand_ins=[_stand_ins(term, formula, matrices, labels) for term in formula.terms],
        usual=_usual(cohort, panel, formula),
    )
    size_rows = [
        {"markers": size} | auc_row(labels.by_unit(by_size[:, size - 1]), labels.units)
        for size in range(1, sizes.most + 1)
        if len(final.path.markers(size)) == size
    ]
    selection = [
        {"matrix": matrix, "feature_id": feature, "share_of_folds": times / count}
        for (matrix, feature), times in chosen.most_common()
    ]
    return Trained(signature, scored, size_rows, selection, list(_notes(formula, matrices, sizes)))


def _sizes(cohort: Cohort, matrices: list[Measured], labels: Labels) -> Sizes:
    design, features = cohort.design, sum(len(matrix.features) for matrix in matrices)
    is_listed = bool(design.only_features) and features <= MAX_SIGNATURE_SIZE
    if design.signature_size:
        return Sizes(min(design.signature_size, features), BEST, is_listed)
    if is_listed:
        return Sizes(features, ALL, is_listed)
    supported = max(min(labels.cases, labels.controls) // 2, LEAST_SIZE)
    return Sizes(min(MOST_SIZE, supported, features), SMALLEST)


def _notes(formula: Formula, matrices: list[Measured], sizes: Sizes) -> Iterator[str]:
    used = {(term.matrix, term.feature) for term in formula.terms}
    is_marker = [np.array([(own.matrix, feature) in used for feature in own.features]) for own in matrices]
    pairs = list(zip(matrices, is_marker, strict=True))
    if sizes.rule == ALL and (left := [own.titles[at] for own, kept in pairs for at in np.flatnonzero(~kept)]):
        yield f"It leaves out {listing(left)}, for too little variation or for want of a second count."
    if lacking := int(np.isnan(np.hstack([own.values[:, kept] for own, kept in pairs])).any(axis=1).sum()):
        yield (
            f"A marker has no value in {counted(lacking, 'training sample')}. Cross-validation gave it the mean there; "
            "a new sample without one gets no score."
        )


def _why_not(matrices: list[Measured]) -> str:
    if any(matrix.form == "count" for matrix in matrices):
        return "A signature of counts needs at least two well-counted features, whose ratio cancels a library's depth."
    return "No feature varies and has a value in nine samples of ten."


def _stand_ins(term: Term, formula: Formula, matrices: list[Measured], labels: Labels) -> dict[str, float]:
    """The other features of its matrix that follow the marker most closely, by title, each with its correlation."""
    own = next(matrix for matrix in matrices if matrix.matrix == term.matrix)
    marker = own.rough[:, own.features.index(term.feature)]
    rows = np.isfinite(marker)
    likeness = correlate(own.rough[rows], marker[rows], labels.weights[rows])
    taken = {other.feature for other in formula.terms if other.matrix == term.matrix}
    best = [column for column in np.argsort(-likeness)[: _STAND_INS + len(taken)] if own.features[column] not in taken]
    return {own.titles[c]: round(float(likeness[c]), 2) for c in best[:_STAND_INS] if likeness[c] >= LEAST_LIKENESS}


def _usual(cohort: Cohort, panel: Panel, formula: Formula) -> dict[str, Usual]:
    usual = {}
    for name in dict.fromkeys(term.matrix for term in formula.terms):
        terms = [term for term in formula.terms if term.matrix == name]
        cells = read_cells(cohort.matrices[name], [term.feature for term in terms], panel.draws)
        usual[name] = learn_usual(cells.values.T, terms[0].form, panel.labels)
    return usual
