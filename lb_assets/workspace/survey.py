"""Walk a folder and work out its data state. Only the first bytes of each file of reads are read."""

from collections import Counter
from pathlib import Path

from lb_assets.assays.registry import FEATURE_BOOK, list_feature_specs
from lb_assets.cohort.design import DesignRequest, find_name, infer_design
from lb_assets.cohort.matrix_info import FEATURE_ID
from lb_assets.cohort.sheet import SheetMatch
from lb_assets.errors import InputError
from lb_assets.formats.files import open_decompressed
from lb_assets.formats.genome import BUILDS, analysed_contigs, build_from_lengths, canonical_name, natural_order
from lb_assets.formats.kinds import READ_KINDS, REFERENCE_KINDS
from lb_assets.formats.recognise import Recognition, recognise
from lb_assets.wording import counted, listing
from lb_assets.workspace.builds import name_genomes, off_build
from lb_assets.workspace.listing import list_folder
from lb_assets.workspace.options import SETTINGS_FILE, Options
from lb_assets.workspace.read_files import ReadFile, assign_samples, choose_files, describe_read_file, sheet_names
from lb_assets.workspace.selection import file_patterns, select_samples
from lb_assets.workspace.sheet_choice import choose_sheet
from lb_assets.workspace.state import DataState, FileEntry, Sample, SheetState
from lb_assets.workspace.table_files import MIN_SAMPLE_COLUMNS, FeatureTables, column_key, find_feature_tables


def survey_folder(folder: Path, options: Options) -> DataState:
    """Input that stops a run is recorded as a blocker, so that the rest can still be shown."""
    survey = _Survey(folder, options)
    try:
        survey.choose_assays()
        survey.find_reference()
        survey.find_samples()
        survey.check_builds()
        survey.require_samples()
    except InputError as error:
        survey.state.blockers.append(str(error))
    return survey.finish()


