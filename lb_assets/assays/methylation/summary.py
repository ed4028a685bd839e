"""One pass over a sample's file, kept in the cache: its CpGs in order, and its measures of quality."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from lb_assets.assay.contract import Measures
from lb_assets.assay.records import DataFile
from lb_assets.assays.methylation.contract import METHYLATION, MIN_CONTROL_CALLS, SPIKE_INS
from lb_assets.errors import InputError
from lb_assets.formats.files import atomic_path, digest, file_identity, write_text
from lb_assets.formats.genome import SEX_CHROMOSOMES, analysed_contigs
from lb_assets.formats.methylation.layout import HYDROXYMETHYL, METHYL
from lb_assets.formats.methylation.pat import load_pat_sites
from lb_assets.formats.methylation.sites import Calls, SiteFile, load_sites
from lb_assets.formats.native import kernel
from lb_assets.formats.reference import Reference

LEVEL_BINS, LEVEL_MIN_DEPTH, MAX_DEPTH_BIN = 10, 5, 10_000
_FACTS_FILE = "facts.json"
_COLUMNS = ("start", "methylated", "depth")


class MarkFacts(BaseModel):
    """`rows` are each contig's in the stored columns. The rest is of autosomes, the last two as histograms."""

    rows: dict[str, tuple[int, int]]
    sites: int
    calls: int
    level_sum: float
    depths: dict[int, int]
    levels: list[int]


class SiteFacts(BaseModel):
    """`controls` has the methylated and total calls on `lambda`, at the CpGs of `pUC19` and at `non-CpG` cytosines."""

    layout: str
    assumption: str = ""
    has_depth: bool = True
    by_number: bool = False
    is_converted: bool
    tally: dict[str, int] = {}
    controls: dict[str, tuple[int, int]]
    marks: dict[str, MarkFacts] = {}


@dataclass(frozen=True)
class SampleSites:
    sample: str
    path: Path
    facts: SiteFacts
    folder: Path

    def calls(self, mark: str, contig: str) -> tuple[np.ndarray, ...]:
        """Starts, methylated calls and depths. They take memory only while they are in use."""
        first, last = self.facts.marks[mark].rows.get(contig, (0, 0))
        return tuple(
            np.asarray(np.load(self.folder / f"{mark}.{name}.npy", mmap_mode="r"))[first:last] for name in _COLUMNS
        )


def autosomes(contigs: list[str]) -> list[str]:
    hosts = [name for name in contigs if not any(pattern.search(name) for pattern in SPIKE_INS.values())]
    return [name for name in analysed_contigs(hosts) if name not in SEX_CHROMOSOMES]


def cache_entry(path: Path, reference: Reference | None, cache: Path, others: Sequence[Path] = ()) -> Path:
    genome = reference and file_identity(reference.path)
    key = digest(METHYLATION.version, file_identity(path), path.name, genome, *map(file_identity, others))
    return cache / "methylation" / key


def summarise(
    sample: str, file: DataFile, reference: Reference | None, cache: Path, others: Sequence[Path] = ()
) -> SampleSites:
    """The sample's calls, from the cache if they are there. `others` hold its other strands or marks."""
    folder = cache_entry(file.path, reference, cache, others)
    if not (folder / _FACTS_FILE).exists():
        found = load_pat_sites(file.path, reference) if file.kind == "pat" else load_sites(file.path, reference, others)
        if not found.marks:
            raise InputError(f"{file.path.name} has no CpG with a call.")
        facts = SiteFacts(
            layout=found.layout.name,
            assumption="" if reference else found.layout.assumption,
            has_depth=found.layout.has_depth,
            by_number=file.kind == "pat" and not reference,
            is_converted="code" not in found.layout.columns and not found.layout.code,
            tally=found.tally,
            controls=_controls(found),
        )
        save_sites(folder, facts, found.marks)
    return load_sites_saved(sample, file.path, folder)


def save_sites(folder: Path, facts: SiteFacts, marks: dict[str, dict[str, Calls]]) -> SiteFacts:
    """Write each mark's CpGs by contig, and then the `facts`, with theirs added."""
    facts = facts.model_copy(update={"marks": {mark: _store(folder, mark, own) for mark, own in marks.items()}})
    write_text(folder / _FACTS_FILE, facts.model_dump_json())
    return facts


def load_sites_saved(sample: str, source: Path, folder: Path) -> SampleSites:
    return SampleSites(sample, source, SiteFacts.model_validate_json((folder / _FACTS_FILE).read_bytes()), folder)


def remove_saved(folder: Path) -> None:
    for path in (folder / _FACTS_FILE, *(path for name in _COLUMNS for path in folder.glob(f"*.{name}.npy"))):
        path.unlink()


def _controls(found: SiteFile) -> dict[str, tuple[int, int]]:
    """A few rows outside the reference's CpGs are variants that made one, and say nothing of conversion."""
    cpgs = found.marks.get(METHYL, {})

    def at_cpgs(spike_in: str) -> list[np.ndarray]:
        own = [calls for contig, calls in cpgs.items() if SPIKE_INS[spike_in].search(contig)]
        return [np.array([calls.methylated.sum(), calls.depth.sum()]) for calls in own]

    on_lambda = [counts for contig, counts in found.non_cpg.items() if SPIKE_INS["lambda"].search(contig)]
    parts = {"lambda": at_cpgs("lambda") + on_lambda, "pUC19": at_cpgs("pUC19")}
    if found.tally["outside_cpgs"] > sum(len(calls.start) for calls in cpgs.values()):
        parts["non-CpG"] = [found.non_cpg[contig] for contig in autosomes(list(found.non_cpg))]
    return {name: tuple(np.sum(own, axis=0).tolist()) for name, own in parts.items() if own and found.layout.has_depth}


