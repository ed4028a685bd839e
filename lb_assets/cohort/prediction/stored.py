"""A frozen model: versioned JSON with a checksum. Opening it runs no code, and NumPy evaluates it."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from lb_assets.cohort.data import Cohort
from lb_assets.cohort.prediction.ensemble import Ensemble, fit_ensemble, fold_counts
from lb_assets.cohort.prediction.inputs import Source
from lb_assets.cohort.prediction.metrics import SPECIFICITIES
from lb_assets.cohort.prediction.overlap import Overlap, fingerprint
from lb_assets.cohort.prediction.panels import Panel
from lb_assets.cohort.prediction.shift import ClassMeans, class_means
from lb_assets.errors import InputError
from lb_assets.formats.files import write_text

FORMAT, FORMAT_VERSION = "plasmagraph model", 1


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
    overlap: Overlap

    @property
    def log_prior_odds(self) -> float:
        return float(np.log(self.cases / self.controls))


def train_model(cohort: Cohort, panel: Panel) -> StoredModel:
    ensemble = fit_ensemble(panel.inputs, panel.labels, fold_counts(panel.inputs, panel.labels)[1])
    return StoredModel(
        label=cohort.design.label or "",
        case=cohort.design.case,
        control=cohort.design.control,
        cases=panel.labels.cases,
        controls=panel.labels.controls,
        sources=panel.sources,
        ensemble=ensemble,
        means={
            name: class_means(ensemble.learners[name].scaler.apply(values), panel.labels)
            for name, values in panel.inputs.items()
        },
        overlap=fingerprint(cohort, panel),
    )


def write_model(path: Path, model: StoredModel) -> None:
    body = model.model_dump(mode="json")
    header = {"format": FORMAT, "format_version": FORMAT_VERSION, "sha256": _checksum(body)}
    write_text(path, json.dumps(header | {"model": body}))


def read_model(path: Path) -> StoredModel:
    try:
        content = json.loads(path.read_bytes())
        if content["format"] != FORMAT:
            raise ValueError(content["format"])
        if content["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} was written by a later release. Upgrade plasmagraph.")
        if content["sha256"] != _checksum(content["model"]):
            raise InputError(f"{path} is damaged: its content does not match its checksum.")
        model = StoredModel.model_validate(content["model"])
        _try_out(model)
    except (ValueError, LookupError, TypeError, ArithmeticError, RecursionError) as error:
        raise InputError(f"{path} is damaged, or is not a model that lb run wrote.") from error
    return model


def _checksum(body: Any) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()


def _try_out(model: StoredModel) -> None:
    """Arrays that do not fit together fail here, and not halfway through a run."""
    scores = model.ensemble.score({s.name: s.rescale(np.ones((1, len(s.features)))) for s in model.sources})
    blends = model.ensemble.blends
    finite = all(np.isfinite(scores[name]).all() for name in blends) and np.isfinite(model.log_prior_odds)
    if not (blends and finite and all(blend.thresholds.shape == (len(SPECIFICITIES),) for blend in blends.values())):
        raise ValueError("the model gives no score")