class _Survey:
    def __init__(self, folder: Path, options: Options) -> None:
        self.folder, self.options = folder, options
        self.state = DataState(folder=folder, options=options.stated())
        files = list_folder(folder)
        self.found = {
            name: recognise(folder / name) for name in sorted([*files.files, *files.broken_links], key=natural_order)
        }
        self.ignored = files.skipped | {name: found.remark for name, found in self.found.items()}
        self.used = {SETTINGS_FILE: "options"} if SETTINGS_FILE in self.found else {}
        self.lengths: dict[str, dict[str, int]] = {}
        self.exclude = options.exclude or []
        self.accepted: set[str] = set()
        for name in list(self.found):
            if rules := file_patterns(name, options.exclude or []):
                self.ignored[name] = f"left out by --exclude {rules[0]}"
                self.found[name] = Recognition("other")
                self.exclude = [rule for rule in self.exclude if rule not in rules]

    def of_kind(self, *kinds: str) -> list[str]:
        return [name for name, found in self.found.items() if found.kind in kinds]

    def mark_used(self, path: Path, role: str) -> None:
        self.used |= {
            name: role
            for name in self.of_kind("table", *REFERENCE_KINDS)
            if (self.folder / name).resolve() == path.resolve()
        }

    def choose_assays(self) -> None:
        names = [
            find_name(name, list(FEATURE_BOOK), "--assay", "known assay") for name in self.options.assay or FEATURE_BOOK
        ]
        self.accepted = {kind for name in names for kind in FEATURE_BOOK[name].accepts}
        for name in self.of_kind(*({*READ_KINDS, "intervals"} if "bam" not in self.accepted else ())):
            self.found[name], self.ignored[name] = Recognition("other"), "reads, which --assay leaves out"

    def find_reference(self) -> None:
        sequences = self.of_kind(*REFERENCE_KINDS)
        self.ignored |= dict.fromkeys(sequences, "a sequence file that was not chosen as the reference")
        genomes = [name for name in sequences if self.found[name].kind == "twobit" or self._names_a_chromosome(name)]
        if stated := self.options.reference:
            if not stated.is_file():
                raise InputError(f"The reference {stated} does not exist.")
            if recognise(stated).kind not in REFERENCE_KINDS:
                raise InputError(f"The reference {stated.name} is neither a FASTA nor a 2bit file.")
            self.state.reference = stated
        elif len({Path(name.removesuffix(".gz")).stem for name in genomes}) == 1:
            self.state.reference = self.folder / min(genomes, key=lambda name: self.found[name].kind != "twobit")
        elif genomes:
            self.state.warnings.append(f"Which is the reference: {listing(genomes)}? Pass --reference.")
        if self.state.reference:
            self.mark_used(self.state.reference, "the reference")

    def _names_a_chromosome(self, fasta: str) -> bool:
        with open_decompressed(self.folder / fasta) as stream:
            first = stream.read(1024).split()[0][1:].decode(errors="replace")
        return bool(analysed_contigs([canonical_name(first)]))

    def find_samples(self) -> None:
        reads = self._read_files(self.of_kind(*READ_KINDS))
        maybe_reads = self._read_files(self.of_kind("intervals"))
        paths = [self.folder / name for name in self.of_kind("table")]
        tables = find_feature_tables(
            path for path in paths if path.resolve() != self.options.sheet and "table" in self.accepted
        )
        names = {column_key(column): [column] for columns in tables.columns.values() for column in columns}
        choice = choose_sheet(self.options.sheet, paths, sheet_names(reads + maybe_reads) | names)
        self.ignored |= {path.relative_to(self.folder).as_posix(): why for path, why in choice.passed_over.items()}
        self.state.warnings += choice.doubts
        from_sheet = choice.match.sample_of if choice.match else {}
        reads += [file for file in maybe_reads if file.path in from_sheet]
        for sample_id, files in assign_samples(reads, from_sheet).items():
            named = bool(choice.match and choice.match.named_files) and all(file.path in from_sheet for file in files)
            self._add_sample(sample_id, files, named_in_sheet=named)
        self._add_tables(tables, choice.path, from_sheet)

        conflicts = self._join_sheet(choice.path, choice.match, reads) if choice.path and choice.match else {}
        columns = self.state.sheet.columns if self.state.sheet else []
        select_samples(self.state.samples, columns, self.options.subset or [], self.exclude)
        request = DesignRequest.model_validate(self.state.options)
        if not self.state.sheet and request != DesignRequest():
            advice = " ".join(choice.doubts) or "Pass --sheet."
            raise InputError(f"The options name columns or classes, but no sample sheet was found. {advice}")
        rows = [sample.cells for sample in self.state.samples if sample.status != "excluded"]
        design = self.state.design = infer_design(columns, rows, request)
        for column in (design.label, design.patient, design.age, design.sex, *design.covariates):
            if column in conflicts:
                raise InputError(conflicts[column])

    def _read_files(self, names: list[str]) -> list[ReadFile]:
        """A file that is linked to twice is read once."""
        first_name: dict[Path, str] = {}
        for name in sorted(names, key=lambda name: (self.folder / name).is_symlink()):
            if (first := first_name.setdefault((self.folder / name).resolve(), name)) != name:
                self.ignored[name] = f"the same file as {first}"
        kept = [(name, self.found[name]) for name in sorted(first_name.values(), key=natural_order)]
        return [
            describe_read_file(
                self.folder, name, "fragments" if found.kind == "intervals" else found.kind, found.damage
            )
            for name, found in kept
        ]

    def _add_sample(self, sample_id: str, files: list[ReadFile], *, named_in_sheet: bool) -> None:
        chosen, fault = choose_files(sample_id, files, named_in_sheet=named_in_sheet)
        if sample_id == FEATURE_ID:
            fault = f"{chosen[0].path}: a sample cannot be named {FEATURE_ID}."
        self.ignored |= {file.path: f"sample {sample_id} is read from {chosen[0].path}" for file in files}
        self.state.samples.append(
            Sample(
                sample_id=sample_id,
                status="failed" if fault else "ok",
                reason=fault,
                reads={file.path: file.kind for file in chosen},
                genome_build=build_from_lengths(chosen[0].lengths),
            )
        )
        if chosen[0].lengths:
            self.lengths[sample_id] = chosen[0].lengths
        if len(chosen) > 1 and not fault:
            self.state.warnings.append(f"{listing(file.path for file in chosen)} were read as lanes of {sample_id}.")

    def _add_tables(self, tables: FeatureTables, sheet: Path | None, from_sheet: dict[str, str]) -> None:
        """Beside reads or a sheet, a table counts only if it is about the same samples."""
        samples = {sample.sample_id: sample for sample in self.state.samples}
        known = {*samples, *from_sheet.values()}
        for path, columns in tables.columns.items():
            name = path.relative_to(self.folder).as_posix()
            ids = [from_sheet.get(column_key(column), column) for column in columns]
            if path == sheet:
                continue
            if known and len(known.intersection(ids)) < MIN_SAMPLE_COLUMNS:
                self.ignored[name] = f"a table whose columns ({listing(columns, 3)}) are not the samples"
                continue
            for column, sample_id in zip(columns, ids, strict=True):
                sample = samples.setdefault(sample_id, Sample(sample_id=sample_id))
                if sample.columns.setdefault(name, column) != column or sample_id == FEATURE_ID:
                    raise InputError(
                        f"{name}: the columns {sample.columns[name]!r} and {column!r} are both sample {sample_id}."
                    )
            self.ignored[name] = "a feature table, of which no sample is analysed"
            if others := tables.other_columns[path]:
                self.state.warnings.append(f"{name}: {listing(others)} were taken as annotation, not as samples.")
        self.state.samples = list(samples.values())

    def _join_sheet(self, path: Path, match: SheetMatch, reads: list[ReadFile]) -> dict[str, str]:
        cells, conflicts = match.cells()
        with_data = [sample.sample_id for sample in self.state.samples]
        for sample in self.state.samples:
            sample.cells = cells.get(sample.sample_id, {})
        without_row = [sample for sample in with_data if sample not in cells]
        without_data = sorted(cells.keys() - with_data, key=natural_order)
        reason = f"listed in {path.name}, but no file has its data"
        self.state.samples += [
            Sample(sample_id=s, status="excluded", reason=reason, cells=cells[s]) for s in without_data
        ]
        self.state.sheet = SheetState(
            path=path,
            id_column=match.id_column,
            columns=match.columns,
            coverage=1 - len(without_row) / len(with_data),
            samples_without_row=without_row,
            rows_without_data=without_data,
        )
        self.mark_used(path, "the sample sheet")
        if without_row:
            self.state.warnings.append(f"{path.name} has no row for {listing(without_row)}.")
        if nameless := [
            line for line, name in zip(match.table.lines, match.table.column(match.id_column), strict=True) if not name
        ]:
            self.state.warnings.append(f"{path.name} has no sample ID on line {listing(nameless)}.")
        for file in reads:
            if file.header_sample in cells and file.header_sample != match.sample_of.get(file.path, file.header_sample):
                self.state.warnings.append(
                    f"{file.path} was read as {match.sample_of[file.path]}, but its read groups say "
                    f"{file.header_sample}. Check for a swap."
                )
        return conflicts

    def check_builds(self) -> None:
        """With a reference, each sample is tested against that when it is scanned."""
        samples = {sample.sample_id: sample for sample in self.state.usable}
        genomes = name_genomes({name: lengths for name, lengths in self.lengths.items() if name in samples})
        if known := Counter(genome for genome in genomes.values() if genome in BUILDS):
            self.state.genome_build = known.most_common(1)[0][0]
        if not self.state.reference:
            for name, reason in off_build(genomes, {name: listing(samples[name].reads) for name in genomes}).items():
                samples[name].status, samples[name].reason = "failed", reason
        elif len(known) > 1:
            self.state.warnings.append(
                f"The cohort mixes the genome builds {listing(known)}. Only samples on the reference's are measured."
            )

    def require_samples(self) -> None:
        if self.state.usable:
            return
        if faults := [sample.reason for sample in self.state.samples if sample.status == "failed"]:
            raise InputError("No sample can be read. " + " ".join(faults[:10]))
        if self.state.samples:
            raise InputError("Every sample is excluded. Check --subset and --exclude, or pass --reset.")
        passed_over = "; ".join(f"{name}: {why}" for name, why in list(self.ignored.items())[:5])
        raise InputError(f"{self.folder} holds no data that can be analysed. {passed_over}".strip())

    def finish(self) -> DataState:
        state = self.state
        state.samples.sort(key=lambda sample: natural_order(sample.sample_id))
        for sample in state.samples:
            if sample.status == "ok":
                self.used |= dict.fromkeys(sample.reads, f"reads of {sample.sample_id}")
                self.used |= dict.fromkeys(sample.columns, "a feature table")
            else:
                self.ignored |= dict.fromkeys(
                    sample.reads, f"sample {sample.sample_id} {sample.status}: {sample.reason}"
                )
        state.files = [
            FileEntry(
                path=name,
                kind=self.found[name].kind if name in self.found else "other",
                status="used" if name in self.used else "ignored",
                reason=self.used.get(name) or reason or "not reached",
            )
            for name, reason in sorted(self.ignored.items(), key=lambda item: natural_order(item[0]))
        ]
        kinds = {kind for sample in state.usable for kind in sample.reads.values()}
        kinds |= {"table" for sample in state.usable if sample.columns}
        state.signal_families = [spec.name for spec in list_feature_specs() if kinds & set(spec.accepts)]
        state.next_actions = _next_actions(state)
        return state


def _next_actions(state: DataState) -> list[str]:
    if state.blockers:
        return ["Resolve the blocker, and scan again."]
    actions = [f"Run {listing(state.signal_families)} on {counted(len(state.usable), 'sample')}: lb run."]
    if not state.reference and any(sample.reads for sample in state.usable):
        crams = any("cram" in sample.reads.values() for sample in state.usable)
        actions.append(
            "Pass --reference to measure end motifs and GC" + (", and to read the CRAM files." if crams else ".")
        )
    if not state.sheet and len(state.usable) > 1:
        actions.append("To compare groups, add a sample sheet with the columns sample_id and group.")
    return actions + state.design.questions
