"""The sample and patient IDs of every registered dataset, whether or not it has been run."""

from contextlib import suppress

from pydantic import ValidationError

from lb_assets.errors import InputError
from lb_assets.formats.files import write_text
from lb_assets.stored import Stored
from lb_assets.workspace.home import lb_home
from lb_assets.workspace.listing import input_fingerprint
from lb_assets.workspace.outputs import load_record
from lb_assets.workspace.registry import Dataset, load_dataset, registered_ids
from lb_assets.workspace.stage import read_record
from lb_assets.workspace.state import DataState


class KnownNames(Stored):
    """`inputs` is the key of the files that were last looked at. Names stay when their files go."""

    inputs: str = ""
    names: set[str] = set()


def registered_names() -> set[str]:
    return {name for dataset_id in registered_ids() for name in _names_of(load_dataset(dataset_id))}


def _names_of(dataset: Dataset) -> set[str]:
    path, known = lb_home() / "lookups" / "names" / f"{dataset.id}.json", KnownNames()
    with suppress(FileNotFoundError, ValidationError):
        known = KnownNames.model_validate_json(path.read_bytes())
    try:
        inputs = input_fingerprint(dataset.folder, dataset.options()) if dataset.folder.is_dir() else "gone"
        if inputs != known.inputs:
            known = KnownNames(inputs=inputs, names=known.names | _read_names(dataset, inputs))
            write_text(path, known.model_dump_json())
    except InputError as error:
        raise InputError(f"No query is sent while the sample IDs of {dataset.id} cannot be read. {error}") from error
    return known.names


def _read_names(dataset: Dataset, inputs: str) -> set[str]:
    names, is_current = set(), False
    if record := read_record(dataset, "data_state"):
        with suppress(FileNotFoundError, ValidationError):
            names, is_current = _names_in(load_record(dataset, "data_state", DataState)), record.origin == inputs
    if not is_current and dataset.folder.is_dir():
        from lb_assets.workspace.survey.folder import survey_folder

        state = survey_folder(dataset.folder, dataset.options())
        if state.blockers and not state.samples and not names and any(file.kind == "table" for file in state.files):
            raise InputError(state.blockers[0])
        names |= _names_in(state)
    return names


def _names_in(state: DataState) -> set[str]:
    names = {sample.sample_id for sample in state.samples}
    names |= {sample.cells.get(state.design.patient or "", "") for sample in state.samples}
    names |= {name for source in state.matrices for part in source.parts for name in part.sample_of}
    return names | set(state.sheet.rows_without_data if state.sheet else ())
