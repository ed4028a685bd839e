"""What every tool is made of: its arguments, its context, the dataset that a call means, and its result."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from threading import Event
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field

from lb_agent.chat.events import Artifact, Failure, Proposal, ToolResult
from lb_agent.chat.privacy.gateway import Gateway
from lb_agent.chat.privacy.marks import unmarked
from lb_agent.project import ProjectProfile
from lb_agent.report.stage import report_is_current
from lb_assets import __version__
from lb_assets.errors import AdvisedError, InputError
from lb_assets.formats.files import digest
from lb_assets.options import Options
from lb_assets.survey.inventory import input_fingerprint
from lb_assets.workspace.outputs import FigureInfo, current_state
from lb_assets.workspace.registry import (
    Dataset,
    analyses_of,
    branch,
    find_dataset,
    load_dataset,
    registered_ids,
    remembered_options,
)


class Arguments(BaseModel):
    """The base of every tool's arguments."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class ToolError(AdvisedError):
    """A failure with advice for the model. Of any other error, a remote model learns only that it happened."""

    def __init__(self, advice: str, detail: str = "", failure: Failure = "bad_arguments") -> None:
        super().__init__(advice, detail)
        self.failure = failure


@dataclass
class ToolContext:
    """One conversation, as its tools see it. `scan_dataset` adds to `datasets`; the last is the one in hand.

    `out` is the conversation's own folder. `settings` are the agent's, and None under `lb mcp`. Setting `stop` cancels
    the run of an analysis. Without `may_open`, a folder that is not among `datasets` is refused.

    Analyses run if `may_run` is true, are refused if it is false, and are else proposed to the user. So is a change to
    an analysis, without `may_change`. `proposed` are this turn's proposals, and `accepted` is that of the call in hand.
    """

    out: Path
    datasets: list[Dataset] = field(default_factory=list)
    gateway: Gateway = field(default_factory=Gateway)
    settings: Any = None
    conversation_id: str | None = None
    stop: Event = field(default_factory=Event)
    may_run: bool | None = True
    may_open: bool = True
    may_change: bool = True
    proposed: list[Proposal] = field(default_factory=list)
    accepted: Proposal | None = None
    results_root: Path | None = None  # for datasets that have no result folder yet; by default that of `lb run`
    workers: int | None = None
    on_progress: Callable[[str], object] = id
    registered: dict[str, Options] = field(default_factory=dict)  # each dataset's options in the registry, as last seen

    def __post_init__(self) -> None:
        follow_runs(self.datasets, self.registered)
        for dataset in self.datasets:
            self.gateway.learn(dataset)

    def take_in_hand(self, dataset: Dataset) -> None:
        self.datasets[:] = [*(other for other in self.datasets if other.id != dataset.id), dataset]
        follow_runs(self.datasets, self.registered)


@dataclass(frozen=True)
class Tool:
    """A function for a model, which takes an instance of `arguments` and the context.

    A tool that `needs_conversation` is not served by `lb mcp`. One that `writes` changes something on this machine
    without running an analysis, and one that `goes_online` asks a public database. The values of one that `measures`
    can be cited: it gives neither guidance nor what a model wrote.
    """

    name: str
    description: str
    arguments: type[BaseModel]
    function: Callable[[Any, ToolContext], ToolResult]
    runs_analysis: bool = False
    writes: bool = False
    goes_online: bool = False
    needs_conversation: bool = False
    measures: bool = True

    @cached_property
    def input_schema(self) -> dict[str, Any]:
        """The JSON schema of its arguments, without what only costs tokens."""
        schema = _lean(self.arguments.model_json_schema())
        return {key: value for key, value in schema.items() if key != "description"}


class OnDataset(Arguments):
    dataset: str | None = Field(default=None, description="A dataset or its folder; by default the last one used.")
    name: str | None = Field(default=None, description="Another analysis of that folder.")
    may_be_new: ClassVar[bool] = False  # whether a `name` that is not known begins an analysis
    needs_dataset: ClassVar[bool] = True


