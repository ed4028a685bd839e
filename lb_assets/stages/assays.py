"""One stage for each assay, derived from its contract."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from pydantic import BaseModel

from lb_assets.assay.contract import FeatureSpec, Measures
from lb_assets.assay.records import AssayInput, AssayOutput, DataFile, InputFile
from lb_assets.assay.registry import CORE_COLUMNS, PluginError, list_feature_specs
from lb_assets.errors import InputError
from lb_assets.parallel import using_workers
from lb_assets.stages.inputs import SAMPLE_SCANS, Scans, load_state, require_cached
from lb_assets.study.matrix_info import MatrixInfo
from lb_assets.wording import listing
from lb_assets.workspace.outputs import load_record, save_record, save_table
from lb_assets.workspace.stage import Check, CheckOutcome, Outcome, Stage, StageRun

ARTIFACT_CHECK = Check("contract_is_met", "The assay ran, and every artifact of its contract has rows.")
_COLUMNS = {*CORE_COLUMNS, *(measure.name for spec in list_feature_specs() for measure in spec.measures)}
_RESERVED_NAMES = {
    name for spec in list_feature_specs() for name in (f"{spec.name}_measures", *(item.name for item in spec.artifacts))
}


class AssayResult(BaseModel):
    """Empty for an assay that is absent. `failure` says what it could not read."""

    measures: dict[str, Measures] = {}
    matrices: list[MatrixInfo] = []
    inputs: list[InputFile] = []
    notes: list[str] = []
    methods: str = ""
    failure: str = ""
    failed_samples: dict[str, str] = {}


def missing_artifacts(spec: FeatureSpec, rows: dict[str, int], *, has_reference: bool) -> list[str]:
    """`rows` has the size of each table and matrix that was made."""
    owed = [item for item in spec.artifacts if item.needs is None or (item.needs == "reference" and has_reference)]
    return [f"The {item.kind} {item.name} is missing or empty." for item in owed if not rows.get(item.name)]


def _run_assay(spec: FeatureSpec, run: StageRun) -> Outcome:
    state = load_state(run.dataset)
    tasks = [task for task in load_record(run.dataset, "sample_scans", Scans).tasks if spec.name in task.assays]
    members = [sample for sample in state.samples if sample.status == "ok" or sample.control in spec.controls]
    files = {
        sample.sample_id: own
        for sample in members
        if spec.is_given(sample)
        if (own := [DataFile(state.locate(f.name), f.kind, f.part) for f in sample.files if f.kind in spec.accepts])
    }
    has_tables = "table" in spec.accepts and state.matrices
    if spec.name not in state.signal_families or (spec.measure_sample and not (tasks or files or has_tables)):
        save_record(run.folder, AssayResult())
        return Outcome(status="absent")
    require_cached(tasks, run.workers, run.scheduler)
    given = AssayInput(
        settings=state.settings(),
        cache=state.cache,
        sample_folders={task.sample_id: task.folder(spec.name) for task in tasks},
        sample_files=files,
        matrices=state.analysed_matrices(sample.sample_id for sample in members),
        locate=state.locate,
        taken_names=_RESERVED_NAMES,
        study=replace(state.study, samples=[*members, *(sample for sample in state.samples if sample.material)]),
        genome_build=state.genome_build,
        side_files=[state.locate(name) for name, kind in state.side_files.items() if kind in spec.accepts],
    )
    try:
        with using_workers(run.workers):
            output = _as_declared(spec, spec.collect.load()(given))
    except InputError as error:
        save_record(run.folder, AssayResult(failure=str(error)))
        return Outcome(status="failed", checks=_checks(spec, {}, [str(error)]))
    _require_given_samples(spec, output, given)
    output = _fill_limits(spec, output, given)
    _save(spec, output, run.folder)
    rows = {name: len(table) for name, table in output.tables.items()}
    rows |= {matrix.info.name: len(matrix.features) for matrix in output.matrices}
    headline = [measure.name for measure in spec.measures if measure.headline]
    return Outcome(
        facts={
            "samples": len(output.measures),
            "measures": [
                {"sample_id": sample} | {name: measures[name] for name in headline}
                for sample, measures in output.measures.items()
            ],
            "artifacts": [{"name": name, "rows": count} for name, count in rows.items()],
        },
        checks=_checks(
            spec, output.measures, output.failures + missing_artifacts(spec, rows, has_reference=bool(state.reference))
        ),
    )


def _as_declared(spec: FeatureSpec, output: AssayOutput) -> AssayOutput:
    """A measure that a sample lacks is not assessed. No assay may write into another's column of `samples.tsv`."""
    declared = spec.unassessed().keys()
    given = {name for measures in output.measures.values() for name in measures}
    if foreign := sorted(given & (_COLUMNS - declared)):
        raise PluginError(f"The assay {spec.name} gave {listing(foreign)}, which its contract does not declare.")
    filled = {sample: own | {name: own.get(name) for name in declared} for sample, own in output.measures.items()}
    return replace(output, measures=filled)


