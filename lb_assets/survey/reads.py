"""Files of reads: what their headers say, which belong to one sample, and their reference and genome build."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import combinations
from pathlib import Path

from lb_assets.assay.readers import Notes
from lb_assets.assay.registry import FEATURE_BOOK
from lb_assets.assay.settings import AssaySettings
from lb_assets.errors import InputError
from lb_assets.formats.alignments.chemistry import CONVERTING, Chemistry, Declared, chemistry_of
from lb_assets.formats.alignments.header import read_header, require_complete
from lb_assets.formats.decompress import read_head
from lb_assets.formats.genome import (
    BUILDS,
    analysed_contigs,
    build_from_lengths,
    canonical_name,
    name_genomes,
    off_build,
)
from lb_assets.formats.kinds import ALIGNMENT_KINDS, READ_KINDS, REFERENCE_KINDS, FileKind, reference_kind
from lb_assets.parallel import map_files
from lb_assets.study.model import Sample, Study
from lb_assets.survey.claimed import ClaimedFiles
from lb_assets.survey.outputs import output_file, recorded_files
from lb_assets.survey.read_names import ReadFile, grouped, own_names, specimen_words
from lb_assets.wording import listing

_PLACEHOLDER = re.compile(
    r"(my|your)?[\W_]*(sample|sm|name|id)([\W_]*(name|id))?|unknown|none|na|default|test|tumou?r|normal|plasma|cfdna|",
    re.IGNORECASE,
)


def describe_read_file(path: str, location: Path, kind: FileKind, damage: str) -> ReadFile:
    groups: list[dict[str, str]] = []
    lengths: dict[str, int] = {}
    if kind in READ_KINDS and not damage:
        try:
            if kind in ALIGNMENT_KINDS:
                header = read_header(location, kind)
                groups = header.lines("@RG")
                lengths = {name: header.lengths[name] for name in analysed_contigs(header.lengths)}
            require_complete(location, kind)
        except (InputError, OSError) as error:
            damage = str(error)
    samples = frozenset(group["SM"] for group in groups if not _PLACEHOLDER.fullmatch(group.get("SM", "")))
    read_groups = frozenset((group.get("ID", ""), group.get("PU", "")) for group in groups)
    return ReadFile(path, kind, damage, samples, read_groups, lengths)


def read_files(claimed: ClaimedFiles, settings: AssaySettings) -> tuple[list[ReadFile], Notes]:
    """The folder's files of reads, with what their headers and their first reads say."""
    names, notes = claimed.distinct(*READ_KINDS)

    claims = {name: claimed.found[name] for name in names if name not in claimed.outputs}
    facts = [
        (name, claimed.paths[name], own.if_listed or own.kind, str(own.damage or "")) for name, own in claims.items()
    ]
    files = dict(zip(claims, map_files(partial(_describe, settings.chemistry), facts), strict=True))
    for name in names:
        if name in claimed.outputs:
            files[name] = replace(output_file(claimed, name), chemistry=chemistry_of_file(claimed, name, settings))
    return [files[name] for name in names], notes


def _describe(declared: Declared, facts: tuple[str, Path, FileKind, str]) -> ReadFile:
    return replace(describe_read_file(*facts), chemistry=chemistry_of(facts[1], facts[2], declared))


def chemistry_of_file(claimed: ClaimedFiles, name: str, settings: AssaySettings) -> Chemistry | None:
    """An output has the calls that it was made with, whatever is declared now."""
    if name in claimed.outputs:
        return record.chemistry if (record := claimed.outputs[name]) and settings.chemistry != "none" else None
    return chemistry_of(claimed.paths[name], claimed.found[name].kind, settings.chemistry)


def find_calls(study: Study, reference: Path | None, settings: AssaySettings) -> tuple[Study, Notes]:
    """Mark the samples whose methylation can be called, and say what their chemistry rules out."""
    carriers = [sample for sample in study.samples if sample.chemistry]
    called = {
        s.sample_id: s.changed(has_calls=True) for s in carriers if reference or "fragment_store" in s.reads.values()
    }
    warnings = []
    if uncalled := [sample.sample_id for sample in carriers if sample.sample_id not in called]:
        warnings.append(
            f"The reads of {listing(uncalled, 4)} carry methylation, which was not called: that needs --reference."
        )
    plain = [s.sample_id for s in study.usable if not s.chemistry and {*s.reads.values()} & {*ALIGNMENT_KINDS}]
    if carriers and plain:
        warnings.append(
            f"The reads of {listing(plain, 4)} show no methylation, though those of "
            f"{listing([sample.sample_id for sample in carriers], 4)} do. They are plain, or their conversion failed."
        )
    converted = [sample.sample_id for sample in carriers if sample.chemistry in CONVERTING]
    if converted and (settings.targets or any(sample.files for sample in study.samples)):
        warnings.append(
            f"No variant or molecule is counted in the reads of {listing(converted, 4)}: their converted cytosines "
            "would pass for mutations."
        )
    return study.with_samples(called.values()), Notes(tuple(warnings))


