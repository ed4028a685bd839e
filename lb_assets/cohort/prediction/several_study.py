"""The model of several classes on a cohort: who is in it, its cross-validation, and its frozen form."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel
from scipy import optimize

from lb_assets.cohort.arrays import Array, Floats, Indices
from lb_assets.cohort.audits import identity
from lb_assets.cohort.censoring import Cells, Distributions, fit_distributions, level_groups
from lb_assets.cohort.data import Cohort
from lb_assets.cohort.prediction.baselines import leak_patterns
from lb_assets.cohort.prediction.ensemble import Inputs
from lb_assets.cohort.prediction.frozen import (
    Fitted,
    Unscorable,
    match_matrices,
    require_comparable,
    shared_draws,
)
from lb_assets.cohort.prediction.inputs import Source
from lb_assets.cohort.prediction.nesting import is_slow
from lb_assets.cohort.prediction.overlap import Training
from lb_assets.cohort.prediction.panels import (
    MIN_CLASS,
    Draw,
    Panel,
    draw_cells,
    has_values,
    join_draws,
    make_panels,
    source_input,
    without_limits,
)
from lb_assets.cohort.prediction.several import SEXES, Classifier, ClassLabels, fit_classifier, fit_multinomial
from lb_assets.cohort.prediction.stored import ClassMeans, opened_body, shift_row, without_ids, write_body
from lb_assets.cohort.units import Units, unit_variable
from lb_assets.study.design import Design
from lb_assets.study.labels import MAX_CLASSES
from lb_assets.wording import listing

_KEY = "classes"
_FEW_PEOPLE = 150
_MOST_SIGNAL_LOST = 0.2


class TooFew(Exception):
    """Why no model of several classes can be trained."""


def follows_detection(design: Design) -> bool:
    """Whether cases of several classes stand against controls, so that a case is first detected and then named."""
    return design.compares and len(design.case) > 1


def classes_to_name(design: Design) -> list[str]:
    """Empty if the sheet does not call for a model of several classes."""
    classes = design.case if follows_detection(design) else design.classes if len(design.classes) > 2 else []
    return sorted(classes) if len(classes) <= MAX_CLASSES else []


@dataclass(frozen=True)
class ClassPanel:
    """`panel` has the draws and their values, and `labels` their classes. `too_small` classes were left out."""

    panel: Panel
    labels: ClassLabels
    too_small: list[str]

    def distributions(self, cells: Cells, rows: Indices) -> Distributions:
        groups = level_groups(self.labels.codes[rows].tolist(), [self.panel.batches[row] for row in rows])
        return fit_distributions(cells.of(rows), groups, for_model=True)

    @property
    def folds(self) -> Indices:
        """Fewer where a fold would be tiny, or a fit slow."""
        cells, is_small = sum(x.size for x in self.panel.inputs.values()), self.labels.sizes.sum() < _FEW_PEOPLE
        return self.labels.folds(5 if is_small or is_slow(len(self.panel.draws), cells) else 10)


def class_panel(cohort: Cohort, samples: list[str]) -> ClassPanel:
    """The people of every class that has enough of them, in the matrices that cover most."""
    design, wanted = cohort.design, classes_to_name(cohort.design)
    least = 2 if follows_detection(design) else 3
    pairs = list(zip(cohort.cells(design.label, samples), cohort.patients(samples), strict=True))
    names = wanted
    while True:
        sizes = Counter(name for name, _ in set(pairs))
        if len(names := [name for name in names if sizes[name] >= MIN_CLASS]) < least:
            raise TooFew(
                f"It needs {least} classes{' of cases' if follows_detection(design) else ''} with {MIN_CLASS} people "
                f"each to train on; there are {listing((f'{sizes[name]} {name}' for name in wanted), MAX_CLASSES)}."
            )
        if not (panel := next(make_panels(cohort.with_design(case=names[:1], control=names[1:]), samples), None)):
            raise TooFew("No labelled training sample has usable features.")
        cells = cohort.cells(design.label, [draw.samples[0] for draw in panel.draws])
        pairs = list(zip(cells, panel.labels.people.tolist(), strict=True))
        if min(map(Counter(name for name, _ in set(pairs)).__getitem__, names)) >= MIN_CLASS:
            labels = class_labels(cohort, names, cells, panel.draws)
            return ClassPanel(panel, labels, [name for name in wanted if name not in names])


def class_labels(cohort: Cohort, names: list[str], cells: list[str | None], draws: list[Draw]) -> ClassLabels:
    codes = np.array([names.index(cell or "") for cell in cells], np.int64)
    return ClassLabels(names, codes, np.array([draw.person for draw in draws], str), _sexes(cohort, draws))


def cross_validate_classes(data: ClassPanel) -> tuple[Floats, Floats | None]:
    """Each draw's log odds from a model that saw none of its person; and those without sex, if any fold used that."""
    panel, labels, folds = data.panel, data.labels, data.folds
    scores, by_markers = np.empty((2, *labels.members.shape))
    for test in (folds == fold for fold in np.unique(folds)):
        train = np.flatnonzero(~test)
        inputs = panel.inputs | {n: data.distributions(own, train).fill(own).T for n, own in panel.censored.items()}
        classifier = fit_classifier({name: values[train] for name, values in inputs.items()}, labels[train])
        held_out = {name: values[test] for name, values in inputs.items()}
        scores[test], by_markers[test] = (classifier.log_odds(held_out, own) for own in (labels.sexes[test], None))
    return scores, None if np.array_equal(scores, by_markers) else by_markers


