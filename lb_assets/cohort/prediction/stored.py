"""A frozen model: versioned JSON with a checksum, made to be shared. It holds no row and no name of any person.

It keeps where the training set's features lay, to tell whether a new cohort's lie elsewhere.
"""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel
from scipy import special

from lb_assets.cohort.arrays import Array, Floats
from lb_assets.cohort.censoring import keyed_cells
from lb_assets.cohort.data import Cohort
from lb_assets.cohort.prediction.ensemble import Ensemble, blend_learners
from lb_assets.cohort.prediction.inputs import Source
from lb_assets.cohort.prediction.labels import Labels
from lb_assets.cohort.prediction.learners import Kernel
from lb_assets.cohort.prediction.metrics import SPECIFICITIES
from lb_assets.cohort.prediction.panels import Panel, draw_cells
from lb_assets.errors import InputError
from lb_assets.formats.files import write_text

SHIFT_FDR = 0.001
LEAST_SHIFT = 0.5  # training SDs
LEAST_SHARE = 0.02


class ClassMeans(BaseModel):
    """Of the scaled features, whose SD in the training set is 1."""

    cases: Array
    controls: Array


def class_means(x: Floats, labels: Labels) -> ClassMeans:
    cases, controls = (np.average(x[own], 0, labels.weights[own]) for own in (labels.is_case, ~labels.is_case))
    return ClassMeans(cases=cases, controls=controls)


def shift_row(x: Floats, people: list[str], means: ClassMeans, cases: int, controls: int) -> dict[str, Any]:
    """Against the mix of training cases and controls that fits best, so that another prevalence is no shift."""
    _, person = np.unique(people, return_inverse=True)
    weights, count = 1 / np.bincount(person)[person], person.max() + 1
    centre, direction = np.average(x, 0, weights), means.cases - means.controls
    # The noise in the training means would pull the estimate towards the training set's own mix.
    noise = len(direction) * (1 / cases + 1 / controls)
    signal = max(direction @ direction - noise, 1e-9)
    mix = float(np.clip(((centre - means.controls) @ direction - len(direction) / controls) / signal, 0, 1))
    mixes = np.array([mix, cases / (cases + controls)])[:, None]
    shifts = np.abs(centre - means.controls - mixes * direction)
    spread = np.maximum(np.average((x - centre) ** 2, 0, weights), 1)
    t = shifts / np.sqrt(spread / count + mixes**2 / cases + (1 - mixes) ** 2 / controls)
    best = np.argmin((t**2).sum(axis=1))
    p = 2 * special.stdtr(cases + controls - 2, -t[best])
    passing = np.sort(p)[np.sort(p) <= SHIFT_FDR * np.arange(1, len(p) + 1) / len(p)]
    shifted = int(((p <= passing.max(initial=-1)) & (shifts[best] >= LEAST_SHIFT)).sum())
    return {
        "features": len(p),
        "shifted": shifted,
        "median_shift": float(np.median(shifts[best])),
        "flagged": shifted >= max(LEAST_SHARE * len(p), 1),
    }


FORMAT, FORMAT_VERSION = "plasmagraph model", 2


class StoredModel(BaseModel):
    """`cases` and `controls` count the people that it was trained on."""

    label: str
    case: list[str]
    control: list[str]
    cases: int
    controls: int
    sources: list[Source]
    ensemble: Ensemble
    means: dict[str, ClassMeans]

    @property
    def log_prior_odds(self) -> float:
        return float(np.log(self.cases / self.controls))

    @property
    def holds_rows(self) -> bool:
        """True of format 1, which is scored but never copied."""
        return any(isinstance(learners.kernel, Kernel) for learners in self.ensemble.learners.values())


