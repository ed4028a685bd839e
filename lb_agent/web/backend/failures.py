"""The samples that a run has failed. A scan reads only the ends of each file, and so takes them for usable."""

from contextlib import suppress
from dataclasses import replace

from lb_agent.web.backend.scans import Scanned, files_of
from lb_agent.web.backend.tables import read_table
from lb_assets.errors import InputError
from lb_assets.stages.inputs import SAMPLE_SCANS, Scans
from lb_assets.workspace.cache import sample_task
from lb_assets.workspace.outputs import load_record, read_publication
from lb_assets.workspace.stage import read_record


def with_failures(scanned: Scanned) -> Scanned:
    """The scan, with each failure that still holds for the files as they are."""
    state, reasons = scanned.state, _failures(scanned)
    failed = [
        one.changed(status="failed", reason=reasons[one.sample_id]) for one in state.usable if one.sample_id in reasons
    ]
    if not failed:
        return scanned
    study = state.study.with_samples(failed)
    in_use = {name for sample in study.usable for name in files_of(sample)}
    unused = {name: one for one in failed for name in files_of(one) if name not in in_use}
    files = [
        file.model_copy(update={"status": "ignored", "reason": f"sample {one.sample_id} failed: {one.reason}"})
        if (one := unused.get(file.path))
        else file
        for file in state.files
    ]
    return replace(scanned, state=state.model_copy(update={"study": study, "files": files}))


def _failures(scanned: Scanned) -> dict[str, str]:
    """The cache knows of unreadable reads whatever the options. Other failures hold while the input is the run's."""
    dataset, state, found = scanned.dataset, scanned.state, {}
    for sample in (sample for sample in state.usable if sample.reads):
        with suppress(OSError, InputError):
            found[sample.sample_id] = sample_task(state, sample).failure_file.read_text(encoding="utf-8")
    if (record := read_record(dataset, SAMPLE_SCANS.name)) and record.origin == scanned.inputs:
        with suppress(OSError, InputError):
            found |= load_record(dataset, SAMPLE_SCANS.name, Scans).failures
    with suppress(OSError, InputError):
        if read_publication(dataset).origin == scanned.inputs:
            found |= dict(read_table(dataset.out / "samples.tsv").filter(status="failed")["sample_id", "reason"].rows())
    return found
