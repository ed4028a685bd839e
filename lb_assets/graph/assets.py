"""An asset for each stage, with the stage's record as its metadata and check results."""

import base64
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dagster as dg

from lb_assets.errors import InputError
from lb_assets.graph.resources import DATASETS, LOOP_TAG, Compute
from lb_assets.workspace.registry import load_dataset
from lb_assets.workspace.stage import CheckOutcome, Stage, StageRecord, are_current, run_stage, stage_folder

MAX_TABLE_ROWS = 100
_DETAILS_IN_DESCRIPTION = 12
MAX_PREVIEW_BYTES = 120_000  # a larger picture is linked only: the event log keeps every copy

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
        previews = [stage_folder(dataset, stage.name) / f"figures/{one.name}.png" for one in record.previews]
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


def asset_metadata(facts: dict[str, Any], previews: list[Path]) -> dict[str, Any]:
    metadata = {name: _value(fact) for name, fact in facts.items() if fact != []}
    for path in previews:
        if path.stat().st_size <= MAX_PREVIEW_BYTES:
            picture = base64.b64encode(path.read_bytes()).decode()
            metadata[path.stem] = dg.MetadataValue.md(f"![{path.stem}](data:image/png;base64,{picture})")
        else:
            metadata[path.stem] = dg.MetadataValue.path(path)
    return metadata


def check_results(stage: Stage, record: StageRecord) -> Iterator[dg.AssetCheckResult]:
    for check in stage.checks:
        outcome = record.checks.get(check.name) or CheckOutcome(passed=True)
        yield dg.AssetCheckResult(
            check_name=check.name,
            passed=outcome.passed,
            severity=dg.AssetCheckSeverity.ERROR if check.blocking else dg.AssetCheckSeverity.WARN,
            description="\n".join(outcome.details[:_DETAILS_IN_DESCRIPTION]) or None,
            metadata=asset_metadata({"details": [{"detail": line} for line in outcome.details]}, []),
        )


def _value(fact: Any) -> Any:
    """A list of rows is shown as a table, and a dictionary as JSON."""
    if isinstance(fact, list):
        columns = [dg.TableColumn(name) for name in fact[0]]
        records = [dg.TableRecord(row) for row in fact[:MAX_TABLE_ROWS]]
        return dg.MetadataValue.table(records, schema=dg.TableSchema(columns))
    return dg.MetadataValue.json(fact) if isinstance(fact, dict) else fact
