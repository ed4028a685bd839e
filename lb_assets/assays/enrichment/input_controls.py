"""Find the input and IgG controls of a pull-down, set them aside, and pair them with their samples."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from pathlib import PurePosixPath

from lb_assets.assay.readers import Folder, Notes
from lb_assets.assays.enrichment.protocols import (
    ANTIBODY_COLUMN,
    INPUT,
    MOCK,
    PULLED_DOWN,
    WHOLE_GENOME,
    input_files,
    protocol_named,
    protocols_in,
    without_library_words,
)
from lb_assets.study.model import Sample, Study
from lb_assets.study.names import squash, words
from lb_assets.wording import listing

_SHORT_FOR_INPUT = re.compile(r"(?<![a-z\d])(ic|inp?)(?![a-z])", re.IGNORECASE)
_ISOTYPE = re.compile(r"(?<![a-z])ig[adm](?![a-z])", re.IGNORECASE)  # beside these, IgG is a patient's myeloma
_POOL = re.compile(r"pool", re.IGNORECASE)
_NOT_PULLED = re.compile(r"none|no|control|ctrl|(un|non|not)enriched|(no|non|pre)ip")
_FILLER = re.compile(
    r"[\d.]+ ?%|\b((cf|g)?dna|chromatin|genomic|total|library|sample|control|matched|pool(ed)?)\b", re.IGNORECASE
)
_CAMEL_CASE = re.compile(r"(?<=[A-Za-z])(?=Input)|(?<=[Ii]nput)(?=[A-Z])|(?<=^ip)(?=[A-Z])")
_FLAG_COLUMN = re.compile(r"(is )?input( control)?")
_YES, _NO = ("yes", "y", "true", "t", "1"), ("no", "n", "false", "f", "0")
_ID_COLUMN = re.compile(r"\b(id|sample|library|name)\b")
_LINK_COLUMN = re.compile(r"\b(input|igg|control|ctrl)\b")
_MOST_WORDS = 5  # a longer cell is a description, as of a protocol


def set_aside_inputs(study: Study, folder: Folder) -> tuple[Study, Notes]:
    """Exclude the controls, unless they are all that there is or the options ask for them."""
    if folder.options.enrichment == WHOLE_GENOME or _are_asked_for(folder):
        return study, Notes()
    study = _with_input_tracks_apart(study)
    study = study.with_samples(  # a library and its input may have had a row each, under one ID
        sample.changed(cells={column: cell for column, cell in sample.cells.items() if not INPUT.fullmatch(cell)})
        for sample in study.usable
        if f"{sample.sample_id}_input" in study.by_id
    )
    study = _with_input_tables_joined(study, folder.path.name)
    inputs, mocks = _find_controls(study, folder)
    names = [sample.sample_id for sample in inputs + mocks]
    if len(names) in (0, len(study.usable)):
        return study, Notes()
    # The two kinds have backgrounds of their own, so mocks serve only where there is no input.
    used, spare = (inputs, mocks) if inputs else (mocks, [])
    controls = [sample.excluded("an input control, and no sample", control="input") for sample in used]
    controls += [s.excluded("an IgG or mock control, which is not needed beside the inputs") for s in spare]
    warning = (
        f"{listing(names)}: taken for input controls, and not compared. If they are samples, pass "
        f"--enrichment {WHOLE_GENOME}."
    )
    return study.with_samples(controls), Notes((warning,))


def pair_inputs(study: Study) -> Study:
    """Give each input its samples, once the design is read. One that is nobody's, or several people's, is a pool."""
    inputs = [sample for sample in study.samples if sample.control == "input"]
    if not inputs:
        return study
    design, others = study.design, [sample for sample in study.samples if sample.control != "input"]

    def draw(sample: Sample) -> list[str]:
        patient = sample.cells.get(design.patient or "")
        return [f"{patient}\t{sample.cells.get(design.time or '')}"] if patient else []

    def stems(sample: Sample) -> list[str]:
        return [without_library_words(name) for name in _names(sample) + _short_cells(sample, _names_a_library)]

    def named(sample: Sample) -> list[str]:
        return _links(sample, lambda _: True)

    def specimen(sample: Sample) -> list[str]:
        return [sample.cells.get(column or "", "")]

    column = _specimen_column(inputs, others)
    # Pairs of keys, of the input and of its samples, the most trusted first.
    keys = [(_names, _links), (_stem, _stem), (draw, draw), (stems, stems)]
    keys += [(named, _names), (_names, named), (specimen, specimen)]
    indexes = [(of_input, _index(others, of_sample)) for of_input, of_sample in keys]
    paired = []
    for control in inputs:
        matches = ([s for key in of_input(control) for s in index.get(key, [])] for of_input, index in indexes)
        served = next(filter(None, matches), [])
        people = {sample.cells.get(design.patient or "") or _stem(sample)[0] for sample in served}
        usable = list(dict.fromkeys(sample.sample_id for sample in served if sample.status == "ok"))
        if len(people) != 1 or _POOL.search(control.sample_id):
            paired.append(control.excluded("an input control of no one sample, and taken for a pool", control_for=[]))
        elif usable:
            paired.append(control.excluded(f"the input control of {listing(usable)}", control_for=usable))
        else:
            paired.append(control.excluded("the input control of a sample that is not analysed", control=None))
    return study.with_samples(paired)


def _find_controls(study: Study, folder: Folder) -> tuple[list[Sample], list[Sample]]:
    """The inputs, and the IgG or mock pull-downs. Weak marks count only where something shows a pull-down."""
    samples, ids, options = list(study.usable), set(study.by_id), folder.options
    names = {sample.sample_id: list(map(_spaced, _names(sample))) for sample in samples}
    for sample in (sample for sample in samples if len(sample.tables) == 1):
        names[sample.sample_id].append(PurePosixPath(sample.tables[0]).name)
    folders = {sample.sample_id: _folders(sample) for sample in samples}
    if any(PULLED_DOWN.search(name) or protocol_named(name) for own in folders.values() for name in own):
        names = {sample: own + folders[sample] for sample, own in names.items()}
    columns = _describing_columns(samples, ids)
    texts = {text for own in (*names.values(), *(cells.values() for cells in columns.values())) for text in own}
    context = [*texts, folder.path.name, *(source.title for source in study.matrices)]
    context = [text for text in context if text != "IP" or "OP" not in texts]  # inpatients and outpatients
    is_pull_down = bool(options.enrichment or any(map(protocol_named, options.assay or ()))) or any(
        map(_names_a_pull_down, context)
    )
    inputs: set[str] = set()
    mocks: set[str] = set()
    for column, cells in columns.items():
        found, mocked = _marked_in(column, cells, is_pull_down=is_pull_down)
        inputs |= found if len(found) < len(samples) else set()
        mocks |= mocked
    inputs |= _marked_by_name(INPUT, names, samples, is_pull_down=is_pull_down)
    if is_pull_down:
        inputs |= _implied_inputs(samples, names, by_links=not inputs)
        if not any(map(_ISOTYPE.search, texts)):
            mocks |= _marked_by_name(MOCK, names, samples, is_pull_down=True)
    return [s for s in samples if s.sample_id in inputs - mocks], [s for s in samples if s.sample_id in mocks]


def _describing_columns(samples: list[Sample], ids: set[str]) -> dict[str, dict[str, str]]:
    """The short cells of each column, by sample. A cell such as `S1_input` names a control, and describes nothing."""
    columns: dict[str, dict[str, str]] = defaultdict(dict)
    for sample in samples:
        for column, cell in sample.cells.items():
            if len(cell.split()) <= _MOST_WORDS and not (_is_link(column) and cell in ids and not cell.isdigit()):
                columns[column][sample.sample_id] = cell
    return columns


def _marked_in(column: str, cells: dict[str, str], *, is_pull_down: bool) -> tuple[set[str], set[str]]:
    """The inputs and the mock pull-downs that one column shows. `input too low` and a myeloma's `IgG` show none."""
    distinct = set(cells.values())
    if _FLAG_COLUMN.fullmatch(words(column)) and all(cell.casefold() in _YES + _NO for cell in distinct):
        is_telling = is_pull_down or words(column) != "input"
        return {sample for sample, cell in cells.items() if is_telling and cell.casefold() in _YES}, set()
    marked = {cell for cell in distinct if INPUT.search(cell)}
    pulled = {cell for cell in distinct - marked if _names_a_pull_down(cell) or squash(cell) == "enriched"}
    stems = {"", *map(without_library_words, distinct - marked)} if marked else set()
    inputs = {cell for cell in marked if without_library_words(_FILLER.sub("", cell)) in stems}
    if _is_link(column) and marked == distinct:  # it says which control each sample has
        inputs = set()
    elif pulled and not _is_link(column):
        inputs = marked
    mocks = set()
    if is_pull_down and (pulled or marked or ANTIBODY_COLUMN.fullmatch(words(column))):
        inputs |= {cell for cell in distinct if _NOT_PULLED.fullmatch(squash(cell))}
        mocks = {cell for cell in distinct if MOCK.search(cell)}
    return {s for s, cell in cells.items() if cell in inputs}, {s for s, cell in cells.items() if cell in mocks}