def train_model(cohort: Cohort, panel: Panel) -> StoredModel:
    learners, held_out = panel.nest.without()
    panel = without_ids(cohort, panel)
    ensemble = blend_learners(list(panel.inputs), learners, held_out, panel.labels)
    return StoredModel(
        label=cohort.design.label or "",
        case=_common_classes(cohort, panel, cohort.design.case) or ["case"],
        control=_common_classes(cohort, panel, cohort.design.control) or ["control"],
        cases=panel.labels.cases,
        controls=panel.labels.controls,
        sources=panel.sources,
        ensemble=ensemble.merged(),
        means={
            name: class_means(ensemble.learners[name].scaler.apply(values), panel.labels)
            for name, values in panel.inputs.items()
        },
    )


def write_model(path: Path, model: StoredModel, **beside: BaseModel) -> None:
    """The records `beside` the model go under keys of their own."""
    write_body(path, model.model_dump(mode="json") | {key: own.model_dump(mode="json") for key, own in beside.items()})


def read_model(path: Path) -> StoredModel:
    with opened_body(path) as body:
        model = StoredModel.model_validate(body)
        _try_out(model)
    return model


def has_two_groups(path: Path) -> bool:
    """Whether the file has a model of cases against controls. One of several classes can be there without it."""
    with opened_body(path) as body:
        return "ensemble" in body


def write_body(path: Path, body: dict[str, Any]) -> None:
    header = {"format": FORMAT, "format_version": FORMAT_VERSION, "sha256": _checksum(body)}
    write_text(path, json.dumps(header | {"model": body}))


@contextmanager
def opened_body(path: Path) -> Iterator[dict[str, Any]]:
    """The checked content of a model file. What goes wrong while it is interpreted is put down to the file."""
    try:
        content = json.loads(path.read_bytes())
        if content["format"] != FORMAT:
            raise ValueError(content["format"])
        if content["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} was written by a later release. Upgrade plasmagraph.")
        if content["sha256"] != _checksum(content["model"]):
            raise InputError(f"{path} is damaged: its content does not match its checksum.")
        yield content["model"]
    except (ValueError, LookupError, TypeError, ArithmeticError, RecursionError) as error:
        raise InputError(f"{path} is damaged, or is not a model that lb run wrote.") from error


def _common_classes(cohort: Cohort, panel: Panel, classes: list[str]) -> list[str]:
    """A class of one person is that person's label."""
    pairs = set(zip(draw_cells(cohort, cohort.design.label, panel.draws), panel.labels.people, strict=True))
    people = Counter(cell for cell, _ in pairs)
    return [name for name in classes if people[name] > 1]


def without_ids(cohort: Cohort, panel: Panel) -> Panel:
    """A matrix is named after its files. Where those are named after people, it gets a number instead."""

    def parts(text: str) -> str:
        return re.sub(r"[\W_]+", " ", f" {text.casefold()} ")

    names = [*cohort.sample_ids, *map(cohort.study.patient_id, cohort.sample_ids)]
    ids = {parts(name) for name in names if name and len(name) > 1}
    sources = []
    for number, source in enumerate(panel.sources, 1):
        text = parts(f"{source.name} {source.title}")
        is_named = not cohort.matrices[source.name].info.of_measures and any(name in text for name in ids)
        numbered = {"name": f"matrix_{number}", "title": f"Matrix {number}"}
        sources.append(source.model_copy(update=numbered) if is_named else source)
    inputs = {new.name: panel.inputs[old.name] for new, old in zip(sources, panel.sources, strict=True)}
    return replace(panel, sources=sources, inputs=inputs)


def _checksum(body: Any) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()


def _try_out(model: StoredModel) -> None:
    """Arrays that do not fit together fail here, and not halfway through a run."""
    inputs = {source.name: source.rescale(np.ones((1, len(source.features)))) for source in model.sources}
    for source in model.sources:
        if source.distributions:
            values = inputs[source.name].T
            source.distributions.fill(keyed_cells(values, np.ones(values.shape, np.int8), source.features, [""]))
    scores = model.ensemble.score(inputs)
    blends = model.ensemble.blends
    finite = all(np.isfinite(scores[name]).all() for name in blends) and np.isfinite(model.log_prior_odds)
    if not (blends and finite and all(blend.thresholds.shape == (len(SPECIFICITIES),) for blend in blends.values())):
        raise ValueError("the model gives no score")
