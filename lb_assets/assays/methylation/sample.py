"""The methylation of one sample's reads: its CpGs, its measures of quality, and its level by fragment length."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lb_assets.assay.contract import Measures
from lb_assets.assay.records import InputFile, SampleSummary
from lb_assets.assays.methylation import bias
from lb_assets.assays.methylation.contract import METHYLATION, MIN_CONTROL_CALLS, SPIKE_INS, MethylationSettings
from lb_assets.assays.methylation.read_calls import (
    ReadCalls,
    UnusableCalls,
    control_counts,
    is_called_throughout,
    is_restricted,
    open_calls,
)
from lb_assets.assays.methylation.summary import SiteFacts, autosomes, save_sites, site_measures
from lb_assets.formats.alignments import call_kernel as codes
from lb_assets.formats.alignments.call_kernel import HYDROXYMETHYLATED, METHYLATED, VARIANT
from lb_assets.formats.alignments.chemistry import CHEMISTRY_TITLES
from lb_assets.formats.alignments.fragments import MAX_FRAGMENT_LENGTH
from lb_assets.formats.genome import build_from_lengths
from lb_assets.formats.methylation.layout import HYDROXYMETHYL, METHYL
from lb_assets.formats.methylation.sites import Calls as SiteCalls
from lb_assets.formats.native import kernel
from lb_assets.formats.reference import Reference
from lb_assets.formats.tables.table import write_tsv
from lb_assets.reads.call_store import COPY, Calls
from lb_assets.reads.fragment_store import FragmentStore
from lb_assets.wording import counted

SHORT_LENGTHS, USUAL_LENGTHS = (1, 150), (151, 220)
LENGTH_STEP = 10
_CALLS_TO_SHOW_BIAS = 2000
_MARK_STATES = {METHYL: (METHYLATED, codes.WITH_5MC), HYDROXYMETHYL: (HYDROXYMETHYLATED, codes.WITH_5HMC)}


class _Contig(NamedTuple):
    """`by_length` has the calls of each state, for each length up to one past the longest fragment."""

    marks: dict[str, SiteCalls]
    by_length: NDArray[np.int64]
    variants: int


def measure_sample(
    store: FragmentStore, folder: Path, *, reference: Reference | None, settings: MethylationSettings
) -> SampleSummary:
    """Write the sample's CpGs and tables into `folder`. If it has no levels, the summary has only the reason."""
    try:
        return _measure(store, folder, reference, settings)
    except UnusableCalls as error:
        return SampleSummary(not_assessed=dict.fromkeys(METHYLATION.unassessed(), str(error)))


def _measure(
    store: FragmentStore, folder: Path, reference: Reference | None, settings: MethylationSettings
) -> SampleSummary:
    calls = open_calls(store, reference, settings)
    index, sources = calls.store.index, store.index.sources
    marks = [mark for mark, (_, slot) in _MARK_STATES.items() if index.tagged_reads[slot]] or [METHYL]
    if not is_called_throughout(index, codes.WITH_5HMC):
        marks = marks[:1]
    found = dict(zip(calls.contigs, store.map_contigs(partial(_count, calls, marks), calls.contigs), strict=True))
    by_mark = {mark: {name: own.marks[mark] for name, own in found.items() if own.marks} for mark in marks}
    if not by_mark[marks[0]]:
        raise UnusableCalls(f"{sources[0].name} has no CpG with a call from a read of MAPQ {calls.min_mapq} or more.")
    controls = control_counts(index)
    facts = SiteFacts(
        layout=CHEMISTRY_TITLES[index.chemistry], is_converted=index.chemistry == "bisulfite", controls=controls
    )
    measures = METHYLATION.unassessed() | site_measures(save_sites(folder, facts, by_mark))

    assert calls.profile
    write_tsv(folder / "methylation_bias.tsv", bias.bias_table(calls.profile, calls.trim))
    hits, outside = controls["non-CpG"]
    covered = sum(len(own.start) for own in by_mark[marks[0]].values())
    variants = sum(own.variants for own in found.values())
    measures |= {
        "chemistry": index.chemistry,
        "non_cpg_level": hits / outside if outside >= MIN_CONTROL_CALLS else None,
        "unconverted_fraction": index.unconverted / index.fragments if facts.is_converted else None,
        "variant_cpgs": variants / (variants + covered) if calls.drops_variants and index.chemistry != "tags" else None,
        "trimmed_5p": calls.trim[0],
        "trimmed_3p": calls.trim[1],
    }
    if store.index.has_lengths and METHYL in marks:
        by_length = sum(
            (found[name].by_length for name in autosomes(list(found))), np.zeros((MAX_FRAGMENT_LENGTH + 2, 3), int)
        )
        write_tsv(folder / "methylation_by_length.tsv", _length_table(by_length))
        measures |= {"end_repair_loss": bias.end_repair_loss(calls.profile), **_length_measures(by_length)}
    return SampleSummary.model_validate(
        {name: value for name, value in measures.items() if name not in _OF_COHORTS_AND_TABLES}
        | {
            "genome_build": build_from_lengths(store.index.lengths),
            "inputs": [InputFile(name=own.name, size=own.size, checksum=own.checksum) for own in sources],
            "not_assessed": {name: why for name, why in _WHY_NOT.items() if measures[name] is None},
            "qc_flags": METHYLATION.qc_flags(measures),
            "notes": _notes(calls, store, settings),
        }
    )