def rival_scores(cohort: Cohort, data: ClassPanel) -> Iterator[tuple[str, Floats]]:
    """Out-of-fold log odds from each thing that is no measurement: a covariate, the batch, limits, missing values."""
    design, labels, folds = cohort.design, data.labels, data.folds
    draws = Units([draw.samples for draw in data.panel.draws], 0, False, {})
    columns = dict.fromkeys(filter(None, [design.age, design.sex, *design.covariates, design.batch, design.site]))
    variables = [unit_variable(cohort, draws, column) for column in columns if column != design.label]
    rivals = {own.name: own.regressors() for own in variables if len(np.unique(own.numbers)) > 1}
    for name, x in (rivals | {name: x for name, _, x in leak_patterns(cohort, data.panel)}).items():
        scores = np.empty(labels.members.shape)
        for test in (folds == fold for fold in np.unique(folds)):
            scores[test] = fit_multinomial(x[~test], labels[~test], 1).score(x[test]) + labels[~test].log_priors
        yield name, scores


class ClassModel(BaseModel):
    """`people` counts those of each class that it was trained on. `means` are classes by scaled features."""

    label: str
    classes: list[str]
    people: list[int]
    follows_detection: bool
    sources: list[Source]
    classifier: Classifier
    means: dict[str, Array]


def train_class_model(cohort: Cohort, data: ClassPanel) -> ClassModel:
    panel, labels = data.panel, data.labels
    fitted = {name: data.distributions(own, np.arange(len(panel.draws))) for name, own in panel.censored.items()}
    sources = [s.model_copy(update={"distributions": fitted.get(s.name, s.distributions)}) for s in panel.sources]
    inputs = panel.inputs | {name: fitted[name].fill(own).T for name, own in panel.censored.items()}
    panel = without_ids(cohort, replace(panel, sources=sources, inputs=inputs))
    classifier = fit_classifier(panel.inputs, labels)
    scaled = {name: own.scaler.apply(panel.inputs[name]) for name, own in classifier.evidence.items()}
    return ClassModel(
        label=cohort.design.label or "",
        classes=labels.names,
        people=np.rint(labels.sizes).astype(int).tolist(),
        follows_detection=follows_detection(cohort.design),
        sources=panel.sources,
        classifier=classifier,
        means={name: (labels.members / labels.sizes).T @ x for name, x in scaled.items()},
    )


def add_class_model(path: Path, model: ClassModel) -> None:
    """Beside the model of two groups, if the file has one."""
    body: dict[str, Any] = {}
    if path.exists():
        with opened_body(path) as held:
            body = held
    write_body(path, body | {_KEY: model.model_dump(mode="json")})


def read_class_model(path: Path) -> ClassModel | None:
    with opened_body(path) as body:
        if _KEY not in body:
            return None
        model = ClassModel.model_validate(body[_KEY])
        inputs = {source.name: source.rescale(np.ones((1, len(source.features)))) for source in model.sources}
        scores = model.classifier.log_odds(inputs, np.zeros(1, np.int64))
        if not (model.sources and scores.shape == (1, len(model.classes)) and np.isfinite(scores).all()):
            raise ValueError("the model gives no score")
    return model


@dataclass(frozen=True)
class ClassPredictions:
    """`scores` are log odds, draws by classes. `shared` says why a draw is not independent of the training set."""

    draws: list[Draw]
    scores: Floats
    by_markers: Floats | None
    shared: list[str | None]
    shifts: list[dict[str, Any]]
    notes: list[str]