def _lean(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_lean(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if len(choices := [one for one in schema.get("anyOf", []) if one != {"type": "null"}]) == 1:
        schema = {key: value for key, value in schema.items() if key != "anyOf"} | choices[0]
    kept = {key: value for key, value in schema.items() if value is not None}
    return {key: _lean(value) for key, value in kept.items() if not (key == "title" and isinstance(value, str))}


def follow_runs(datasets: list[Dataset], registered: dict[str, Options]) -> None:
    """Take up the options of any run since the last look, which this conversation's next run would else undo."""
    for place, dataset in enumerate(datasets):
        now = remembered_options(dataset.id, dataset.out)
        if registered.setdefault(dataset.id, now) != now:
            datasets[place], registered[dataset.id] = dataset.model_copy(update={"remembered": now}), now


def open_profile(name: str | None, context: ToolContext) -> ProjectProfile:
    """Survey a dataset and make it the one in hand, unless the options block it. Nothing is written."""
    dataset = dataset_named(name, context)
    context.gateway.learn(dataset, state := current_state(dataset))
    context.take_in_hand(dataset)
    return ProjectProfile(dataset=dataset, data_state=state)


def open_analysis(arguments: OnDataset, context: ToolContext) -> Dataset:
    """Take in hand the analysis that a call names. A new one begins with the options of the one that was meant."""
    dataset = open_profile(arguments.dataset, context).dataset
    chosen = next((one for one in folder_analyses(dataset, context) if one.name == arguments.name), None)
    if not (chosen or arguments.may_be_new):
        raise ToolError("That folder has no analysis of this name. scan_dataset lists them.")
    context.take_in_hand(chosen := chosen or side_analysis(dataset, arguments.name or ""))
    context.gateway.learn(chosen)
    return chosen


def folder_analyses(dataset: Dataset, context: ToolContext) -> list[Dataset]:
    """All analyses of its folder: those that are registered, and the conversation's own."""
    found = {one.id: one for one in (*analyses_of(dataset.folder), *context.datasets)}
    return [one for one in found.values() if one.folder == dataset.folder]


def side_analysis(dataset: Dataset, name: str) -> Dataset:
    """A new analysis beside `dataset`, with its options."""
    try:
        return branch(dataset, name).model_copy(update={"side_of": dataset.id})
    except InputError as error:
        advice = "Choose another name: words of letters and digits, joined by -, and unlike the folder's others."
        raise ToolError(advice, str(error)) from error


def open_results(name: str | None, context: ToolContext) -> ProjectProfile:
    profile = open_profile(name, context)
    if not report_is_current(profile.dataset):
        advice = "There are no results for the files and options as they are now. run_analysis makes them."
        if profile.dataset.side_of:
            advice += " This is a side analysis: for the earlier results, give the earlier dataset."
        raise ToolError(advice, failure="unusable_input")
    return profile


def origin_of(dataset: Dataset) -> str:
    """A key that changes with its files, its options and the release, and so with its results."""
    try:
        return digest(dataset.id, __version__, input_fingerprint(dataset.folder, dataset.options()))
    except (InputError, OSError):  # results outlive their input
        return dataset.id


def dataset_under(root: Path | None, folder: Path, name: str | None = None) -> Dataset:
    """The dataset of a folder, with its results under `root` unless it has a result folder already."""
    dataset = find_dataset(folder, name=name)
    is_new = dataset.id not in registered_ids()
    return find_dataset(folder, name=name, out=root / dataset.id) if root and is_new else dataset


def result_of(text: str, shared: dict[str, Any], artifacts: Iterable[Artifact] = (), **local: Any) -> ToolResult:
    """A tool's result. The user's `data` is all of `shared`, and what must stay `local`."""
    return ToolResult(text=text, data=unmarked(shared) | local, shared=shared, artifacts=list(artifacts))


def figure_artifact(folder: Path, figure: FigureInfo) -> Artifact:
    path = folder / "figures" / f"{figure.name}.png"
    return Artifact(kind="figure", path=path, title=figure.title, caption=figure.caption)


def report_artifact(dataset: Dataset) -> Artifact:
    return Artifact(kind="report", path=dataset.out / "report.html", title="Report")


def dataset_named(name: str | None, context: ToolContext) -> Dataset:
    """By its ID, its result folder or its input folder. Of a folder's open analyses, the one that was used last."""
    follow_runs(context.datasets, context.registered)
    if not name:
        if not context.datasets:
            raise ToolError("No dataset is open. Ask the user for its folder, and give that to scan_dataset.")
        return context.datasets[-1]
    folder = Path(name).expanduser().resolve()
    known = [one for one in context.datasets if name == one.id or folder in (one.folder, one.out)]
    known = known or [one for one in context.datasets if name == one.folder.name]
    if len({one.folder for one in known}) == 1:
        return known[-1]
    if siblings := [one for held in context.datasets for one in analyses_of(held.folder) if one.id == name]:
        return siblings[0]
    if not context.may_open:
        raise ToolError("Only the datasets that the user has opened can be used.", failure="not_allowed")
    if name in registered_ids():
        return load_dataset(name)
    if not folder.is_dir():
        raise ToolError("Give an open dataset, or a folder that exists.", f"{name} is not a folder.")
    return dataset_under(context.results_root, folder)