def find_reference(claimed: ClaimedFiles, stated: Path | None) -> tuple[Path | None, Notes]:
    """The stated one, or else the folder's only genome, or else the one that its outputs were made with."""
    sequences = claimed.of_kind(*REFERENCE_KINDS)
    notes = Notes(ignored=dict.fromkeys(sequences, "a sequence file that was not chosen as the reference"))
    packed = claimed.of_kind("twobit")
    genomes = [name for name in sequences if name in packed or _names_a_chromosome(claimed.paths[name])]
    reference = stated
    if stated:
        reference_kind(stated)
    elif len({Path(name.removesuffix(".gz")).stem for name in genomes}) == 1:
        reference = claimed.paths[(packed or genomes)[0]]
    elif reference := recorded_files(claimed).get("reference"):
        notes += Notes((f"--reference {reference.name} was used, as the outputs were made with it.",))
    if reference:
        return reference, notes + Notes(used={claimed.name_of(reference): "the reference"})
    if genomes:
        notes += Notes((f"Which is the reference: {listing(genomes)}? Pass --reference.",))
    return None, notes


def samples_of_reads(
    files: list[ReadFile], from_sheet: Mapping[str, str], named: set[str], listed: set[str]
) -> tuple[list[Sample], dict[str, str], Notes]:
    """The samples, and the ID of each file's. `named` are the files that sheets list singly, and `listed` their IDs."""
    stated = {file.path: from_sheet[file.path] for file in files if file.path in from_sheet}
    samples, warnings = [], []
    sample_of: dict[str, str] = {}
    ignored: dict[str, str] = {}
    for sample_id, members in assign_samples(files, stated).items():
        chosen, fault = _choose_files(sample_id, members, named_in_sheet=all(file.path in named for file in members))
        # The row of an input that was listed under its sample's name stays that sample's.
        sample_of |= {file.path: stated.get(file.path, sample_id) for file in members}
        ignored |= {file.path: f"sample {sample_id} is read from {chosen[0].path}" for file in members}
        reads = {file.path: "fragment_store" if file.made_from else file.kind for file in chosen}
        if not fault and len({file.chemistry for file in chosen}) > 1:
            fault = f"{listing(reads)} do not carry methylation alike, so they cannot be lanes of one sample."
        build, chemistry = build_from_lengths(chosen[0].lengths), chosen[0].chemistry
        sample = Sample(sample_id=sample_id, reads=reads, genome_build=build, chemistry=chemistry)
        samples.append(sample.failed(fault) if fault else sample)
        if len(chosen) > 1 and not fault:
            warnings.append(f"{listing(reads)} were read as lanes of {sample_id}.")
    warnings += [
        f"{file.path} was read as {sample_of[file.path]}, but its read groups say {file.header_sample}. "
        "Check for a swap."
        for file in files
        if file.header_sample in listed and file.header_sample != sample_of[file.path]
    ]
    return samples, sample_of, Notes(tuple(warnings), ignored=ignored)


def check_builds(study: Study, files: list[ReadFile], reference: Path | None) -> tuple[Study, str | None, Notes]:
    """Find the cohort's genome build, and fail the samples that are off it.

    With a reference, each sample is tested against that when it is scanned.
    """
    lengths = {file.path: file.lengths for file in files}
    genomes = name_genomes({s.sample_id: lengths[path] for s in study.usable for path in s.reads if lengths[path]})
    known = Counter(genome for genome in genomes.values() if genome in BUILDS)
    build = known.most_common(1)[0][0] if known else None
    if not reference:
        reasons = off_build(genomes, {name: listing(study.by_id[name].reads) for name in genomes})
        return study.with_samples(study.by_id[name].failed(reason) for name, reason in reasons.items()), build, Notes()
    warning = f"The cohort mixes the genome builds {listing(known)}. Only samples on the reference's are measured."
    return study, build, Notes((warning,) if len(known) > 1 else ())


