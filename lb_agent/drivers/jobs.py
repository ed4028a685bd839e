"""The assets of the stages and of the follow-ups, and the jobs over them. One request is one run of one job."""

from pathlib import Path
from typing import Any

import dagster as dg

from lb_agent.autopilot.concepts import Concept
from lb_agent.autopilot.decide import Decision
from lb_agent.autopilot.ledger import question_key
from lb_agent.autopilot.stages import (
    AGENDA,
    EVALUATION,
    Agenda,
    answer_agenda,
    answer_concept,
    follow_up_folder,
    outcome_of,
    split_partition_key,
)
from lb_agent.drivers.orders import JOB_NAMES, LOOP_TAG, ON_STEP, ONE_FOLLOW_UP, QUESTION_TAG, RESULTS_LINK, admit
from lb_agent.report.stage import REPORT, STAGES
from lb_assets.graph.assets import (
    DATASET_GROUP,
    Outputs,
    Work,
    asset_metadata,
    input_errors_as_failures,
    step_assets,
)
from lb_assets.graph.resources import DATASET_TAG, Compute, add_dataset
from lb_assets.options import parse_options
from lb_assets.stages.assays import ASSAY_STAGES
from lb_assets.stages.inputs import FEATURE_BOOK_STAGE, SAMPLE_SCANS
from lb_assets.stages.matrices import MATRICES
from lb_assets.workspace.outputs import load_record
from lb_assets.workspace.registry import find_dataset
from lb_assets.workspace.stage import Stage, StageRecord, read_record

FOLLOW_UPS = dg.DynamicPartitionsDefinition(name="follow_up")
_FOLLOWING_UP = "Following up"


@dg.asset(
    partitions_def=FOLLOW_UPS,
    # Any dataset's agenda may have raised it. Its answer is read by the next evaluation, which would make a cycle.
    deps=[dg.AssetDep(AGENDA.name, partition_mapping=dg.AllPartitionMapping())],
    group_name="follow_ups",
    description=(
        "One question of an agenda, answered. The key is the dataset, the kind, and a hash of parameters and evidence."
    ),
)
def follow_up(context: dg.AssetExecutionContext, compute: Compute) -> dg.MaterializeResult[None]:
    dataset_id, run_name = split_partition_key(context.partition_key)
    work = Work.of(context, compute, dataset_id)
    if run_name not in [concept.run_name for concept in _concepts(work)]:  # an answer since may have raised it
        work.update(EVALUATION)
        work.update(AGENDA)
    return dg.MaterializeResult(metadata=_answer(work, run_name, _FOLLOWING_UP))


def _concepts(work: Work) -> list[Concept]:
    return load_record(work.dataset, AGENDA.name, Agenda).concepts if read_record(work.dataset, AGENDA.name) else []


def _answer(work: Work, run_name: str, text: str) -> dict[str, Any]:
    """Returns the metadata of the follow-up."""
    with work.doing("follow_up", text):
        concept, reused = answer_concept(work.dataset, run_name)
    facts = {"question": concept.question, "raised_by": ", ".join(concept.raised_by), "stage": concept.lifecycle_stage}
    figures = []
    if result := concept.result:
        facts |= result.model_dump(include={"verdict", "answer", "blocked", "outputs"}, exclude_defaults=True)
        figures = [result.figure] if result.figure else []
    pictures = work.figure_metadata(figures, follow_up_folder(work.dataset, run_name))
    return asset_metadata(facts | {"reused": reused}) | pictures


def _plan(work: Work) -> Outputs:
    """In a run that goes on to the end, the agenda is made, answered and made again until nothing is open."""
    made: list[tuple[StageRecord, bool]] = []

    def make(stage: Stage) -> None:
        if stage is AGENDA:
            made.append(work.run(AGENDA, "Planning"))
        else:
            work.update(stage, "Planning")

    def answer(questions: list[Concept]) -> None:
        work.log(AGENDA, *made[-1])
        keys = [concept.partition_key(work.dataset.id) for concept in questions]
        work.context.instance.add_dynamic_partitions(FOLLOW_UPS.name or "", keys)
        ON_STEP.get()(Decision("follow_up", "its agenda has open questions", keys))
        for number, (concept, key) in enumerate(zip(questions, keys, strict=True), 1):
            metadata = _answer(work, concept.run_name, f"{_FOLLOWING_UP}, {number} of {len(keys)}")
            work.context.log_event(dg.AssetMaterialization(follow_up.key, partition=key, metadata=metadata))

    if work.context.run.tags.get(LOOP_TAG) == "true":
        answer_agenda(work.dataset, make, answer)
    else:
        make(EVALUATION)
        make(AGENDA)
    yield from work.output(AGENDA, *made[-1])


