"""Accept a declaration of a table. It is kept among the analysis's options, so the input folder stays as it is."""

from lb_assets.errors import InputError
from lb_assets.options import Options
from lb_assets.study.declarations import TableDeclaration
from lb_assets.survey.state import DataState
from lb_assets.workspace.outputs import current_state
from lb_assets.workspace.registry import Dataset


def try_declaration(dataset: Dataset, table: TableDeclaration) -> tuple[Options, DataState]:
    """The options to remember for this declaration, and what the folder holds under them. Nothing is written.

    Raises `InputError` if the table still cannot be read, or if the folder could be analysed before and now cannot.
    """
    remembered = dataset.remembered.declaring(table)
    state = current_state(dataset.model_copy(update={"remembered": remembered}))
    for unknown in state.unknown_tables:
        if (unknown.guess.file, unknown.guess.worksheet) == (table.file, table.worksheet):
            raise InputError(f"Declared so, {table.file} is still not read: it {unknown.why}.")
    leads_nowhere = table.use and not (state.samples or state.unknown_tables)
    if state.blockers and (leads_nowhere or not current_state(dataset).blockers):
        raise InputError(state.blockers[0])
    return remembered, state
