"""The private names of a conversation's datasets: IDs, files, folders, and what a sheet says of few people."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from lb_agent.chat.privacy.finder import NameFinder
from lb_agent.chat.privacy.marks import MIN_PEOPLE, Kind
from lb_agent.knowledge.guard import (
    FILE_ENDINGS,
    TABLE_FILE,
    NamesUnknown,
    add_file,
    dataset_names,
    input_key,
    refusal,
    registered_names,
    stored_state,
    surveyed_names,
)
from lb_agent.knowledge.table_names import Names, name_parts
from lb_agent.knowledge.vocabulary import is_plain
from lb_assets.errors import InputError
from lb_assets.formats.genes import gene_symbols
from lb_assets.stages.matrices import CohortIndex
from lb_assets.study.design import Duplicate
from lb_assets.study.matrix_info import TablePart
from lb_assets.survey.state import DataState
from lb_assets.workspace.outputs import current_state, load_record
from lb_assets.workspace.registry import Dataset, dataset_at
from lb_assets.workspace.stage import read_record

_MEASUREMENT = re.compile(r"[<>~+-]?(\d{1,4}|\d*[.,]\d+)([eE][+-]?\d+)?\s?%?")
_FILE_NAME = re.compile(rf"\.(?:{FILE_ENDINGS})$", re.IGNORECASE)
_LONG_WORD = re.compile(r"[^\W\d_]{4,}")


class KnownNames:
    """The private names met so far, and whose each sample is. `remembered` keeps them for later turns.

    `read` raises an error while any names cannot be read, so that nothing is sent.
    """

    def __init__(self, remembered: dict[str, dict[str, Kind]]) -> None:
        self.finder = NameFinder()
        self.people: dict[str, dict[str, str]] = {}  # by folder: all its analyses are of the same people
        self.folder_ids: dict[str, str] = {}  # by the ID of an analysis
        self._remembered = remembered
        self._unread: dict[str, Dataset] = {}
        self._read: dict[str, tuple[Dataset, str]] = {}
        self._paths: dict[str, bool] = {}  # whether each has been read
        self._knows_registry = False

    def learn(self, dataset: Dataset, state: DataState | None = None) -> None:
        self.finder.add(place_names(dataset))
        self._unread[dataset.id] = dataset
        if state is not None:
            try:
                self._read_dataset(dataset, state)
            except NamesUnknown:  # a local model can go on; `read` raises it again
                self.finder.add(private_names(state))

    def learn_path(self, name: str) -> None:
        """Read this folder or table too: the sentence that first names it may name its samples."""
        self._paths.setdefault(name, False)

    def notice_changes(self) -> None:
        for key, (dataset, inputs) in self._read.items():
            try:
                is_changed = input_key(dataset) != inputs
            except InputError:
                is_changed = True
            if is_changed:
                self._unread.setdefault(key, dataset)

    def notice_duplicates(self) -> None:
        """Samples that an analysis has found to be one person's count as one."""
        for dataset, _ in self._read.values():
            if read_record(dataset, "matrices"):
                key = dataset.folder_id
                self.people[key] = _merged_people(
                    self.people[key], load_record(dataset, "matrices", CohortIndex).duplicates
                )

    def read(self) -> None:
        for dataset in list(self._unread.values()):
            try:
                self._read_dataset(dataset, current_state(dataset) if dataset.folder.is_dir() else None)
            except (InputError, OSError) as error:
                raise refusal(dataset.folder, error) from error
        for name in [name for name, is_read in self._paths.items() if not is_read]:
            try:
                self._read_path(Path(os.path.expanduser(name)))  # noqa: PTH111  (the method raises for an unknown user)
            except (InputError, OSError) as error:
                raise refusal(name, error) from error
            self._paths[name] = True
        if not self._knows_registry:
            for key in self._remembered.keys() - self._read.keys():
                self.finder.add(self._remembered[key])
            self.finder.add(dict.fromkeys(registered_names(), "sample"))
            self._knows_registry = True

    def _read_dataset(self, dataset: Dataset, state: DataState | None) -> None:
        last, listed = stored_state(dataset), Names()
        if state is not None and dataset.folder.is_dir():
            listed = dataset_names(dataset, state)
        elif dataset.id not in self._remembered and not (last and _was_read_whole(last)):
            raise NamesUnknown("The folder is gone. Restore it, or start a conversation without it.")
        state = state or last or DataState(folder=dataset.folder, options={})
        earlier = (private_names(last) if last else {}) | self._remembered.get(dataset.id, {})
        public = _shared_classes(state) | listed.features
        names = {name: kind for name, kind in earlier.items() if name not in public} | private_names(state, listed)
        self.finder.add(names)
        self._remembered[dataset.id] = {name: kind for name, kind in names.items() if kind != "feature"}
        self._read[dataset.id] = dataset, input_key(dataset)
        self._unread.pop(dataset.id, None)
        # Options that name another patient column must not make more people of the same samples.
        self.folder_ids[dataset.id] = folder_id = dataset.folder_id
        patients = {s: key for s, key in self.people.get(folder_id, {}).items() if key.startswith("patient")}
        self.people[folder_id] = people_of(state) | patients

    def _read_path(self, path: Path) -> None:
        if os.path.isfile(path) and TABLE_FILE.search(path.name):  # noqa: PTH113  (the method raises for a long name)
            if not any(path.resolve().is_relative_to(dataset.folder) for dataset, _ in self._read.values()):
                add_file(listed := Names(), path)
                self.finder.add(private_names(DataState(folder=path.parent, options={}), listed))
        elif os.path.isdir(path) and not Path.home().is_relative_to(path.resolve()):  # noqa: PTH112
            dataset = dataset_at(path)
            if dataset.id not in self._read:
                self.finder.add(place_names(dataset))
                self._read_dataset(dataset, current_state(dataset) if dataset.folder.is_dir() else None)


