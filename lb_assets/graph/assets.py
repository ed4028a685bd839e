"""An asset for each stage, with the stage's record as its metadata and check results.

Dagster skips all that lies below an asset that was not materialized, and most datasets lack most assays. So stages run
in steps. A step ends in a stage that every dataset has, and that one brings the step's others up to date.
"""

import shutil
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import dagster as dg

from lb_assets.errors import InputError
from lb_assets.formats.files import file_checksum
from lb_assets.graph.ownership import INTERRUPTS, ask_to_stop, note_interrupt, owning
from lb_assets.graph.resources import DATASET_TAG, DATASETS, Compute
from lb_assets.workspace.registry import Dataset, load_dataset
from lb_assets.workspace.space import PICTURES_LINK, run_pictures
from lb_assets.workspace.stage import Check, FigureInfo, Stage, StageRecord, run_stage, stage_folder

MAX_TABLE_ROWS = 100
_DETAILS_IN_DESCRIPTION = 12

DATASET_GROUP = "dataset"
INPUTS_METADATA = "inputs_key"
INPUT_ERROR = "input_error"
FAILED_ASSET = "asset"

Outputs = Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]


@dataclass(frozen=True)
class Work:
    """The work of one step on one dataset, told to Dagster as it is done."""

    context: dg.AssetExecutionContext
    compute: Compute
    dataset: Dataset

    @classmethod
    def of(cls, context: dg.AssetExecutionContext, compute: Compute, dataset_id: str) -> "Work":
        if DATASET_TAG not in context.run.tags:
            context.instance.add_run_tags(context.run.run_id, {DATASET_TAG: dataset_id})
        with input_errors_as_failures():
            return cls(context, compute, load_dataset(dataset_id))

    @contextmanager
    def doing(self, asset: str, text: str) -> Iterator[None]:
        """Show it as the run's progress, name it in a failure, and take an interrupt for a cancellation."""
        instance, run_id = self.context.instance, self.context.run.run_id
        try:
            with input_errors_as_failures(asset), owning(instance, run_id) as owner:
                owner.begin(asset, text)
                yield
        except INTERRUPTS:
            note_interrupt()
            ask_to_stop(instance, run_id)
            raise
        except dg.Failure:
            raise
        except Exception as error:
            cause = f"{asset} failed: {type(error).__name__}: {error}"
            raise dg.Failure(cause, metadata={FAILED_ASSET: asset}, allow_retries=False) from error

    def run(self, stage: Stage, text: str = "Analysing") -> tuple[StageRecord, bool]:
        begun = time.perf_counter()
        with self.doing(stage.name, text):
            record, reused = run_stage(
                stage, self.dataset, workers=self.compute.workers, scheduler=self.compute.scheduler
            )
        timed = record.facts | {"seconds": round(time.perf_counter() - begun, 3)}
        return record.model_copy(update={"facts": timed}), reused

    def update(self, stage: Stage, text: str = "Analysing") -> None:
        """Bring up to date a stage that is no output of this step. Dagster is told only if that changed it."""
        record, reused = self.run(stage, text)
        if not reused:
            self.log(stage, record, reused)

    def log(self, stage: Stage, record: StageRecord, reused: bool) -> None:
        """Tell Dagster of a stage that is no output of this step. One that found nothing to do stays blank."""
        if record.status == "ok":
            metadata = self._metadata(stage, record, reused)
            self.context.log_event(dg.AssetMaterialization(stage.name, partition=self.dataset.id, metadata=metadata))
        self._blank(stage, record)
        for result in _check_results(stage, record):
            self._log_check(result)

    def output(self, stage: Stage, record: StageRecord, reused: bool, **more: Any) -> Outputs:
        """Likewise, of a stage that was selected."""
        if record.status == "ok":
            yield dg.MaterializeResult(asset_key=stage.name, metadata=more | self._metadata(stage, record, reused))
        self._blank(stage, record)
        selected = {(key.asset_key, key.name) for key in self.context.selected_asset_check_keys}
        for result in _check_results(stage, record):
            if (result.asset_key, result.check_name) in selected:
                yield result
            else:
                self._log_check(result)

    def figure_metadata(self, figures: Iterable[FigureInfo], folder: Path) -> dict[str, Any]:
        """Each picture with its title and caption. The run keeps it as a file, since Dagster stores an event twice."""
        metadata, run_id = {}, self.context.run.run_id
        for figure in figures:
            kept = _keep_picture(folder / "figures" / f"{figure.name}.png", run_pictures(run_id))
            picture = f"![{_literal(figure.title)}]({PICTURES_LINK}/{run_id}/{kept.name})"
            metadata[figure.name] = dg.MetadataValue.md(
                f"**{_literal(figure.title)}**\n\n{picture}\n\n{_literal(figure.caption)}"
            )
        return metadata

    def _blank(self, stage: Stage, record: StageRecord) -> None:
        """An asset that was not made, or a check that was not assessed, would keep the colour of an earlier run.

        Only our own storage can forget one partition.
        """
        instance, key, partition = self.context.instance, dg.AssetKey(stage.name), self.dataset.id
        is_unmade = record.status != "ok" and key in self._known_assets
        if is_unmade and partition in instance.get_materialized_partitions(key):
            with suppress(NotImplementedError):
                instance.wipe_asset_partitions(key, [partition])
        unassessed = [check.name for check in stage.checks if not _was_assessed(check, record)]
        if unassessed and (wipe := getattr(instance.event_log_storage, "wipe_check_partition", None)):
            wipe(key, unassessed, partition)

    @cached_property
    def _known_assets(self) -> set[dg.AssetKey]:
        return set(self.context.instance.get_asset_keys())

    def _metadata(self, stage: Stage, record: StageRecord, reused: bool) -> dict[str, Any]:
        figures = self.figure_metadata(record.previews, stage_folder(self.dataset, stage.name))
        state = {"status": record.status, "reused": reused, INPUTS_METADATA: record.origin}
        return asset_metadata(record.facts) | figures | state

    def _log_check(self, result: dg.AssetCheckResult) -> None:
        assert result.asset_key and result.check_name
        self.context.log_event(
            dg.AssetCheckEvaluation(
                result.asset_key,
                result.check_name,
                result.passed,
                metadata=result.metadata,
                severity=result.severity,
                description=result.description,
                partition=self.dataset.id,
            )
        )


