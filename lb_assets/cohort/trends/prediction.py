"""How well the features predict the outcome in people whom the model has not seen."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy import special

from lb_assets.cohort.arrays import Floats, Indices
from lb_assets.cohort.data import Cohort
from lb_assets.cohort.outcomes.times import NotAssessed, as_units, regressors
from lb_assets.cohort.prediction.ensemble import ACROSS_ASSAYS
from lb_assets.cohort.prediction.frozen import Fitted, Unscorable, require_comparable
from lb_assets.cohort.prediction.inputs import fit_scaler
from lb_assets.cohort.prediction.metrics import Z_95
from lb_assets.cohort.prediction.panels import Draw, Panel, join_draws, make_panels, source_input
from lb_assets.cohort.prediction.scores import CROSS_VALIDATION, VALIDATION
from lb_assets.cohort.prediction.stored import class_means
from lb_assets.cohort.stats.ranks import ranks
from lb_assets.cohort.trends.design import MIN_PEOPLE, in_halves, sample_outcomes
from lb_assets.cohort.trends.regression import outcome_folds, person_weights, predict_outcome
from lb_assets.wording import listing

MIN_TO_TRAIN = 20
SHEET_ALONE = "sheet_alone"
_MANY_PEOPLE, _MANY_CELLS = 300, 600_000
_JACKKNIFE_PARTS = 200


@dataclass(frozen=True)
class Prediction:
    """`draws` has every held-out prediction, and `performance` a row for each model and evaluation, the headline first.

    `traits` are the sheet's columns that the model `SHEET_ALONE` reads in place of the features.
    """

    draws: pl.DataFrame
    performance: pl.DataFrame
    folds: int
    traits: list[str]
    notes: list[str]


def predict_cohort(cohort: Cohort) -> Prediction:
    """Cross-validates on the training samples, and then predicts any validation set. Raises `NotAssessed`."""
    design, outcomes = cohort.design, sample_outcomes(cohort)
    held_out = [*filter(cohort.study.is_validation, outcomes)]
    panels = list(make_panels(in_halves(cohort), sorted(outcomes.keys() - held_out)))
    usable = [panel for panel in panels if len(set(panel.labels.people)) >= MIN_TO_TRAIN]
    if not usable:
        most = max((len(set(panel.labels.people)) for panel in panels), default=0)
        raise NotAssessed(f"A prediction needs {MIN_TO_TRAIN} people to train on; there are {most}.")
    columns = (design.age, design.sex, design.batch, design.site, design.label, *design.covariates)
    traits = [column for column in dict.fromkeys(columns) if column and column != design.outcome]
    first, notes = usable[0], list[str]()
    frames = [*_validate(cohort, first, held_out, traits, notes), *_cross_validate(cohort, first, traits)]
    for panel in usable[1:]:
        frames += _cross_validate(cohort, panel, [])
        notes.append(f"{listing(s.title for s in panel.sources)} covers other people, so it cannot be compared.")
    draws = pl.concat(frames)
    rows = [_performance(own, draws) for own in draws.partition_by("evaluation", "matrix")]
    return Prediction(draws, pl.DataFrame(rows, infer_schema_length=None), _fold_count(first), traits, notes)


def _fold_count(panel: Panel) -> int:
    cells = sum(values.size for values in panel.inputs.values())
    return 5 if len(set(panel.labels.people)) > _MANY_PEOPLE or cells > _MANY_CELLS else 10


def _outcomes(cohort: Cohort, draws: list[Draw]) -> Floats:
    known = sample_outcomes(cohort)
    return np.array([np.mean([known[sample] for sample in draw.samples]) for draw in draws])


def _name(panel: Panel) -> str:
    return ACROSS_ASSAYS if len(panel.sources) > 1 else panel.sources[0].name


def _sheet_input(cohort: Cohort, draws: list[Draw], traits: list[str]) -> Floats:
    return regressors(cohort, as_units(draw.samples for draw in draws), traits)


def _cross_validate(cohort: Cohort, panel: Panel, traits: list[str]) -> Iterator[pl.DataFrame]:
    outcome, person, sheet = (
        _outcomes(cohort, panel.draws),
        panel.labels.person,
        _sheet_input(cohort, panel.draws, traits),
    )
    folds, typical = outcome_folds(outcome, person, _fold_count(panel)), np.empty(len(outcome))
    predicted = {name: np.empty(len(outcome)) for name in (_name(panel), *([SHEET_ALONE] if traits else []))}
    for test in (folds == fold for fold in np.unique(folds)):
        typical[test] = np.median(outcome[~test])
        for name, values in predicted.items():
            inputs = {name: sheet} if name == SHEET_ALONE else panel.inputs_for(np.flatnonzero(~test))
            train, new = ({matrix: x[rows] for matrix, x in inputs.items()} for rows in (~test, test))
            values[test] = predict_outcome(train, outcome[~test], person[~test], new)
    for name, values in predicted.items():
        yield _frame(name, CROSS_VALIDATION, panel.draws, outcome, values, typical, folds)


def _validate(
    cohort: Cohort, panel: Panel, samples: list[str], traits: list[str], notes: list[str]
) -> Iterator[pl.DataFrame]:
    """The draws of people who were not trained on. What is left out is added to `notes`."""
    if not samples:
        return
    matrices, trained = [cohort.matrices[source.name] for source in panel.sources], set(panel.labels.people)
    draws = [draw for draw in join_draws(cohort, matrices, samples) if len(draw.sample_in) == len(matrices)]
    if shared := [sample for draw in draws if draw.person in trained for sample in draw.samples]:
        notes.append(f"{listing(shared)}: not in the validation, because their person was trained on.")
    draws = [draw for draw in draws if draw.person not in trained]
    if len({draw.person for draw in draws}) < MIN_PEOPLE:
        notes.append(f"The validation set was not assessed: it needs {MIN_PEOPLE} people with the outcome.")
        return
    known, person = _outcomes(cohort, panel.draws), panel.labels.person
    new = {s.name: source_input(s, matrix, draws) for s, matrix in zip(panel.sources, matrices, strict=True)}
    try:
        for source, matrix in zip(panel.sources, matrices, strict=True):
            require_comparable(_fitted(panel, source.name, known), source, matrix, draws, new[source.name])
    except Unscorable as fault:
        notes.append(f"The validation set was not assessed. {fault}")
        return
    predicted = {_name(panel): predict_outcome(panel.inputs, known, person, new)}
    if traits:
        ours, theirs = np.split(_sheet_input(cohort, [*panel.draws, *draws], traits), [len(known)])
        predicted[SHEET_ALONE] = predict_outcome({SHEET_ALONE: ours}, known, person, {SHEET_ALONE: theirs})
    for name, values in predicted.items():
        yield _frame(name, VALIDATION, draws, _outcomes(cohort, draws), values, np.full(len(draws), np.median(known)))


def _fitted(panel: Panel, name: str, outcome: Floats) -> Fitted:
    """One matrix's model, with the outcome's halves as its classes. An SD of the outcome counts as one log odds."""
    values, labels = panel.inputs[name], panel.labels
    scaler = fit_scaler(values, labels)

    def score(new: Floats) -> Floats:
        return predict_outcome({name: values}, outcome, labels.person, {name: new}) / outcome.std()

    return Fitted(scaler, class_means(scaler.apply(values), labels), score)


def _frame(
    name: str,
    evaluation: str,
    draws: list[Draw],
    outcome: Floats,
    predicted: Floats,
    typical: Floats,
    folds: Indices | None = None,
) -> pl.DataFrame:
    """`typical` is the median of the training set, which is the best guess without a model."""
    return pl.DataFrame(
        {
            "matrix": name,
            "evaluation": evaluation,
            "person": [draw.person for draw in draws],
            "samples": [",".join(draw.samples) for draw in draws],
            "fold": pl.Series([None] * len(draws) if folds is None else folds + 1, dtype=pl.Int64),
            "outcome": outcome,
            "predicted": predicted,
            "training_median": typical,
        }
    )


def _performance(rows: pl.DataFrame, everything: pl.DataFrame) -> dict[str, Any]:
    """People count alike, however many draws they gave. `gain` is in the correlation, over `SHEET_ALONE`."""
    outcome, predicted, typical = rows.select("outcome", "predicted", "training_median").to_numpy().T
    person = np.unique(rows["person"].to_numpy().astype(str), return_inverse=True)[1]
    weights, (name, evaluation) = person_weights(person), rows.select("matrix", "evaluation").row(0)

    def correlation(values: Floats, kept: np.ndarray) -> float:
        products = np.cov(ranks(np.array([outcome[kept], values[kept]])), aweights=weights[kept])
        return float(products[0, 1] / np.sqrt(spread)) if (spread := products[0, 0] * products[1, 1]) > 1e-12 else 0

    def error(values: Floats, kept: np.ndarray | slice = slice(None)) -> float:
        return float(np.average(np.abs(values - outcome)[kept], weights=weights[kept]))

    spearman, reach = _jackknife(lambda kept: correlation(predicted, kept), person)
    # On Fisher's scale. A perfect order has no spread, so it counts as one with a pair swapped.
    most = 1 - 12 / (len(rows) ** 3 - len(rows))
    z = np.arctanh(np.clip(spearman, -most, most))
    reach = max(reach / (1 - np.tanh(z) ** 2), Z_95 / np.sqrt(len(rows) - 3))
    ends = np.tanh(z + (across := _across_folds(spearman, evaluation)) * reach * np.array([-1, 1]))
    mean_error, error_reach = _jackknife(lambda kept: error(predicted, kept), person)
    squares = [
        np.average((own - outcome) ** 2, weights=weights) for own in (predicted, np.average(outcome, None, weights))
    ]
    row = {"matrix": name, "evaluation": evaluation, "people": int(person.max()) + 1, "draws": len(rows)}
    row |= _interval("spearman", np.array([spearman, min(ends[0], spearman), max(ends[1], spearman)]))
    row |= _interval("mean_error", np.maximum(mean_error + across * error_reach * np.array([0, -1, 1]), 0))
    row |= {"mean_error_of_median": error(typical), "r_squared": 1 - squares[0] / squares[1] if squares[1] else None}
    sheet = everything.filter(matrix=SHEET_ALONE, evaluation=evaluation)
    if name != SHEET_ALONE and sheet["samples"].equals(rows["samples"]):
        other = sheet["predicted"].to_numpy()
        gain, reach = _jackknife(lambda kept: correlation(predicted, kept) - correlation(other, kept), person)
        return row | _interval("gain", gain + across * reach * np.array([0, -1, 1]))
    return row | dict.fromkeys(("gain", "gain_low", "gain_high"))


def _across_folds(correlation: float, evaluation: str) -> float:
    """People in different folds help to predict each other. At chance that doubles the variance; a signal ends it."""
    return float(np.sqrt(2 - correlation**2)) if evaluation == CROSS_VALIDATION else 1


def _interval(name: str, values: Floats) -> dict[str, float]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), values.tolist(), strict=True))


def _jackknife(statistic: Callable[[np.ndarray], float], person: Indices) -> tuple[float, float]:
    """The statistic of all draws, and half its 95% interval, from leaving out people in turn."""
    parts = person % (count := min(int(person.max()) + 1, _JACKKNIFE_PARTS))
    without = np.array([statistic(parts != part) for part in range(count)])
    return statistic(parts >= 0), float(special.stdtrit(count - 1, 0.975) * np.sqrt((count - 1) * without.var()))
