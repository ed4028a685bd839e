"""Which outputs of the commands for one file are read, and what their options mean for the run."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path, PurePosixPath

from lb_assets.assay.readers import Notes
from lb_assets.assay.registry import FEATURE_BOOK
from lb_assets.assay.settings import AssaySettings
from lb_assets.formats.kinds import READ_KINDS
from lb_assets.options import Settings
from lb_assets.study.model import Sample
from lb_assets.survey.claimed import ClaimedFiles
from lb_assets.survey.read_names import ReadFile
from lb_assets.survey.sample_output import KnownFile, SampleOutput, content_key, is_copy
from lb_assets.wording import counted, listing

_OF_ONE_SAMPLE = {name for spec in FEATURE_BOOK.values() for name in spec.sample_options}
_OF_A_PROTOCOL = {name for spec in FEATURE_BOOK.values() if spec.needs_protocol for name in spec.sample_options}


def output_file(claimed: ClaimedFiles, name: str) -> ReadFile:
    """An output is named, and joined to others, as the file that it was made from would be."""
    record, damage = claimed.outputs[name], str(claimed.found[name].damage or "")
    if not record:
        return ReadFile(name, "bam", damage, made_from="output")
    facts = frozenset(record.samples), frozenset(record.read_groups), record.lengths
    return ReadFile(name, record.kind, damage, *facts, made_from=record.source.path.name, chemistry=record.chemistry)


def with_source_checked(file: ReadFile, sample: str | None, listed: set[str]) -> ReadFile:
    """An output cannot stand for `sample` if it was made from the file of another that the sheet has `listed`."""
    if not (sample and file.made_from) or file.source.core == sample or file.source.core not in listed:
        return file
    fault = (
        f"The output {file.folder} goes by {sample}, but was made from {file.made_from}, and {file.source.core} is "
        f"another sample. Make it again, or give {file.made_from} to {sample} in a file column of the sheet."
    )
    return replace(file, damage=file.damage or fault)


def without_repeated_outputs(claimed: ClaimedFiles) -> tuple[ClaimedFiles, Notes]:
    """No reads count twice: the file itself comes first, and then a sound output under the file's own name."""
    files = [output_file(claimed, name) for name in claimed.outputs if claimed.found[name].kind != "other"]
    originals = defaultdict(list)
    kinds = {*READ_KINDS, "intervals", *(file.kind for file in files)}
    for name in claimed.of_kind(*kinds) if files else ():
        if name not in claimed.outputs:
            originals[ReadFile(name, claimed.found[name].kind).core].append(name)
    first_of: dict[object, ReadFile] = {}
    repeats, warnings, beside = {}, [], 0

    def rank(file: ReadFile) -> tuple[bool, bool, bool, bool, int]:
        options = record.options if (record := claimed.outputs[file.path]) else {}
        return (
            bool(file.damage),
            not file.chemistry,
            file.core != file.source.core,
            _OF_A_PROTOCOL.isdisjoint(options),
            len(file.path),
        )

    for file in sorted(files, key=rank):
        record = claimed.outputs[file.path]
        near = (name for core in (file.core, file.source.core) for name in originals[core])
        if record and (same := next((name for name in near if is_copy(claimed.paths[name], record.source)), None)):
            repeats[file.path] = f"an output of {same}, which is read itself"
            beside += record.kind in READ_KINDS
            continue
        by_name = first_of.setdefault((file.place, file.core), file)
        first = first_of.setdefault((file.made_from, record.source.key), file) if record else by_name
        if first is not file:
            repeats[file.path] = file.damage or f"made from the same file as {first.path}"
            other = claimed.outputs[first.path]
            if file.damage and not first.damage:
                warnings.append(f"{file.damage} {first.folder} was read instead.")
            elif record and other and record.command == other.command and first.core != file.core:
                warnings.append(
                    f"{first.folder} and {file.folder} were both made from {file.made_from}. Only the first was read."
                )
    if beside:
        warnings.append(
            f"Not read: {counted(beside, 'output')} of lb fragments or its like, since the reads are here too. "
            "To spare their scans, leave the reads out, as with --exclude '*.bam'."
        )
    return claimed.set_aside(repeats), Notes(tuple(warnings))


def recorded_files(claimed: ClaimedFiles) -> dict[str, Path]:
    """For each option, the one file that all outputs were made with, if it is still where it was."""
    named: dict[str, dict[Path, KnownFile]] = defaultdict(dict)
    for record in _records(claimed).values():
        for option, files in record.resources.items():
            named[option] |= {file.path: file for file in files}
    agreed = {option: files for option, files in named.items() if len({file.key for file in files.values()}) == 1}
    present = {option: [p for p, file in files.items() if is_copy(p, file)] for option, files in agreed.items()}
    return {option: paths[0] for option, paths in present.items() if paths}


def compare_options(claimed: ClaimedFiles, samples: Iterable[Sample], settings: AssaySettings) -> list[str]:
    """Every sample is measured with the options of the run, so those of an output are reported where they differ."""
    analysed = {name for sample in samples for name in (*sample.reads, *(file.name for file in sample.files))}
    records = _records(claimed)
    sources = {records[name].source.key for name in analysed & records.keys()}
    if not sources:
        return []
    differing = defaultdict(list)
    keys = {option: [content_key(path) for path in settings.files([option])] for option in Settings.model_fields}
    for name, record in ((name, record) for name, record in records.items() if record.source.key in sources):
        stated = {o: str(value) for o, value in record.options.items() if value != getattr(settings, o, None)}
        stated |= {
            option: listing(file.path.name for file in files)
            for option, files in record.resources.items()
            if [file.key for file in files] != keys.get(option)
        }
        for option in (option for option in stated if option not in _OF_ONE_SAMPLE):
            differing[option, stated[option]].append(str(PurePosixPath(name).parent))
    return [
        f"This run does not have --{option.replace('_', '-')} {value}, which made {listing(folders, 4)}. All samples "
        "are measured with the run's options, so pass it if you want it."
        for (option, value), folders in differing.items()
    ]


def _records(claimed: ClaimedFiles) -> dict[str, SampleOutput]:
    return {name: record for name, record in claimed.outputs.items() if record}