def _marked_by_name(
    mark: re.Pattern[str], names: dict[str, list[str]], samples: list[Sample], *, is_pull_down: bool
) -> set[str]:
    """A name such as `input_A7` is a sample's own, unless something pairs it or sets it apart from the others."""
    everywhere = set.intersection(*map(set, names.values())) if names else set()
    marks = {
        sample: [name for name in own if name not in everywhere and mark.search(name)] for sample, own in names.items()
    }
    marked, others = [s for s in samples if marks[s.sample_id]], [s for s in samples if not marks[s.sample_id]]
    stems = _index(others, _stem)
    certain = {s.sample_id for s in marked if _stem(s)[0] in stems or any(map(mark.fullmatch, marks[s.sample_id]))}
    if not is_pull_down or not marked:
        return certain
    linked = {name for sample in others for name in _links(sample)}

    def stands_apart(sample: Sample) -> bool:
        rest = _stem(sample)[0]
        is_pool = not rest or rest.isdigit() or _POOL.search(rest) or rest in map(squash, sample.cells.values())
        has_a_row_alike = any(other.cells and other.cells.keys() <= sample.cells.keys() for other in others)
        return bool(is_pool or not has_a_row_alike or linked.intersection(_names(sample)))

    are_named = any(_names_a_pull_down(n) for s in others for n in names[s.sample_id] if n not in everywhere)
    if certain or are_named or _specimen_column(marked, others) or any(map(stands_apart, marked)):
        return {sample.sample_id for sample in marked}
    return set()


