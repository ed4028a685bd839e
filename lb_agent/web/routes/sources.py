"""Find a folder, add it, scan it, and correct its options. Nothing is computed or written to it."""

import os
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel, Field

from lb_agent.autopilot.ledger import Plan
from lb_agent.chat.memory.conversations import (
    held_by_others,
    list_conversations,
    load_conversation,
    rename_conversation,
)
from lb_agent.chat.memory.store import Conversation
from lb_agent.web.backend.failures import with_failures
from lb_agent.web.backend.scans import Scan
from lb_agent.web.backend.tables import Paging, TablePage, page_of
from lb_agent.web.routes.context import (
    SESSION,
    Body,
    Server,
    TheServer,
    TheSession,
    TheSource,
    UserPath,
    as_not_found,
    find_source,
    make_own,
)
from lb_agent.web.routes.sessions import Source, describe_source
from lb_assets.errors import InputError
from lb_assets.formats.genome import natural_order
from lb_assets.formats.tables.table import read_text_table
from lb_assets.formats.tables.table_cells import table_parts
from lb_assets.options import Options, folder_options, parse_options
from lb_assets.study.declarations import StatedTables, UnknownTable, parse_table
from lb_assets.workspace.declare import try_declaration
from lb_assets.workspace.outputs import current_state
from lb_assets.workspace.registry import (
    Dataset,
    branch,
    find_dataset,
    is_result_folder,
    load_dataset,
    registered_ids,
    remembered_options,
    require_own_folder,
    unused_name,
)
from lb_assets.workspace.sources import require_outside

router = APIRouter(tags=["sources"])
_MAX_ENTRIES, _HEAD_ROWS = 500, 5
OptionValues = Annotated[dict[str, Any], Field(description="The options of lb run. Null forgets one.")]


class Folder(BaseModel):
    """The first 500 of each, by name, without hidden ones."""

    path: Path
    parent: Path | None
    home: Path
    folders: list[str]
    files: list[str]
    folder_count: int
    file_count: int


class NewSource(Body):
    path: UserPath
    name: str | None = Field(default=None, description="One of the folder's analyses, as in --name.")
    out: UserPath | None = None
    options: OptionValues = Field(default={})


class OptionChange(Body):
    options: OptionValues


class Exclusion(Body):
    samples: list[str] = Field(min_length=1)
    excluded: bool = True


class KnownSource(Source):
    session: str | None = Field(description="The latest session outside the trash that has it.")


class NewDeclaration(Body):
    table: dict[str, Any] = Field(description="The keys of a [[table]] of lb.toml.")


class Declarations(BaseModel):
    unknown: list[UnknownTable]
    accepted: StatedTables


class TableHead(BaseModel):
    """The first 500 columns of the first 5 rows."""

    worksheet: str | None
    worksheets: list[str]
    columns: list[str]
    column_count: int
    rows: list[list[str]]


class Watching(Body):
    watched: bool


class Goal(Body):
    goal: str | None = Field(default=None, max_length=2000, description="It is remembered. An empty one is forgotten.")


@router.get("/api/folders")
def browse_folders(path: Annotated[UserPath | None, Query()] = None) -> Folder:
    """By default, the folder in which lb ui was started. Only names are given."""
    if not (folder := Path(path or Path.cwd())).is_dir():
        raise HTTPException(404, f"{folder} is not a folder.")
    with os.scandir(folder) as entries:
        found = {one.name: _is_folder(one) for one in entries if one.name.isprintable() and one.name[0] != "."}
    names = sorted(found, key=lambda name: natural_order(name.casefold()))
    folders, files = [name for name in names if found[name]], [name for name in names if not found[name]]
    return Folder(
        path=folder,
        parent=next(iter(folder.parents), None),
        home=Path.home(),
        folders=folders[:_MAX_ENTRIES],
        files=files[:_MAX_ENTRIES],
        folder_count=len(folders),
        file_count=len(files),
    )


@router.get("/api/options")
def list_options() -> dict[str, str]:
    """Every option of a source, with what it does."""
    return {name: field.description or "" for name, field in Options.model_fields.items()}


@router.get("/api/datasets")
def list_datasets() -> list[KnownSource]:
    """All that have been run or given to lb add. Add one to a session by its folder, name and out."""
    sessions = (load_conversation(info.id) for info in reversed(list_conversations()))
    holders = {dataset.id: session.id for session in sessions for dataset in session.datasets}
    return [
        KnownSource(**dict(describe_source(load_dataset(one))), session=holders.get(one)) for one in registered_ids()
    ]


