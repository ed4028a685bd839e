"""Tools for the tables that nothing reads: their form, and a declaration for the user to accept."""

from fnmatch import fnmatchcase
from typing import Any

from pydantic import ConfigDict

from lb_agent.chat.events import Proposal, ToolResult
from lb_agent.chat.privacy.marks import private, public
from lb_agent.chat.tools.base import OnDataset, Tool, ToolContext, ToolError, open_profile, result_of
from lb_agent.chat.tools.consent import require_consent
from lb_agent.chat.tools.overview import inventory
from lb_assets.errors import InputError
from lb_assets.formats.tables.table import NUMBER, read_text_table
from lb_assets.study.declarations import TableDeclaration
from lb_assets.survey.declarations import toml_lines
from lb_assets.survey.state import DataState
from lb_assets.wording import counted, listing
from lb_assets.workspace.declare import try_declaration

_MAX_TABLES, _MAX_COLUMNS, _ROWS_SHOWN = 5, 20, 8
_HOW_TO_READ = (
    "Columns are described by the table's first rows. The guess is the program's, and may be wrong. If the form "
    "leaves a doubt, ask the user. Then call propose_declaration."
)


class Declare(OnDataset, TableDeclaration):
    model_config = ConfigDict(frozen=False)


def inspect_tables(arguments: OnDataset, context: ToolContext) -> ToolResult:
    """A remote model is told the form of each column, and none of its cells."""
    state = open_profile(arguments.dataset, context).data_state
    views, lines, first_rows = [], [], []
    for unknown in state.unknown_tables[:_MAX_TABLES]:
        guess = unknown.guess
        file = next(one.path for one in state.files if one.path == guess.file or fnmatchcase(one.path, guess.file))
        table = read_text_table(
            state.locate(file), guess.worksheet, first_rows=True, may_repeat=True, header_line=guess.header_row
        )
        columns = [
            (name, [row[place] for row in table.rows]) for place, name in enumerate(table.columns[:_MAX_COLUMNS])
        ]
        views.append(
            {"file": private("path", guess.file), "worksheet": guess.worksheet, "files": unknown.count}
            | {"column_count": len(table.columns), "rows_read": len(table.rows), "seems_data": unknown.seems_data}
            | {"columns": [_column(*column) for column in columns], "guess": _guess(guess)}
        )
        lines.append(f"{unknown.file} {unknown.why}.")
        first_rows.append([row[:_MAX_COLUMNS] for row in table.rows[:_ROWS_SHOWN]])
    shared = {"tables": views, "not_listed": len(state.unknown_tables) - len(views), "note": public(_HOW_TO_READ)}
    return result_of("\n".join(lines) or "No table is unknown.", shared, reasons=lines, first_rows=first_rows)


def propose_declaration(arguments: Declare, context: ToolContext) -> ToolResult:
    """Nothing of the folder as declared is told before the user accepts: a declaration says whose names are private."""
    dataset = open_profile(arguments.dataset, context).dataset
    table = TableDeclaration(**arguments.model_dump(exclude=set(OnDataset.model_fields)))
    try:
        remembered, state = try_declaration(dataset, table)
    except InputError as error:
        raise ToolError("The table cannot be read so. Try other roles, or ask the user.", str(error)) from error
    facts, lines = _as_declared(state, table), toml_lines([table]).strip()
    if not context.conversation_id:
        advice = "The table can be read so. The user accepts that by adding to lb.toml the lines that lb reveal shows."
        text = [*(f"{name}: {fact}" for name, fact in facts.items()), f"To accept, add to {dataset.folder}/lb.toml:"]
        return result_of("\n".join([*text, lines]), {"status": public(advice)})
    about: dict[str, Any] = {"dataset": dataset.id, "folder": dataset.folder, "facts": facts, "listing": lines}
    require_consent(Proposal(kind="declaration", title=f"Declare how {table.file} is read", **about), context)
    context.take_in_hand(dataset := dataset.model_copy(update={"remembered": remembered}))
    context.gateway.learn(dataset, state)
    return result_of(f"{table.file} is declared. The folder has {facts['Samples']}.", inventory(dataset.id, state))


def _column(heading: str, cells: list[str]) -> dict[str, Any]:
    """A table may lack a header. So a heading that could be one of the cells is private, however plain."""
    filled = list(filter(None, cells))
    numbers = [cell for cell in filled if NUMBER.fullmatch(cell)]
    holds = "nothing" if not filled else "numbers" if 2 * len(numbers) > len(filled) else "text"
    if holds == "numbers" and all(cell.isdecimal() for cell in numbers):
        holds = "whole numbers"
    name = private("column", heading) if heading in cells or NUMBER.fullmatch(heading) else heading
    return {"heading": name, "holds": public(holds), "distinct": len(set(filled))}


def _guess(guess: TableDeclaration) -> dict[str, Any]:
    form = guess.model_dump(include={"use", "header_row", "level", "layout", "samples_in"}, exclude_defaults=True)
    roles = [*((name, "key") for name in guess.key), *guess.columns.items()][:_MAX_COLUMNS]
    named = [
        {"column": public(name) if name in "*#" else private("column", name), "role": public(role)}
        for name, role in roles
    ]
    return {"form": public(form), "roles": named}


def _as_declared(state: DataState, table: TableDeclaration) -> dict[str, str]:
    """What the user must check: that the samples are samples, and that no person has become a feature."""
    samples = [sample.sample_id for sample in state.usable]
    parts = [
        part
        for source in state.matrices
        for part in source.parts
        if fnmatchcase(part.file, table.file) or part.file == table.file
    ]
    facts = {
        "Samples": f"{counted(len(samples), 'sample')}, such as {', '.join(samples[:4])}" if samples else "no samples"
    }
    if parts:
        named, key = parts[0].feature_columns, listing(parts[0].id_columns)
        facts["Features"] = f"{listing(named, 4) or f'The names in {key}'}. A remote model may be told these names."
    if state.design.compares:
        facts["Main comparison"] = (
            f"{state.design.case_name} against {state.design.control_name}, by {state.design.label}"
        )
    return facts


TOOLS = (
    Tool(
        "inspect_tables",
        "The form of the tables that scan_dataset calls unknown, and a guess at how to read each.",
        OnDataset,
        inspect_tables,
    ),
    Tool(
        "propose_declaration",
        "Propose how a table is read, for the user to accept. key names what level describes. columns and rows give "
        "roles by name or pattern; * is the rest. A long table needs a key, a feature and a value. value_kind is "
        "raw_counts, abundance, log_abundance or beta. use false leaves it out.",
        Declare,
        propose_declaration,
        measures=False,
    ),
)
