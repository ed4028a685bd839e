"""An asset, with its checks, for each stage."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from lb_assets.errors import InputError
from lb_assets.graph.metadata import asset_metadata, check_results
from lb_assets.graph.partitions import DATASETS
from lb_assets.graph.resources import LOOP_TAG, Compute
from lb_assets.workspace.registry import load_dataset
from lb_assets.workspace.stage import Stage, are_current, run_stage, stage_folder

DATASET_GROUP = "dataset"
INPUTS_METADATA = "inputs_key"
INPUT_ERROR = "input_error"


def stage_asset(stage: Stage) -> dg.AssetsDefinition:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dg.PreviewWarning)  # checks for each partition are in preview
        checks = [
            dg.AssetCheckSpec(
                c.name, asset=stage.name, description=c.description, blocking=c.blocking, partitions_def=DATASETS
            )
            for c in stage.checks
        ]

    @dg.asset(
        name=stage.name,
        description=stage.description,
        deps=[upstream.name for upstream in stage.upstream],
        group_name=DATASET_GROUP,
        partitions_def=DATASETS,
        check_specs=checks,
        output_required=not stage.is_premature,
    )
    def asset(context: dg.AssetExecutionContext, compute: Compute) -> Iterator[dg.MaterializeResult]:
        with input_errors_as_failures():
            dataset = load_dataset(context.partition_key)
            if stage.is_premature and LOOP_TAG in context.run.tags:
                with dataset.lock():
                    if are_current(stage.ancestors(), dataset) and stage.is_premature(dataset):
                        return
            record, reused = run_stage(stage, dataset, workers=compute.workers, scheduler=compute.scheduler)
        previews = [stage_folder(dataset, stage.name) / name for name in record.previews]
        yield dg.MaterializeResult(
            metadata=asset_metadata(
                {"status": record.status, "reused": reused, INPUTS_METADATA: record.origin} | record.facts, previews
            ),
            check_results=list(check_results(stage, record)),
            data_version=dg.DataVersion(record.key),
        )

    return asset


@contextmanager
def input_errors_as_failures() -> Iterator[None]:
    """A user's mistake fails the step with its message, marked so that `lb` can tell it from a fault."""
    try:
        yield
    except InputError as error:
        raise dg.Failure(str(error), metadata={INPUT_ERROR: True}, allow_retries=False) from None