@router.patch("/api/datasets/{dataset_id}")
def watch_dataset(dataset_id: str, body: Watching) -> Source:
    with as_not_found():
        dataset = load_dataset(dataset_id)
    dataset.pause(not body.watched)
    return describe_source(dataset)


@router.get(f"{SESSION}/sources")
def list_sources(session: TheSession) -> list[Source]:
    return [describe_source(dataset) for dataset in session.datasets]


@router.post(f"{SESSION}/sources", status_code=201)
@router.post(f"{SESSION}/dataset", status_code=201, summary="Choose Dataset")
def add_source(session: TheSession, body: NewSource, server: TheServer) -> Source:
    """It becomes the source in hand. The sensors do not see it before its first run.

    If another session has the folder's unnamed analysis, this one gets a new analysis, unless `name` or `out` asks
    for the same one.
    """
    if Path(body.path).is_file():
        raise InputError(f"{body.path} is a file. Add the folder that holds it.")
    with server.editing(session) as current:
        others = held_by_others(current.id)
        dataset = _new_source(body, current, others)
        if _disagrees(dataset, _changed(dataset, body.options), others):
            if body.name:
                raise HTTPException(409, f"Another study has {dataset.title}, set up otherwise. Choose another name.")
            is_taken = any(one.out == dataset.out for one in others)
            dataset = branch(dataset, unused_name(dataset, "study", others), out=None if is_taken else dataset.out)
        require_outside(dataset.out, [dataset.folder])
        require_own_folder(dataset.out, dataset)
        dataset = dataset.model_copy(update={"remembered": _changed(dataset, body.options), "side_of": None})
        if dataset.former_ids and is_result_folder(dataset.out) and not dataset.is_locked():
            with dataset.lock():  # the result folder passes to the folder's new place
                pass
        former = (dataset.id, *(dataset.former_ids or ()))
        current.datasets = [*(one for one in current.datasets if one.id not in former), dataset]
    if not session.title:
        rename_conversation(session.id, dataset.id if dataset.folder.name.isspace() else dataset.title or "/")
    return describe_source(dataset)


@router.patch(f"{SESSION}/sources/{{selector}}")
def change_options(session: TheSession, selector: str, body: OptionChange, server: TheServer) -> Scan:
    """Confirm or correct the label with `label`, `case` and `control`. The options hold from the next run.

    If another session has this analysis too, the change makes a new one, whose ID is the answer's `source`.
    """
    return _remember(session, selector, server, lambda dataset: _changed(dataset, body.options))


@router.post(f"{SESSION}/exclusions")
def exclude_samples(session: TheSession, dataset: TheSource, body: Exclusion, server: TheServer) -> Scan:
    """Add samples to the option `exclude`, or take them off it. What else it names stays."""
    return _remember(session, dataset.id, server, lambda own: _excluding(own, body))


@router.get(f"{SESSION}/declarations")
def list_declarations(dataset: TheSource, server: TheServer) -> Declarations:
    """The tables that nothing reads, each with a guess, and the declarations that were accepted."""
    unknown = server.scans.last(dataset).state.unknown_tables
    return Declarations(unknown=unknown, accepted=dataset.remembered.declare or [])


@router.post(f"{SESSION}/declarations")
def declare_table(session: TheSession, dataset: TheSource, body: NewDeclaration, server: TheServer) -> Scan:
    """It joins the option `declare`, unless the table cannot be read so. The folder is not written to."""
    table = parse_table(body.table, "The declaration")
    return _remember(session, dataset.id, server, lambda own: try_declaration(own, table)[0])


@router.get(f"{SESSION}/scan/head")
def read_table_head(
    dataset: TheSource,
    server: TheServer,
    file: str,
    worksheet: str | None = None,
    header_row: Annotated[int | None, Query(ge=1)] = None,
) -> TableHead:
    """The start of one of the folder's tables, to declare it by. A pattern gives the first that fits."""
    state = server.scans.last(dataset).state
    names = [entry.path for entry in state.files]
    if not (fitting := [file] if file in names else [name for name in names if fnmatchcase(name, file)]):
        raise HTTPException(404, f"The folder has no file {file!r}.")
    parts = table_parts(path := state.locate(fitting[0]))
    part = worksheet if worksheet in parts else parts[0]
    table = read_text_table(path, part, first_rows=True, may_repeat=True, header_line=header_row)
    return TableHead(
        worksheet=part,
        worksheets=[one for one in parts if one],
        columns=table.columns[:_MAX_ENTRIES],
        column_count=len(table.columns),
        rows=[row[:_MAX_ENTRIES] for row in table.rows[:_HEAD_ROWS]],
    )