def _implied_inputs(samples: list[Sample], names: dict[str, list[str]], *, by_links: bool) -> set[str]:
    """Those that others name as their input, `S1_IC` beside `S1`, and whole genomes in a table of pull-downs."""
    partners, has_antibodies = _index(samples, _stem), any(map(_antibody, samples))
    linked = {name for s in samples for name in _links(s, lambda column: bool(INPUT.search(column))) if by_links}
    named_as_control = {name for sample in samples for name in _links(sample) if has_antibodies}
    texts = {s.sample_id: names[s.sample_id] + _short_cells(s, _names_a_library) for s in samples}
    pulled_tables = {table for s in samples if _protocols(texts[s.sample_id]) - {WHOLE_GENOME} for table in s.tables}
    whole_genomes = {
        sample for sample, own in texts.items() if _protocols(INPUT.sub("", t) for t in own) == {WHOLE_GENOME}
    }
    return {
        sample.sample_id
        for sample in samples
        if not linked.isdisjoint(_names(sample))
        or (not _antibody(sample) and not named_as_control.isdisjoint(_names(sample)))
        or (len(partners.get(_stem(sample)[0], [])) > 1 and any(map(_SHORT_FOR_INPUT.search, _names(sample))))
        or (sample.sample_id in whole_genomes and not sample.reads and pulled_tables & set(sample.tables))
    }


def _specimen_column(inputs: list[Sample], others: list[Sample]) -> str | None:
    """A column, whatever it is called, in which each input has a cell of its own that some other library shares."""
    for column in inputs[0].cells if len(inputs) > 1 else ():
        cells = {sample.cells.get(column) for sample in inputs} - {None}
        if len(cells) == len(inputs) and cells <= {sample.cells.get(column) for sample in others}:
            return column
    return None