def _publish(work: Work) -> Outputs:
    """With a link to the report, and the answer to the question for which the run was made."""
    ON_STEP.get()(Decision("report", "its report is behind its results"))
    record, reused = work.run(REPORT, "Writing the report")
    more: dict[str, Any] = {"open_the_report": dg.MetadataValue.url(f"{RESULTS_LINK}/{work.dataset.id}/report.html")}
    asked = work.context.run.tags.get(QUESTION_TAG)
    if concept := next((concept for concept in _concepts(work) if question_key(concept) == asked), None):
        more["answer" if concept.lifecycle_stage == "actioned" else "blocked"] = outcome_of(concept)
    yield from work.output(REPORT, record, reused, **more)


def _up_to(last: Stage, *, after: Stage | None = None) -> list[Stage]:
    return STAGES[STAGES.index(after) + 1 if after else 0 : STAGES.index(last) + 1]


_ANALYSES = _up_to(EVALUATION, after=MATRICES)
_GROUPS = {stage.name: f"{DATASET_GROUP}/assays" for stage in (SAMPLE_SCANS, *ASSAY_STAGES)} | {
    stage.name: f"{DATASET_GROUP}/analyses" for stage in _ANALYSES[:-1]
}
ASSETS = [
    step_assets("survey", _up_to(FEATURE_BOOK_STAGE), _GROUPS),
    step_assets("measure", _up_to(MATRICES, after=FEATURE_BOOK_STAGE), _GROUPS),
    step_assets("compare", _ANALYSES, _GROUPS),
    step_assets("plan", [AGENDA], _GROUPS, _plan),
    step_assets("publish", [REPORT], _GROUPS, _publish),
    follow_up,
]

_TO_THE_END = {LOOP_TAG: "true"}
# A job for each thing that `decide()` can ask for.
JOBS = {
    "analyse": dg.define_asset_job(
        JOB_NAMES["analyse"],
        dg.AssetSelection.groups(DATASET_GROUP),
        description="From the folder to the report, with the assays and analyses that apply, and the follow-ups.",
        run_tags=_TO_THE_END,
    ),
    "follow_up": dg.define_asset_job(
        JOB_NAMES["follow_up"],
        [AGENDA.name, REPORT.name],
        description="Answer the open questions of the agenda, and write the report again.",
        run_tags=_TO_THE_END,
    ),
    "report": dg.define_asset_job(
        JOB_NAMES["report"], [AGENDA.name, REPORT.name], description="Read new answers, and write the report again."
    ),
}


@dg.op(
    config_schema={
        "path": dg.Field(str, description="The folder with the data and its sample sheet. It is never written to."),
        "name": dg.Field(str, is_required=False, description="One of several analyses of the folder."),
        "out": dg.Field(str, is_required=False, description="The result folder; results/<dataset> by default."),
        "options": dg.Field(dg.Permissive(), description="Those of lb run, such as `label: group`."),
    }
)
def register_folder(context: dg.OpExecutionContext) -> None:
    given = context.op_config
    with input_errors_as_failures():
        flags = parse_options(given["options"], base=Path.cwd(), source="Options")
        out = Path(given["out"]) if given.get("out") else None
        dataset = find_dataset(Path(given["path"]), name=given.get("name"), out=out, flags=flags)
        for blocker in admit(dataset):
            context.log.warning("Waiting: %s", blocker)
    add_dataset(context.instance, dataset.id)
    context.instance.add_run_tags(context.run.run_id, {DATASET_TAG: dataset.id})
    context.log.info("Added as the partition %s. Its results go to %s.", dataset.id, dataset.out)


@dg.job(
    description="Add a folder, as lb add does. It becomes a partition, and folder_sensor analyses it.",
    config={"ops": {"register_folder": {"config": {"path": "/path/to/my-study"}}}},  # what the Launchpad opens with
)
def add_folder() -> None:
    register_folder()


answer_follow_up = dg.define_asset_job(ONE_FOLLOW_UP, [follow_up], description="One follow-up.")
