"""Files that hold one sample's results and not its reads: tracks, bin counts and segments."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import PurePosixPath

from lb_assets.errors import InputError
from lb_assets.formats.kinds import FileKind
from lb_assets.formats.segments import segment_samples
from lb_assets.workspace.state import DataState, Sample, SampleFile
from lb_assets.workspace.survey.inventory import Inventory

_ENDINGS = re.compile(
    r"([._](peaks|summits|treat_pileup|coverage|cov|signal|reads?|counts?|readcounts?|ctdna|call|bintest|cna"
    r"|sorted|dedup))*(\.(wig|bw|bigwig|bb|bigbed|bg|bdg|bedgraph|bed|(narrow|broad|gapped)peak|cnr|cns|seg|txt|tsv"
    r"|csv|bam|b?gz))*$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Holding:
    """One sample's data in one file. `names` are those by which a sheet may list it, the default last."""

    file: SampleFile
    names: list[str]
    damage: str

    @property
    def key(self) -> str:
        return self.file.name if self.file.part is None else f"{self.file.name} [{self.file.part}]"


def find_holdings(inventory: Inventory, kinds: list[FileKind]) -> list[Holding]:
    files = inventory.of_kind(*kinds)
    stems = {name: _ENDINGS.sub("", PurePosixPath(name).name, count=1) or PurePosixPath(name).name for name in files}
    folders = Counter(stem for stem, _, _ in {(stems[n], inventory.found[n].kind, _parent(n)) for n in files})
    kinds_of = Counter(stem for stem, _ in {(stems[name], inventory.found[name].kind) for name in files})
    holdings = []
    for name in files:
        found, stem, path = inventory.found[name], stems[name], PurePosixPath(name)
        damage, parts = found.damage, []
        if found.kind == "segments" and not damage:
            try:
                parts = segment_samples(inventory.paths[name])
            except InputError as error:
                damage = str(error)
        holdings += [Holding(SampleFile(name=name, kind=found.kind, part=part), [part], "") for part in parts]
        if not parts:
            # Files of one name and kind in different folders are different samples.
            own = str(path.parent / stem) if folders[stem] > kinds_of[stem] else stem
            names = [name, path.name, path.stem, stem, path.name.partition(".")[0], own]
            holdings.append(Holding(SampleFile(name=name, kind=found.kind), names, damage))
    return holdings


def holding_names(holdings: list[Holding]) -> dict[str, dict[str, list[str]]]:
    """A source of names for each kind of file, for the sheet to be matched with."""
    sources: dict[str, dict[str, list[str]]] = {}
    for holding in holdings:
        sources.setdefault(f"{holding.file.kind} files", {})[holding.key] = holding.names
    return sources


def add_sample_files(state: DataState, holdings: list[Holding], from_sheet: dict[str, str]) -> dict[str, str]:
    """Returns the sample of each holding. A damaged file fails its sample."""
    samples = {sample.sample_id: sample for sample in state.samples}
    sample_of = {holding.key: from_sheet.get(holding.key, holding.names[-1]) for holding in holdings}
    for holding in holdings:
        if (name := sample_of[holding.key]) not in samples:
            samples[name] = Sample(sample_id=name)
            state.samples.append(samples[name])
        samples[name].files.append(holding.file)
        if holding.damage:
            samples[name].status, samples[name].reason = "failed", holding.damage
    return sample_of


def _parent(name: str) -> PurePosixPath:
    return PurePosixPath(name).parent