def _was_read_whole(state: DataState) -> bool:
    """Whether the survey kept every name in the folder. It warns of the rows that it leaves out."""
    has_unread_tables = any(file.status == "ignored" and TABLE_FILE.search(file.path) for file in state.files)
    return not (state.blockers or state.warnings or has_unread_tables)


def people_of(state: DataState) -> dict[str, str]:
    """A key for each sample's person. In a table that may lie the other way, a feature may be one person."""
    study = state.study
    patients = {sample.sample_id: study.patient_id(sample.sample_id) for sample in study.samples}
    patients |= {sample: "unsure" for part in unsure_tables(state) for sample in part.sample_of.values()}
    return {sample: f"patient {patient}" if patient else f"sample {sample}" for sample, patient in patients.items()}


def _merged_people(people: dict[str, str], duplicates: Iterable[Duplicate]) -> dict[str, str]:
    """The keys of `people_of`, with one for both samples of each duplicate."""
    members = defaultdict(list)
    for sample, person in (people := dict(people)).items():
        members[person].append(sample)
    for duplicate in duplicates:
        kept, merged = (people.get(sample) for sample in duplicate.samples)
        if kept and merged and kept != merged:
            people |= dict.fromkeys(members[merged], kept)
            members[kept] += members.pop(merged)
    return people


def unsure_tables(state: DataState) -> list[TablePart]:
    return [part for source in state.matrices for part in source.parts if part.may_be_samples]


def shared_values(state: DataState, column: str) -> set[str]:
    """The cells of a column that at least five of the analysed people have."""
    people, holders = people_of(state), defaultdict(set)
    for sample in state.usable:
        holders[sample.cells.get(column, "")].add(people[sample.sample_id])
    return {value for value, persons in holders.items() if value and len(persons) >= MIN_PEOPLE}