def _store(folder: Path, mark: str, contigs: dict[str, Calls]) -> MarkFacts:
    ends = np.cumsum([len(calls.start) for calls in contigs.values()]).tolist()
    count_type = np.min_scalar_type(max(calls.depth.max() for calls in contigs.values()))
    for name, dtype in zip(_COLUMNS, (np.dtype(np.int32), count_type, count_type), strict=True):
        with atomic_path(folder / f"{mark}.{name}.npy") as temporary, temporary.open("wb") as handle:
            header = {"descr": dtype.str, "fortran_order": False, "shape": (ends[-1],)}
            np.lib.format.write_array_header_1_0(handle, header)
            handle.writelines(getattr(calls, name).astype(dtype, copy=False).data for calls in contigs.values())
    depths, levels = np.zeros(MAX_DEPTH_BIN + 1, np.int64), np.zeros(LEVEL_BINS, np.int64)
    sums = [
        _add_sites(contigs[name].methylated, contigs[name].depth, depths, levels) for name in autosomes(list(contigs))
    ]
    return MarkFacts(
        rows=dict(zip(contigs, zip([0, *ends], ends, strict=False), strict=True)),
        sites=int(depths.sum()),
        calls=sum(calls for calls, _ in sums),
        level_sum=sum(level for _, level in sums),
        depths={int(depth): int(depths[depth]) for depth in np.flatnonzero(depths)},
        levels=levels.tolist(),
    )


@kernel
def _add_sites(methylated: np.ndarray, depth: np.ndarray, depths: np.ndarray, levels: np.ndarray) -> tuple[int, float]:
    calls, level_sum = 0, 0.0
    for row in range(len(depth)):
        level = methylated[row] / depth[row]
        calls, level_sum = calls + depth[row], level_sum + level
        depths[min(depth[row], MAX_DEPTH_BIN)] += 1
        levels[min(int(level * LEVEL_BINS), LEVEL_BINS - 1)] += depth[row] >= LEVEL_MIN_DEPTH
    return calls, level_sum


_SITES_COMPARED, _MIN_SITES_COMPARED = 2000, 100  # on each chromosome, and in all
_CHANCE_SHIFT = 37
_CANDIDATES = 3


def site_measures(facts: SiteFacts) -> Measures:
    main = facts.marks.get(METHYL) or facts.marks[HYDROXYMETHYL]
    shares = {name: hits / calls for name, (hits, calls) in facts.controls.items() if calls >= MIN_CONTROL_CALLS}
    basis = next((name for name in ("lambda", "non-CpG") if name in shares and facts.is_converted), None)
    return {
        "cpg_sites": main.sites,
        "cpg_calls": main.calls if facts.has_depth else None,
        "cpg_depth": _median_depth(main) if facts.has_depth and main.sites else None,
        "methylation_level": _mean_level(facts.marks.get(METHYL)),
        "hydroxymethylation_level": _mean_level(facts.marks.get(HYDROXYMETHYL)),
        "conversion_rate": 1 - shares[basis] if basis else None,
        "conversion_basis": basis,
        "methylated_control": shares.get("pUC19"),
    }


def shared_cpgs(cohort: list[SampleSites]) -> dict[str, float]:
    """Against one widely covered sample: of the widest few, the one that the others agree with best."""
    placed = [sites for sites in cohort if METHYL in sites.facts.marks and not sites.facts.by_number]
    widest = sorted(placed, key=lambda sites: -sites.facts.marks[METHYL].sites)[:_CANDIDATES]
    picked = {sites.sample: _some_starts(sites) for sites in placed if len(placed) > 1}
    picked = {name: own for name, own in picked.items() if sum(map(len, own.values())) >= _MIN_SITES_COMPARED}
    options = [_overlaps(picked, standard) for standard in widest]
    return max(options, key=lambda shares: sum(shares.values()), default={})


def _some_starts(sites: SampleSites) -> dict[str, np.ndarray]:
    starts = {name: sites.calls(METHYL, name)[0] for name in autosomes(list(sites.facts.marks[METHYL].rows))[-4:]}
    return {name: np.array(own[:: len(own) // _SITES_COMPARED + 1]) for name, own in starts.items()}


def _overlaps(picked: dict[str, dict[str, np.ndarray]], standard: SampleSites) -> dict[str, float]:
    """A site counts within one base, since a lone strand may not have been moved."""
    contigs = {name for own in picked.values() for name in own}
    known = {name: standard.calls(METHYL, name)[0] for name in contigs}

    def hits(own: dict[str, np.ndarray], shift: int) -> int:
        edges = ([np.searchsorted(known[name], at + shift + side) for side in (-1, 2)] for name, at in own.items())
        return sum(int(np.count_nonzero(after > before)) for before, after in edges)

    return {
        sample: max(hits(own, 0) - hits(own, _CHANCE_SHIFT), 0) / sum(map(len, own.values()))
        for sample, own in picked.items()
        if sample != standard.sample
    }


def _mean_level(mark: MarkFacts | None) -> float | None:
    return mark.level_sum / mark.sites if mark and mark.sites else None


def _median_depth(mark: MarkFacts) -> int:
    return list(mark.depths)[np.searchsorted(np.cumsum(list(mark.depths.values())), mark.sites / 2)]