def predict_classes(
    model: ClassModel, cohort: Cohort, samples: list[str], training: Training | None, detected: set[str] | None = None
) -> ClassPredictions:
    """Reads no label. Raises `Unscorable` for values that the model cannot be trusted on.

    A model of cases never saw a control, so only the `detected` samples are expected to lie where its classes did.
    """
    matched, notes = match_matrices(model.sources, cohort)
    if len(matched) < len(model.sources):
        raise Unscorable(" ".join(["It needs every matrix that it was trained on.", *notes]))
    draws = join_draws(cohort, list(matched.values()), samples)
    draws = [draw for draw in draws if all(matrix.info.name in draw.sample_in for matrix in matched.values())]
    inputs = {source.name: source_input(source, matched[source.name], draws) for source in model.sources}
    if not (filled := has_values(inputs)).any():
        raise Unscorable("No sample has values in every matrix that it was trained on.")
    draws, inputs = [draws[row] for row in np.flatnonzero(filled)], {name: x[filled] for name, x in inputs.items()}
    alike = np.array([detected is None or draw.samples[0] in detected for draw in draws])
    for source in model.sources:
        evidence, means, values = model.classifier.evidence[source.name], model.means[source.name], inputs[source.name]
        fitted = Fitted(
            evidence.scaler, ClassMeans(cases=means.max(axis=0), controls=means.min(axis=0)), evidence.score
        )
        require_comparable(fitted, source, matched[source.name], [*compress(draws, alike)], values[alike])
        _require_markers(model, source, values)
    if unscored := sorted(set(samples) - {sample for draw in draws for sample in draw.samples}):
        notes.append(f"{listing(unscored)}: given no class, for lack of values that the model needs.")
    sexes, uses_sex = _sexes(cohort, draws), model.classifier.by_sex is not None
    if uses_sex and (unknown := int((sexes < 0).sum())):
        notes.append(f"The model takes sex into account. For {unknown:,} of {len(draws):,} the sheet gives none.")
    telling = {source.name: without_limits(source, matched[source.name], draws) for source in model.sources}
    shared = shared_draws(cohort, draws, telling, training)
    new = np.flatnonzero([reason is None for reason in shared])
    shifts = list(_shifts(model, {name: x[new] for name, x in inputs.items()}, [draws[row].person for row in new]))
    scores, by_markers = (model.classifier.log_odds(inputs, own) for own in (sexes, None))
    return ClassPredictions(draws, scores, by_markers if uses_sex else None, shared, shifts, notes)


def _require_markers(model: ClassModel, source: Source, values: Floats) -> None:
    """One marker may be all that names a class. Without it, those people would silently get another."""
    columns, signal = model.classifier.evidence[source.name].scaler.columns, model.means[source.name] ** 2
    absent = np.isnan(values[:, columns]).all(axis=0)
    if len(lost := np.flatnonzero(signal[:, absent].sum(axis=1) > _MOST_SIGNAL_LOST * signal.sum(axis=1))):
        lacking = columns[absent][np.argsort(-signal[lost][:, absent].sum(axis=0))]
        raise Unscorable(
            f"The model cannot name a class without {listing((source.features[at] for at in lacking), 4)}: much of "
            f"what marks {listing(model.classes[at] for at in lost)} is there. Add those, or train without them."
        )


def _shifts(model: ClassModel, inputs: Inputs, people: list[str]) -> Iterator[dict[str, Any]]:
    """Against the mix of the training classes that fits best. Controls, which it never saw, would be a shift."""
    for name, evidence in () if model.follows_detection else model.classifier.evidence.items():
        if (x := evidence.scaler.apply(inputs[name])).size:
            means, total = model.means[name], 100 * x.shape[1]  # a heavy row holds the shares' sum at 1
            mix = optimize.nnls(np.vstack([means.T, np.full(len(means), total)]), np.append(x.mean(axis=0), total))[0]
            centre, worth = mix @ means, int(1 / (mix**2 / model.people).sum())
            yield {"matrix": name} | shift_row(x, people, ClassMeans(cases=centre, controls=centre), worth, worth)


def _sexes(cohort: Cohort, draws: list[Draw]) -> Indices:
    """By words only: which of 0 and 1 is female differs between sheets."""
    said = [identity.SEXES.get((cell or "").casefold()) for cell in draw_cells(cohort, cohort.design.sex, draws)]
    return np.array([SEXES.index(sex) if sex else -1 for sex in said], np.int64)