def _are_asked_for(folder: Folder) -> bool:
    """As a class or a subset, or for their copy number."""
    options = folder.options
    chosen = [*(options.case or []), *(options.control or []), *(options.subset or [])]
    is_named = any(INPUT.fullmatch(value.rpartition("=")[2]) for value in chosen)
    return is_named or [squash(name) for name in options.assay or ()] == ["copynumber"]


def _with_input_tracks_apart(study: Study) -> Study:
    """A sample's name may stand for the tracks of its library and of its input."""
    samples = dict(study.by_id)
    for sample in (samples[name] for name in study.sheet):
        if marked := input_files(file.name for file in sample.files if file.kind == "track"):
            name = f"{sample.sample_id}_input"
            control = samples.get(name) or Sample(sample_id=name)
            samples[name] = control.changed(files=control.files + [f for f in sample.files if f.name in marked])
            samples[sample.sample_id] = sample.changed(files=[f for f in sample.files if f.name not in marked])
    return study.with_samples(samples.values())


def _with_input_tables_joined(study: Study, folder: str) -> Study:
    """A table named as the inputs, with the samples of a table that is named as a pull-down, is that one's control."""
    inputs = [source for source in study.matrices if not source.is_settled and INPUT.search(source.title)]
    matrices, joined = [], []
    for source in study.matrices:
        is_pulled = PULLED_DOWN.search(source.title) or _protocols([source.title, folder])
        if is_pulled and not source.is_settled and source not in inputs:
            own = [table for table in inputs if table.samples <= source.samples]
            source = source.model_copy(update={"control_parts": [part for table in own for part in table.parts]})
            joined += own
        matrices.append(source)
    return replace(study, matrices=[source for source in matrices if source not in joined])


def _names(sample: Sample) -> list[str]:
    """Its ID, and the names of its own files."""
    files = [*sample.reads, *(file.name for file in sample.files)]
    return [sample.sample_id, *(PurePosixPath(file).name for file in files)]


def _folders(sample: Sample) -> list[str]:
    return [PurePosixPath(file).parent.name for file in (*sample.reads, *(file.name for file in sample.files))]


def _stem(sample: Sample) -> list[str]:
    return [without_library_words(_SHORT_FOR_INPUT.sub("", _spaced(sample.sample_id)))]


def _spaced(name: str) -> str:
    return _CAMEL_CASE.sub("_", name)


def _names_a_pull_down(text: str) -> bool:
    return text.lower() != text.upper() and bool(protocols_in(text) - {WHOLE_GENOME} or PULLED_DOWN.search(text))


def _short_cells(sample: Sample, is_wanted: Callable[[str, str], bool]) -> list[str]:
    cells = sample.cells.items()
    return [cell for column, cell in cells if len(cell.split()) <= _MOST_WORDS and is_wanted(column, cell)]


def _names_a_library(column: str, cell: str) -> bool:
    return not _is_link(column) and bool(INPUT.search(cell) or PULLED_DOWN.search(cell) or protocols_in(cell))


@cache
def _is_link(column: str) -> bool:
    """Whether the column names each sample's control."""
    return bool(_LINK_COLUMN.search(words(column)))


def _links(sample: Sample, is_wanted: Callable[[str], bool] = _is_link) -> list[str]:
    """The other libraries that its row names. A bare number is an amount, unless the column is of IDs."""
    cells = [(column, cell) for column, cell in sample.cells.items() if is_wanted(column)]
    names = [
        PurePosixPath(cell).name for column, cell in cells if not cell.isdigit() or _ID_COLUMN.search(words(column))
    ]
    return [name for name in names if name not in _names(sample)]


def _antibody(sample: Sample) -> str:
    return next((cell for column, cell in sample.cells.items() if ANTIBODY_COLUMN.fullmatch(words(column))), "")


def _protocols(texts: Iterable[str]) -> set[str]:
    return {protocol for text in texts for protocol in protocols_in(text)}


def _index(samples: list[Sample], keys: Callable[[Sample], list[str]]) -> dict[str, list[Sample]]:
    index = defaultdict(list)
    for sample in samples:
        for key in filter(None, set(keys(sample))):
            index[key].append(sample)
    return index
