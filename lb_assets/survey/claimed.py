"""The files of a folder, each with the claim that won it."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from lb_assets.assay.readers import Claim, FileHead, Notes, Strength
from lb_assets.formats.genome import natural_order
from lb_assets.formats.kinds import FileKind
from lb_assets.formats.tables.table_cells import without_worksheets
from lb_assets.parallel import map_files
from lb_assets.survey.inventory import Inventory
from lb_assets.survey.readers import claim_file
from lb_assets.survey.sample_output import SampleOutput
from lb_assets.survey.state import FileEntry
from lb_assets.wording import listing


@dataclass(frozen=True)
class ClaimedFiles:
    """Files go by their names in the `Inventory`, and one outside the folder by its full path.

    `outputs` has the record of each output of `lb fragments` or `lb cnv`, or None where it cannot be read.
    """

    heads: Mapping[str, FileHead]
    found: Mapping[str, Claim]
    outputs: Mapping[str, SampleOutput | None]

    @cached_property
    def paths(self) -> dict[str, Path]:
        return {name: head.path for name, head in self.heads.items()}

    @cached_property
    def exports(self) -> dict[str, Claim]:
        """The files whose readers say which samples they hold, as those of instruments and pipelines do."""
        return {name: claim for name, claim in self.found.items() if claim.samples is not None}

    def of_kind(self, *kinds: FileKind) -> list[str]:
        return [name for name, claim in self.found.items() if claim.kind in kinds]

    def head(self, name: str) -> FileHead:
        return self.heads.get(name) or FileHead(Path(name))

    def path(self, name: str) -> Path:
        return self.head(name).path

    def name_of(self, path: Path) -> str:
        real = path.resolve()
        return next((name for name, known in self.paths.items() if known.resolve() == real), str(path))

    def set_aside(self, reasons: Mapping[str, str]) -> "ClaimedFiles":
        """A copy in which these files are of no kind that is read."""
        claims = {name: Claim("other", Strength.CERTAIN, reason) for name, reason in reasons.items()}
        return replace(self, found={**self.found, **claims})

    def with_kinds(self, kinds: Mapping[str, FileKind]) -> "ClaimedFiles":
        """A copy in which these files are of these kinds, whatever the readers said."""
        claims = {name: Claim(kind, Strength.CERTAIN) for name, kind in kinds.items()}
        return replace(self, found={**self.found, **claims})

    def without_worksheets(self, unused: Mapping[str, Collection[str]]) -> "ClaimedFiles":
        """A copy in which these workbooks were put to the readers again, without some of their worksheets."""
        heads = {
            name: replace(head, path=without_worksheets(head.path, unused[name]))
            for name, head in self.heads.items()
            if name in unused
        }
        claims = {name: claim_file(head) for name, head in heads.items()}
        return replace(self, heads={**self.heads, **heads}, found={**self.found, **claims})

    def distinct(self, *kinds: FileKind) -> tuple[list[str], Notes]:
        """Those that are of these kinds, or are if a sheet lists them. A file that is linked to twice is read once."""
        names = [name for name, claim in self.found.items() if (claim.if_listed or claim.kind) in kinds]
        first_name: dict[Path, str] = {}
        repeats = {}
        for name in sorted(names, key=lambda name: self.paths[name].is_symlink()):
            if (first := first_name.setdefault(self.paths[name].resolve(), name)) != name:
                repeats[name] = f"the same file as {first}"
        return sorted(first_name.values(), key=natural_order), Notes(ignored=repeats)

    def reasons(self) -> Notes:
        """Why each file is ignored, unless a later step uses it or knows better."""
        unanalysed = {name: f"{own.reason}, of which no sample is analysed" for name, own in self.exports.items()}
        return Notes(ignored={name: claim.reason for name, claim in self.found.items() if claim.reason} | unanalysed)

    def unused_content(self, notes: Notes) -> Notes:
        """One line for each thing that files which are used hold in vain."""
        holders = defaultdict(list)
        for name, claim in self.found.items():
            if claim.unused and name in notes.used:
                holders[claim.unused].append(name)
        return Notes(tuple(f"Not used in {listing(names, 2)}: {what}." for what, names in holders.items()))

    def entries(self, notes: Notes) -> list[FileEntry]:
        """What became of every file, by the notes of all steps."""
        return [
            FileEntry(
                path=name,
                kind=self.found[name].kind if name in self.found else "other",
                status="used" if name in notes.used else "ignored",
                reason=notes.reason(name) or "not reached",
            )
            for name in sorted({**notes.ignored, **self.found}, key=natural_order)
        ]


def _claim_and_release(head: FileHead) -> Claim:
    claim = claim_file(head)
    head.release(keep_cells=claim.kind == "table" or bool(claim.other_parts or claim.if_sheet))
    return claim


def claim_files(inventory: Inventory) -> ClaimedFiles:
    """Put each file to the readers and let go of what was read, but for the rows of tables."""
    known = {name: output.claim for name, output in inventory.outputs.items()}
    for name, rules in inventory.excluded.items():
        if rules:
            known[name] = Claim("other", Strength.CERTAIN, f"left out by --exclude {rules[0]}")
    unknown = {name: head for name, head in inventory.files.items() if name not in known}
    known |= zip(unknown, map_files(_claim_and_release, list(unknown.values())), strict=True)
    found = {name: known[name] for name in inventory.files}
    return ClaimedFiles(inventory.files, found, {name: output.record for name, output in inventory.outputs.items()})