def place_names(dataset: Dataset) -> dict[str, Kind]:
    """The dataset's ID, and the names of its folders and of the files that its options name."""
    options = [
        value for _, stated in dataset.remembered for value in (stated if isinstance(stated, list) else [stated])
    ]
    paths = [dataset.folder, dataset.out, *(value for value in options if isinstance(value, Path))]
    names: dict[str, Kind] = {name: "path" for path in paths for name in _file_names(path.name)}
    names[dataset.id] = names[dataset.folder_id] = "dataset"
    if dataset.name and not is_plain(dataset.name):
        names[dataset.name] = "dataset"
    return names


def private_names(state: DataState, listed: Names | None = None) -> dict[str, Kind]:
    """The names of the survey, and those `listed` in the files. Later kinds win: an ID that is a stem is an ID."""
    listed = listed or surveyed_names(state)
    paths = [*(file.path for file in state.files), *filter(_FILE_NAME.search, listed.cells)]
    files = [name for path in paths for part in re.split(r"[/\\]", path) for name in _file_names(part)]
    samples = _sample_ids(state)
    patients = [state.study.patient_id(sample.sample_id) or "" for sample in state.samples]
    columns = {column for sample in state.samples for column in sample.cells}
    classes = _shared_classes(state)
    folded_classes = {name.casefold() for name in classes}
    others = {cell for cell in listed.cells if cell.casefold() not in folded_classes}
    cells = {cell for sample in state.samples for cell in sample.cells.values()} - classes | others
    cells = {cell for cell in cells if not _MEASUREMENT.fullmatch(cell) and not is_plain(cell)}
    words = [word for name in (*samples, *patients, *listed.ids - classes) for word in _LONG_WORD.findall(name)]
    words += _capitalised(files)
    # A gene that a cell mentions is nobody's name. A short symbol may be somebody's initials or code, as MAX or C3.
    genes = {symbol for symbol in gene_symbols() if len(symbol) > 3}
    words += [word for word in _capitalised(cells) if word not in genes]
    cells -= genes
    by_kind: list[tuple[Kind, Iterable[str]]] = [
        ("feature", [name for part in unsure_tables(state) for name in part.may_be_samples]),
        ("value", [*(word for word in words if not is_plain(word)), *cells]),
        ("column", [column for column in columns if not is_plain(column)]),
        ("path", [name for name in files if name not in classes]),
        ("sample", listed.ids - classes),
        (
            "person",
            [*(name for name in _person_names(listed.people) if name.casefold() not in folded_classes), *patients],
        ),
        ("sample", samples),
    ]
    return {name: kind for kind, names in by_kind for name in names if name}


def _person_names(people: Iterable[str]) -> set[str]:
    """Each name and its parts, with the halves of a double name, and with the s of a genitive."""
    parts = name_parts(people)
    parts |= {half for part in parts for half in re.split(r"[-.'\u2019]", part) if half.isalpha() and len(half) > 2}
    return parts | {f"{part}s" for part in parts if part.isalpha() and len(part) > 3 and not is_plain(f"{part}s")}


def _shared_classes(state: DataState) -> set[str]:
    """The classes of the label whose names may leave."""
    classes, samples = shared_values(state, state.design.label) if state.design.label else set(), _sample_ids(state)
    return {name for name in classes if is_plain(name) or not _is_like_an_id(name, samples)}


def _capitalised(names: Iterable[str]) -> list[str]:
    return [word for name in names for word in _LONG_WORD.findall(name) if word[0].isupper()]


def _sample_ids(state: DataState) -> list[str]:
    samples = [sample.sample_id for sample in state.samples]
    samples += [name for source in state.matrices for part in source.parts for name in part.sample_of]
    return samples + (state.sheet.names_without_data if state.sheet else [])


def _is_like_an_id(name: str, samples: list[str]) -> bool:
    """Whether a class may be one person, as five samples are that no patient column joins."""
    return bool(re.search(r"\d{3}", name)) or any(name.casefold() in sample.casefold() for sample in samples)


def _file_names(name: str) -> Iterator[str]:
    yield from (form for form in (name, name.partition(".")[0]) if not is_plain(form))