def assign_samples(files: list[ReadFile], from_sheet: dict[str, str]) -> dict[str, list[ReadFile]]:
    """By the sheet, then by read groups, then by file name."""
    sample_of = dict(from_sheet)
    for name, sharing in grouped(files, lambda file: file.header_sample).items():
        if not name or any(file.path in from_sheet for file in sharing):
            continue
        lanes = _one_format_each(sharing)
        if len(lanes) > 1 and (_are_lanes(lanes) or _merged_file(lanes)):
            sample_of |= dict.fromkeys((file.path for file in sharing), name)

    own = own_names(files)
    owners: dict[str | None, set[str]] = defaultdict(set)
    for file in (file for file in files if file.kind in ALIGNMENT_KINDS):
        name = own[file.path]
        sample = sample_of.setdefault(file.path, name)
        for alias in (name, name.removesuffix(file.core) + file.without_endings, file.header_sample):
            owners[alias].add(sample)
    for file in files:
        owner = owners[own[file.path]]
        sample_of.setdefault(file.path, next(iter(owner)) if len(owner) == 1 else own[file.path])
    # A damaged lane has no read group to say whose it is, and its sample must not pass without it.
    for lanes in grouped(files, lambda file: (file.parent, file.without_lane)).values():
        if len(whole := {sample_of[file.path] for file in lanes if not file.damage}) == 1:
            sample_of |= {file.path: min(whole) for file in lanes if file.path not in from_sheet}
    by_sample = grouped(files, lambda file: sample_of[file.path])
    for sample, members in by_sample.items():
        for kind, find in (found for spec in FEATURE_BOOK.values() for found in spec.control_files.items()):
            sample_of |= dict.fromkeys(find([file.path for file in members]), f"{sample}_{kind}")
    return grouped(files, lambda file: sample_of[file.path])


def _choose_files(sample: str, files: list[ReadFile], *, named_in_sheet: bool) -> tuple[list[ReadFile], str]:
    """The files to read, so that no molecule counts twice; and why the sample cannot be read, if so."""
    alignments = [file for file in files if file.kind in ALIGNMENT_KINDS]
    chosen = _one_format_each(alignments or files)
    chosen = _merged_file(chosen) or chosen
    # A sheet that lists one file does not make lanes of the outputs of two files of that name.
    named_in_sheet = named_in_sheet and not any(
        (a.made_from or b.made_from) and Path(a.source.path).name == Path(b.source.path).name
        for a, b in combinations(chosen, 2)
    )
    for file in chosen:
        if file.damage:
            return chosen, file.damage
        if len(file.samples) > 1 and not named_in_sheet:
            return chosen, (
                f"{file.path} holds the reads of several samples ({listing(sorted(file.samples))}). Split it by "
                "read group, or name it in a file column of the sheet if they are one."
            )
    names = {
        sample,
        *(name for a in alignments for name in (a.core, a.without_lane, a.without_endings, a.header_sample)),
    }
    unrelated = [file for file in files if alignments and file.kind == "fragments" and file.core not in names]
    if unrelated or (len(chosen) > 1 and not named_in_sheet and not _are_lanes(chosen)):
        return chosen, (
            f"{listing(file.path for file in chosen + unrelated)} all seem to be sample {sample}, and may be lanes, "
            "copies or different specimens. List lanes of one format in a file column of the sheet, or leave "
            "files out with --exclude."
        )
    return chosen, ""


def _one_format_each(files: list[ReadFile]) -> list[ReadFile]:
    """Drop the CRAM of a BAM, the uncompressed form of a fragment file, and an output beside a newer file."""
    kept: list[ReadFile] = []
    for file in sorted(files, key=lambda f: (READ_KINDS.index(f.kind), bool(f.made_from), -len(f.path), f.path)):
        if not any(
            ((other.stem, other.parent) == (file.stem, file.parent) and not (other.made_from and file.made_from))
            or (other.kind != file.kind and (other.core, other.read_groups) == (file.core, file.read_groups))
            for other in kept
        ):
            kept.append(file)
    return sorted(kept, key=lambda file: file.path)


def _are_lanes(files: list[ReadFile]) -> bool:
    def distinct(first: ReadFile, second: ReadFile) -> bool:
        shorter, longer = sorted((first.core, second.core), key=len)
        # `A` beside `A_L001` or `A.downsampled` is the whole, whatever its read group has become.
        if re.match(rf"{re.escape(shorter)}[._-]", longer) or specimen_words(shorter) != specimen_words(longer):
            return False
        # Outputs such as `A` and `A-cnv` share a name whatever they were made from, so only an SM can join them.
        if shorter == longer and first.source.without_lane != second.source.without_lane and not first.header_sample:
            return False
        lanes = first.without_lane == second.without_lane and len({first.core, second.core, first.without_lane}) == 3
        return lanes or bool(
            first.read_groups and second.read_groups and first.read_groups.isdisjoint(second.read_groups)
            and (first.samples == second.samples or first.source.without_lane == second.source.without_lane)
        )  # fmt: skip

    return all(distinct(first, second) for first, second in combinations(files, 2))


def _merged_file(files: list[ReadFile]) -> list[ReadFile]:
    """The one file that holds the read groups of all the others, if there is one."""
    merged = max(files, key=lambda file: len(file.read_groups))
    holds_all = all(file is merged or (file.read_groups and file.read_groups < merged.read_groups) for file in files)
    return [merged] if holds_all else []


def _names_a_chromosome(fasta: Path) -> bool:
    first = read_head(fasta, 1024).split()[0][1:].decode(errors="replace")
    return bool(analysed_contigs([canonical_name(first)]))