def _require_given_samples(spec: FeatureSpec, output: AssayOutput, given: AssayInput) -> None:
    """A file may hold samples that were excluded, and a result for one would bring it back into the analysis."""
    named = {*output.measures, *(sample for matrix in output.matrices for sample in matrix.samples)}
    if foreign := sorted(named - {sample.sample_id for sample in given.study.samples}):
        raise PluginError(f"The assay {spec.name} gave results for {listing(foreign)}, which it was not given.")


def _fill_limits(spec: FeatureSpec, output: AssayOutput, given: AssayInput) -> AssayOutput:
    """Fill the cells that are past a detection limit, alike for every assay, and account for each."""
    import polars as pl

    from lb_assets.cohort import limits

    matrices, changed, notes = [], [], []
    table = spec.limits_table or f"{spec.name}_detection_limits"
    may_pile = spec.types_limits and not given.design.only_marked_limits
    for matrix in output.matrices:
        labels, batches = (
            [given.cell(sample, column) for sample in matrix.samples]
            for column in (given.design.label, given.design.batch)
        )
        classes = [given.design.group_of(label) or label for label in labels]
        matrix = limits.fill_limits(matrix, classes, batches, may_pile=may_pile)
        if matrix.stated is not None:
            changed.append(limits.changed_cells(matrix))
            notes.append(limits.describe_changes(matrix, changed[-1], table))
        matrices.append(matrix)
    if not changed:
        return output
    return replace(
        output,
        matrices=matrices,
        tables=output.tables | {table: pl.concat(changed)},
        notes=[*output.notes, *notes],
        methods=f"{output.methods} {limits.METHODS}".strip(),
    )


def _save(spec: FeatureSpec, output: AssayOutput, folder: Path) -> None:
    from lb_assets.cohort.matrix_files import write_matrix

    for name, table in output.tables.items():
        save_table(folder, name, table)
    for matrix in output.matrices:
        write_matrix(folder, matrix)
    for name, write in output.exports.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write(folder / name)
    result = AssayResult(
        measures=output.measures,
        matrices=[matrix.info.model_copy(update={"assay": spec.name}) for matrix in output.matrices],
        inputs=output.inputs,
        notes=output.notes,
        methods=output.methods,
        failure=" ".join(output.failures),
        failed_samples=output.failed_samples,
    )
    save_record(folder, result)


def _checks(spec: FeatureSpec, measures: dict[str, Measures], breaches: list[str]) -> dict[str, CheckOutcome]:
    flags = {sample: spec.qc_flags(values) for sample, values in measures.items()}
    outcomes = {ARTIFACT_CHECK.name: CheckOutcome(passed=not breaches, details=breaches)}
    for check in spec.checks:
        details = [f"{sample}: {found[check.name]}" for sample, found in flags.items() if check.name in found]
        if assessed := sum(check.passes(values) is not None for values in measures.values()):
            outcomes[check.name] = CheckOutcome(passed=not details, details=details, facts={"assessed": assessed})
    return outcomes


def _assay_stage(spec: FeatureSpec) -> Stage:
    sample_checks = (
        Check(check.name, f"{spec.measure(check.measure).title} is {spec.expectation(check)} in every sample.")
        for check in spec.checks
    )
    return Stage(
        spec.name, spec.description, partial(_run_assay, spec), (SAMPLE_SCANS,), (ARTIFACT_CHECK, *sample_checks)
    )


ASSAY_STAGES = tuple(map(_assay_stage, list_feature_specs()))
