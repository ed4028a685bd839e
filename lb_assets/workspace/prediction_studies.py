"""Frozen studies on disk: the dataset that a stored model scores, and the scores of finished studies."""

from pathlib import Path

import polars as pl

from lb_assets.errors import InputError
from lb_assets.formats.files import digest, write_text
from lb_assets.workspace.outputs import load_tables
from lb_assets.workspace.registry import Dataset, dataset_at, is_result_folder
from lb_assets.workspace.stage import stage_folder
from lb_assets.workspace.stages.models import MODEL_FILE, MODELS, given_model


def prepare_scoring(model: Path, cohort: Dataset, out: Path | None) -> Dataset:
    """A dataset of its own, with a copy of the model, so that the folder's own results and options stay as they are."""
    from lb_assets.cohort.prediction.stored import read_model

    path = model / MODEL_FILE if model.is_dir() else model
    if not path.is_file():
        raise InputError(f"{model} holds no {MODEL_FILE}. lb run writes one when it can train a classifier.")
    read_model(path)
    scoring_id = f"{cohort.id}-scored"
    out = out.expanduser().resolve() if out else cohort.out.with_name(f"{scoring_id}-{digest(path.resolve())[:6]}")
    dataset = cohort.model_copy(update={"id": scoring_id, "out": out})
    with dataset.lock():
        write_text(given_model(dataset), path.read_text(encoding="utf-8"))
    return dataset


def headline_scores(result: Path) -> pl.DataFrame:
    """The headline model's rows of `model_scores`."""
    if not is_result_folder(result):
        raise InputError(f"{result} is not a result folder of lb run or lb predict.")
    dataset = dataset_at(result).model_copy(update={"out": result})
    scores = load_tables(stage_folder(dataset, MODELS.name)).get("model_scores")
    if scores is None:
        raise InputError(f"{result} holds no model's scores of labelled people. Its report says why.")
    return scores.partition_by("matrix", "evaluation")[0]