def _was_assessed(check: Check, record: StageRecord) -> bool:
    """A stage that had nothing to do passes nothing."""
    return check.name in record.checks and (record.status == "ok" or not record.checks[check.name].passed)


def _check_results(stage: Stage, record: StageRecord) -> Iterator[dg.AssetCheckResult]:
    """Only those that were assessed. After them, a blocking one that failed ends the run."""
    for check in (check for check in stage.checks if _was_assessed(check, record)):
        outcome = record.checks[check.name]
        facts = {"flagged": len(outcome.details), "details": [{"flagged": line} for line in outcome.details]}
        yield dg.AssetCheckResult(
            asset_key=stage.name,
            check_name=check.name,
            passed=outcome.passed,
            severity=dg.AssetCheckSeverity.ERROR if check.blocking else dg.AssetCheckSeverity.WARN,
            description="\n".join(outcome.details[:_DETAILS_IN_DESCRIPTION]) or None,
            metadata=asset_metadata(facts | outcome.facts),
        )
    if blockers := stage.blockers(record):
        with input_errors_as_failures(stage.name):
            raise InputError("\n".join(blockers[:_DETAILS_IN_DESCRIPTION]))


def step_assets(
    name: str, stages: Sequence[Stage], groups: Mapping[str, str], perform: Callable[[Work], Outputs] | None = None
) -> dg.AssetsDefinition:
    """One step of a run. `groups` has the group of each asset that is not in the dataset's own.

    Its last asset depends on the last of the step before, which orders the steps when the others are not selected.
    """
    outside = {parent.name for stage in stages for parent in stage.upstream if parent not in stages}
    specs = [
        dg.AssetSpec(
            stage.name,
            description=stage.description,
            deps=sorted({parent.name for parent in stage.upstream} | (outside if stage is stages[-1] else set())),
            group_name=groups.get(stage.name, DATASET_GROUP),
            partitions_def=DATASETS,
            skippable=True,
        )
        for stage in stages
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dg.PreviewWarning)  # checks for each partition are in preview
        checks = [
            dg.AssetCheckSpec(
                check.name,
                asset=stage.name,
                description=check.description,
                blocking=check.blocking,
                partitions_def=DATASETS,
            )
            for stage in stages
            for check in stage.checks
        ]

    @dg.multi_asset(name=name, specs=specs, check_specs=checks, can_subset=True)
    def step(context: dg.AssetExecutionContext, compute: Compute) -> Outputs:
        work = Work.of(context, compute, context.partition_key)
        yield from perform(work) if perform else _in_order(stages, work)

    return step


def _in_order(stages: Sequence[Stage], work: Work) -> Outputs:
    selected = {key.to_user_string() for key in work.context.selected_asset_keys}
    checked = {key.asset_key.to_user_string() for key in work.context.selected_asset_check_keys}
    for stage in stages:
        if stage.name in selected:
            yield from work.output(stage, *work.run(stage))
        elif stage.name in checked or stages[-1].name in selected:
            work.log(stage, *work.run(stage))


@contextmanager
def input_errors_as_failures(asset: str = "") -> Iterator[None]:
    """A user's mistake fails the step with its message, marked so that `lb` can tell it from a fault."""
    try:
        yield
    except InputError as error:
        raise dg.Failure(str(error), metadata={INPUT_ERROR: True, FAILED_ASSET: asset}, allow_retries=False) from None


def asset_metadata(facts: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _value(fact) for name, fact in facts.items() if fact != []}


def _keep_picture(path: Path, folder: Path) -> Path:
    """Where links work, all runs that show an unchanged picture share one file."""
    if not (kept := folder / f"{file_checksum(path)}.png").exists():
        folder.mkdir(parents=True, exist_ok=True)
        try:
            kept.hardlink_to(path)
        except OSError:
            shutil.copyfile(path, kept)
    return kept


def _literal(text: str) -> str:
    """As Markdown that shows just this text. Captions hold names from the user's files."""
    return "".join(char if char.isalnum() or char in " ," else f"&#{ord(char)};" for char in text)


def _value(fact: Any) -> Any:
    """A list of rows is shown as a table, and a dictionary as JSON."""
    if isinstance(fact, list):
        columns = [dg.TableColumn(name) for name in fact[0]]
        records = [dg.TableRecord(row) for row in fact[:MAX_TABLE_ROWS]]
        return dg.MetadataValue.table(records, schema=dg.TableSchema(columns))
    return dg.MetadataValue.json(fact) if isinstance(fact, dict) else fact