_OF_COHORTS_AND_TABLES = ("shared_cpgs", "region_level", "regions_covered")
_WHY_NOT = {
    "cpg_depth": "no autosomal CpG has a call",
    "methylation_level": "no autosomal CpG has a call of 5mC",
    "hydroxymethylation_level": "the reads, or some of them, do not tell 5hmC from 5mC",
    **dict.fromkeys(("conversion_rate", "conversion_basis"), "that needs enough reads of bisulfite or EM-seq"),
    "methylated_control": "too few reads of pUC19",
    "non_cpg_level": "that needs enough converted reads",
    "unconverted_fraction": "the reads are not of bisulfite or EM-seq",
    "variant_cpgs": "variants were not looked for",
    **dict.fromkeys(("end_repair_loss", "short_methylation_gap"), "too few calls on whole fragments"),
}


def _count(calls: ReadCalls, marks: list[str], contig: str) -> _Contig:
    by_length, parts, variants = np.zeros((MAX_FRAGMENT_LENGTH + 2, 3), np.int64), [], 0
    for sites in calls.by_site(contig):
        is_variant = sites.is_variant
        _add_lengths(sites.calls, sites.site_of, is_variant, *calls.trim, by_length)
        parts.append(_covered(sites.starts, sites.counts))
        variants += int(np.count_nonzero(is_variant))
    depths, *modified, starts = np.concatenate([np.empty((4, 0), np.int32), *parts], axis=1)
    placed = np.broadcast_to(np.int8(1), len(starts))
    own = {mark: SiteCalls(starts, modified[_MARK_STATES[mark][0] - 1], depths, placed) for mark in marks}
    return _Contig(own if len(starts) else {}, by_length, variants)


@kernel
def _covered(starts: NDArray[np.int32], counts: NDArray[np.int32]) -> NDArray[np.int32]:
    """Rows of all calls, of 5mC, of 5hmC and of starts, for the CpGs that have a call."""
    rows, count = np.empty((4, len(starts)), np.int32), 0
    for site in range(len(starts)):
        rows[1, count], rows[2, count] = counts[site, METHYLATED], counts[site, HYDROXYMETHYLATED]
        rows[0, count], rows[3, count] = counts[site, 0] + rows[1, count] + rows[2, count], starts[site]
        count += rows[0, count] > 0
    return rows[:, :count]


@kernel
def _add_lengths(
    calls: Calls, site_of: NDArray, is_variant: NDArray, trim_5p: int, trim_3p: int, by_length: NDArray[np.int64]
) -> None:
    for row in range(len(calls)):
        call = calls[row]
        if call.state != VARIANT and not is_variant[site_of[row]]:
            length = min(call.length, MAX_FRAGMENT_LENGTH + 1)
            by_length[length, call.state] += (call.from_5p >= trim_5p) & (call.from_3p >= trim_3p)


def _length_table(by_length: NDArray[np.int64]) -> pl.DataFrame:
    """In steps of `LENGTH_STEP`. The last row, without a `longest`, has the long reads."""
    shortest = np.arange(1, MAX_FRAGMENT_LENGTH + 2, LENGTH_STEP)
    counts = np.add.reduceat(by_length, shortest)
    rows = pl.DataFrame({"shortest": shortest, "calls": counts.sum(axis=1), "methylated": counts[:, METHYLATED]})
    longest = pl.when(pl.col("shortest") <= MAX_FRAGMENT_LENGTH).then(pl.col("shortest") + LENGTH_STEP - 1)
    level = pl.col("methylated") / pl.col("calls")
    return rows.filter(pl.col("calls") > 0).select(
        "shortest", longest.alias("longest"), "calls", "methylated", level=level
    )


def _length_measures(by_length: NDArray[np.int64]) -> Measures:
    short, usual = (by_length[low : high + 1].sum(axis=0) for low, high in (SHORT_LENGTHS, USUAL_LENGTHS))
    if min(short.sum(), usual.sum()) < MIN_CONTROL_CALLS:
        return {}
    return {"short_methylation_gap": float(short[METHYLATED] / short.sum() - usual[METHYLATED] / usual.sum())}


def _notes(calls: ReadCalls, store: FragmentStore, settings: MethylationSettings) -> list[str]:
    index, notes = calls.store.index, []
    if misfits := index.tagged_reads[codes.MISFITS]:
        notes.append(f"The MM tags of {counted(misfits, 'read')} do not fit their bases, and were left out.")
    if store.index.duplicates == "by_ends" and is_restricted(index):
        notes.append(
            "The fragments were cut at CpGs, as in RRBS, so those with the same ends all count for methylation."
        )
    elif store.index.duplicates == "by_ends" and calls.dropped & COPY and _are_mostly_copies(store):
        notes.append(
            "Most fragments share both ends with another, and gave no methylation calls. If they are of RRBS or of "
            "amplicons, pass --keep-calls duplicates."
        )
    for name, pattern in SPIKE_INS.items():
        contigs = [*filter(pattern.search, store.index.extents)]
        if contigs and index.cytosines.keys().isdisjoint(contigs):
            notes.append(f"The reads on {name} gave no calls: the reference lacks {contigs[0]}, or has another length.")
    if not settings.trim_ends and calls.profile and calls.profile.calls.sum() < _CALLS_TO_SHOW_BIAS:
        notes.append("Too few calls to show a bias at the molecules' ends. If the protocol has one, pass --trim-ends.")
    return notes


def _are_mostly_copies(store: FragmentStore) -> bool:
    return 2 * sum(chunk.copies for chunk in store.index.chunks) > sum(chunk.fragments for chunk in store.index.chunks)