@router.delete(f"{SESSION}/sources/{{selector}}")
def remove_source(session: TheSession, selector: str, server: TheServer) -> list[Source]:
    """From this session only. No file is deleted."""
    with server.editing(session) as current:
        current.datasets.remove(find_source(current, selector))
    return list_sources(current)


@router.delete(f"{SESSION}/sources")
def remove_sources(session: TheSession, server: TheServer) -> list[Source]:
    """From this session only. No file is deleted."""
    with server.editing(session) as current:
        current.datasets = []
    return []


@router.post(f"{SESSION}/scan")
def scan_source(dataset: TheSource, server: TheServer, include_plan: bool = True) -> Scan:
    """Look at the folder as it is now."""
    scanned = server.scans.fresh(dataset)
    planned = scanned.with_plan() if include_plan else scanned.scan
    return with_failures(scanned).scan.model_copy(update={"plan": planned.plan, "results": planned.results})


@router.get(f"{SESSION}/scan")
def last_scan(dataset: TheSource, server: TheServer) -> Scan:
    """Without a plan."""
    return with_failures(server.scans.last(dataset)).scan


@router.get(f"{SESSION}/scan/samples")
def scanned_samples(dataset: TheSource, server: TheServer, query: Paging) -> TablePage:
    return page_of(with_failures(server.scans.last(dataset)).samples, query)


@router.get(f"{SESSION}/scan/files")
def scanned_files(dataset: TheSource, server: TheServer, query: Paging) -> TablePage:
    return page_of(with_failures(server.scans.last(dataset)).files, query)


@router.post(f"{SESSION}/plan")
def plan_source(session: TheSession, dataset: TheSource, server: TheServer, body: Goal | None = None) -> Plan:
    """What is left to run."""
    if body and body.goal is not None:
        scan = change_options(session, dataset.id, OptionChange(options={"goal": body.goal or None}), server)
    else:
        scan = scan_source(dataset, server)
    if not scan.plan:
        raise HTTPException(409, "A run is under way on this dataset. Plan again when it has ended.")
    return scan.plan


def _remember(session: Conversation, selector: str, server: Server, change: Callable[[Dataset], Options]) -> Scan:
    """Give a source the options that `change` makes of it."""
    with server.editing(session) as current:
        server.jobs.require_idle(dataset := find_source(current, selector))
        if change(dataset) != dataset.remembered:
            dataset = make_own(current, dataset)
            dataset.remembered = change(dataset)
    return scan_source(dataset, server)


def _excluding(dataset: Dataset, change: Exclusion) -> Options:
    if split := [sample for sample in change.samples if "," in sample]:
        raise InputError(f"{split[0]!r} has a comma, and so cannot be excluded by name. Give --exclude COLUMN=VALUE.")
    rules = [rule for rule in dataset.options().exclude or [] if rule not in change.samples]
    rules += change.samples if change.excluded else []
    # An empty list, unlike none, beats the folder's lb.toml.
    options = _changed(dataset, {"exclude": rules if rules or folder_options(dataset.folder).exclude else None})
    if change.excluded and (blockers := current_state(dataset.model_copy(update={"remembered": options})).blockers):
        raise InputError(blockers[0])
    return options


def _new_source(body: NewSource, session: Conversation, others: list[Dataset]) -> Dataset:
    """The analysis that a request means, before its options. `others` are those of the other sessions."""
    asked = find_dataset(Path(body.path), name=body.name, out=Path(body.out) if body.out else None)
    is_open = body.name is None and not body.out  # any analysis of the folder will do
    for own in reversed(session.datasets):
        if own.id == asked.id or (is_open and own.folder == asked.folder and not own.side_of):
            return own.model_copy(update={"out": asked.out}) if body.out else own
    if not (held := next((one for one in others if one.id == asked.id), None)):
        return asked
    if is_open:
        return branch(held, unused_name(held, "study", others))
    return asked if body.out else held


def _disagrees(dataset: Dataset, options: Options, others: list[Dataset]) -> bool:
    """Whether other sessions have this analysis, but with another result folder or other options."""
    if not (sharing := [one for one in others if one.id == dataset.id]):
        return False
    agreed = [one.remembered for one in sharing]
    if dataset.exists():  # the options of its results, though a study has changed its own since
        agreed.append(remembered_options(dataset.id, dataset.out))
    return options not in agreed or all(one.out != dataset.out for one in sharing)


def _changed(dataset: Dataset, values: dict[str, Any]) -> Options:
    """Its remembered options with these values. Paths are relative to its folder."""
    stated = parse_options(values, base=dataset.folder, source="Options")
    forgotten = {name.replace("-", "_"): None for name, value in values.items() if value is None}
    return stated.over(dataset.remembered.model_copy(update=forgotten))


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:
        return False
