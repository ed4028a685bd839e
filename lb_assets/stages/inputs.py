"""The stages before the assays: the data state, the FeatureBook, and the scan of every sample not yet cached."""

from importlib.util import find_spec

from pydantic import BaseModel

from lb_assets.assay.contract import FeatureSpec
from lb_assets.assay.records import read_summary
from lb_assets.assay.registry import FEATURE_BOOK
from lb_assets.errors import InputError
from lb_assets.formats.genome import off_build
from lb_assets.parallel import using_workers
from lb_assets.survey.folder import survey_folder
from lb_assets.survey.inventory import input_fingerprint
from lb_assets.survey.state import DataState
from lb_assets.wording import listing
from lb_assets.workspace.cache import SampleTask, sample_task
from lb_assets.workspace.outputs import load_shared, save_record
from lb_assets.workspace.registry import Dataset
from lb_assets.workspace.stage import Check, CheckOutcome, Outcome, Stage, StageRun


class FeatureBook(BaseModel):
    """The contracts that apply to one dataset."""

    contracts: list[FeatureSpec]


def load_state(dataset: Dataset) -> DataState:
    return load_shared(dataset, "data_state", DataState)


def watch_inputs(dataset: Dataset) -> str:
    return input_fingerprint(dataset.folder, dataset.options())


def _survey(run: StageRun) -> Outcome:
    with using_workers(run.workers):
        state = survey_folder(run.dataset.folder, run.dataset.options())
    save_record(run.folder, state)
    unlisted = state.sheet.samples_without_row if state.sheet else []
    return Outcome(
        facts={
            "folder": str(state.folder),
            "options": state.options,
            "signal_families": ", ".join(state.signal_families),
            "samples": len(state.usable),
            "genome_build": state.genome_build or "unknown",
            "reference": str(state.reference or "none"),
            "sheet": ", ".join(state.sheet.tables) if state.sheet else "none",
            "label": state.design.label or "none",
            "files_used": sum(file.status == "used" for file in state.files),
            "files_ignored": [file.model_dump(exclude={"status"}) for file in state.files if file.status == "ignored"],
            "next_actions": [{"action": action} for action in state.next_actions],
        },
        checks={
            "folder_can_be_analysed": CheckOutcome(passed=not state.blockers, details=state.blockers),
            **(
                {"sheet_covers_every_sample": CheckOutcome(passed=not unlisted, details=unlisted)}
                if state.sheet
                else {}
            ),
        },
    )


def _select_contracts(run: StageRun) -> Outcome:
    book = FeatureBook(contracts=[FEATURE_BOOK[name] for name in load_state(run.dataset).signal_families])
    save_record(run.folder, book)
    rows = [
        {
            "assay": spec.name,
            "artifacts": ", ".join(artifact.name for artifact in spec.artifacts),
            "checks": ", ".join(check.name for check in spec.checks),
            "follow_ups": ", ".join(spec.follow_ups),
        }
        for spec in book.contracts
    ]
    return Outcome(facts={"contracts": rows})


DATA_STATE = Stage(
    "data_state",
    "What the folder holds: files, samples, genome build, sheet and study design.",
    _survey,
    checks=(
        Check("folder_can_be_analysed", "Nothing in the folder or the options blocks a run.", blocking=True),
        Check("sheet_covers_every_sample", "Every sample has a row in the sheet."),
    ),
    watches=watch_inputs,
)
FEATURE_BOOK_STAGE = Stage(
    "feature_book", "The assay contracts that apply to this dataset.", _select_contracts, upstream=(DATA_STATE,)
)


MIN_SHARE_READ = 0.1


class Scans(BaseModel):
    """`tasks` are the samples that were measured; `failures` give the reason for the others."""

    tasks: list[SampleTask]
    failures: dict[str, str]


def fill_cache(tasks: list[SampleTask], workers: int | None, scheduler: str | None) -> tuple[int, dict[str, str]]:
    """Scan what is not cached. Returns how many that were, and the failures that are worth a retry."""
    missing = [task for task in tasks if not task.is_complete and not task.failure_file.exists()]
    if not missing:
        return 0, {}
    from lb_assets.workspace.sample_map import scan_samples

    if (reference := missing[0].settings.reference) and reference.suffix != ".2bit":
        from lb_assets.formats.reference import Reference

        Reference(reference, missing[0].cache)  # pack a FASTA once, not once in each worker
    if not scheduler:
        return len(missing), scan_samples(missing, workers)
    if not find_spec("distributed"):
        raise InputError("--scheduler needs Dask: pip install 'plasmagraph[dask]'.")
    from lb_assets.workspace.cluster_map import scan_on_cluster

    return len(missing), scan_on_cluster(missing, scheduler)


def _scan(run: StageRun) -> Outcome:
    state = load_state(run.dataset)
    controls = [sample for sample in state.samples if sample.control]
    tasks = [sample_task(state, sample) for sample in (*state.usable, *controls) if sample.reads]
    tasks = [task for task in tasks if task.assays]
    scanned, passing_faults = fill_cache(tasks, run.workers, run.scheduler)
    failures = {sample.sample_id: sample.reason for sample in state.samples if sample.status == "failed"}
    for task in (task for task in tasks if not task.is_measured):
        failures[task.sample_id] = passing_faults.get(task.sample_id) or task.failure_file.read_text(encoding="utf-8")
    if not state.reference:
        failures |= _off_build([task for task in tasks if task.is_measured])
    measured = [task for task in tasks if task.sample_id not in failures]
    save_record(run.folder, Scans(tasks=measured, failures=failures))

    usable = sum(sample.sample_id not in failures for sample in state.usable)
    enough = usable >= MIN_SHARE_READ * (usable + len(failures))
    reasons = [f"{sample}: {reason}" for sample, reason in failures.items()]
    verdict = (
        f"Only {usable} of {usable + len(failures)} samples could be read." if usable else "No sample could be read."
    )
    return Outcome(
        status="ok" if tasks else "absent",
        facts={
            "samples_read": len(measured),
            "scanned_now": scanned,
            "from_cache": len(tasks) - scanned,
            "failed_samples": [{"sample_id": sample, "reason": reason} for sample, reason in failures.items()],
        },
        checks={
            "enough_samples_were_read": CheckOutcome(passed=enough, details=[] if enough else [verdict, *reasons]),
            "every_sample_was_read": CheckOutcome(passed=not failures, details=reasons),
        },
        retry=bool(passing_faults),
    )


def _off_build(tasks: list[SampleTask]) -> dict[str, str]:
    """A fragment file shows its build only once it is scanned."""
    builds = {}
    for task in tasks:
        summary = read_summary(task.folder(next(iter(task.assays))))
        if summary.genome_build:
            builds[task.sample_id] = summary.genome_build
    return off_build(builds, {task.sample_id: listing(path.name for path, _ in task.reads) for task in tasks})


def require_cached(tasks: list[SampleTask], workers: int | None, scheduler: str | None = None) -> None:
    """Scan again what has left the cache since the stage ran."""
    _, faults = fill_cache(tasks, workers, scheduler)
    if task := next((task for task in tasks if not task.is_measured), None):
        raise InputError(faults.get(task.sample_id) or task.failure_file.read_text(encoding="utf-8"))


SAMPLE_SCANS = Stage(
    "sample_scans",
    "Each sample's fragment store and measures. Only samples without a cache entry are read.",
    _scan,
    upstream=(FEATURE_BOOK_STAGE,),
    checks=(
        Check("enough_samples_were_read", f"At least {MIN_SHARE_READ:.0%} of the samples were read.", blocking=True),
        Check("every_sample_was_read", "No sample failed."),
    ),
)
