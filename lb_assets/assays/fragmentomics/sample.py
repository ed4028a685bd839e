"""All measures and tables of one sample, from its fragment store."""

from pathlib import Path

import numpy as np
import polars as pl

from lb_assets.assays.contract import Measures
from lb_assets.assays.fragmentomics import accounting
from lb_assets.assays.fragmentomics.contract import DEFAULT_MIN_MAPQ, DEFAULT_MOTIF_MAPQ, FRAGMENTOMICS
from lb_assets.assays.fragmentomics.kernels import ALL_BASES, GC_BASES
from lb_assets.assays.fragmentomics.lengths import length_measures
from lb_assets.assays.fragmentomics.motifs import MOTIFS, end_motif_counts, motif_diversity
from lb_assets.assays.fragmentomics.ratios import bin_ratios, window_ratios
from lb_assets.assays.fragmentomics.tally import ContigTally, tally_store
from lb_assets.assays.records import InputFile, SampleSummary
from lb_assets.assays.settings import AssaySettings
from lb_assets.errors import InputError
from lb_assets.formats.fragment_store import FragmentStore
from lb_assets.formats.genome import SEX_CHROMOSOMES, build_from_extents, build_from_lengths
from lb_assets.formats.reference import Reference
from lb_assets.formats.table import write_tsv


def measure_sample(
    store: FragmentStore, folder: Path, *, reference: Reference | None, settings: AssaySettings
) -> SampleSummary:
    """Write the sample's tables into `folder`, and return its summary. A stated `min_mapq` holds for all."""
    index, min_mapq = store.index, settings.min_mapq
    min_mapq, motif_mapq = (DEFAULT_MIN_MAPQ, DEFAULT_MOTIF_MAPQ) if min_mapq is None else (min_mapq, min_mapq)
    tally = tally_store(store, reference, min_mapq, motif_mapq)
    fates = accounting.record_fates(index, set(tally.contigs), int(tally.histogram.sum()))
    if not fates["used"]:
        names = ", ".join(source.name for source in index.sources)
        raise InputError(f"{names} has no passing fragment: {accounting.why_none_pass(fates)}.")

    motifs = end_motif_counts(tally.motifs) * index.has_lengths
    bases = int(tally.sequence[ALL_BASES])
    knows_duplicates = bool(index.lengths) and index.duplicates != "kept_deep"
    of_lengths = length_measures(tally.histogram)
    measures = (of_lengths if index.has_lengths else dict.fromkeys(of_lengths)) | {
        "fragments": of_lengths["fragments"],
        "mds": motif_diversity(motifs) if motifs.any() else None,
        "gc_fraction": int(tally.sequence[GC_BASES]) / bases if bases else None,
        "usable_fraction": fates["used"] / sum(fates.values()),
        "duplicate_fraction": fates["duplicate"] / sum(fates.values()) if knows_duplicates else None,
        **_sex_chromosome_depths(tally.contigs),
    }

    bins = bin_ratios(tally.contigs)
    tables = {"read_filters": pl.DataFrame({"fate": list(fates), "records": list(fates.values())})}
    if index.has_lengths:
        tables |= {
            "length_histogram": pl.DataFrame({"length": range(1, len(tally.histogram)), "count": tally.histogram[1:]}),
            "short_long_100kb": bins,
            "short_long_5mb": window_ratios(bins),
        }
    if motifs.any():
        tables["end_motifs"] = pl.DataFrame({"motif": MOTIFS, "count": motifs, "frequency": motifs / motifs.sum()})
    for name, table in tables.items():
        write_tsv(folder / f"{name}.tsv", table)
    np.save(folder / "fingerprint.npy", tally.fingerprint.molecules()[: None if index.has_lengths else 0])

    notes = [accounting.LAYOUT_NOTES.get(index.layout), accounting.DUPLICATE_NOTES.get(index.duplicates)]
    if not all(source.has_mapq for source in index.sources):
        notes.append(accounting.NO_MAPQ_NOTE)
    return SampleSummary.model_validate(
        measures
        | {
            "genome_build": build_from_lengths(index.lengths) if index.lengths else build_from_extents(index.extents),
            "min_mapq": min_mapq,
            "motif_min_mapq": motif_mapq,
            "duplicates": index.duplicates,
            "inputs": [InputFile(name=s.name, size=s.size, checksum=s.checksum) for s in index.sources],
            "not_assessed": {
                name: _why_missing(name, reference, index.has_lengths) for name in measures if measures[name] is None
            },
            "qc_flags": FRAGMENTOMICS.qc_flags(measures),
            "notes": [note for note in notes if note],
        }
    )


def _sex_chromosome_depths(contigs: dict[str, ContigTally]) -> Measures:
    """Not assessed for reads that were cut down to autosomes, where a lack of X and Y means nothing."""
    autosomes = [tally for name, tally in contigs.items() if name not in SEX_CHROMOSOMES and tally.fragments]
    if not autosomes or "chrX" not in contigs or not contigs["chrX"].fragments:
        return {"x_ratio": None, "y_ratio": None}
    density = sum(tally.fragments for tally in autosomes) / sum(tally.length for tally in autosomes)
    ratios = {name: tally.fragments / tally.length / density for name, tally in contigs.items() if tally.length}
    return {"x_ratio": ratios.get("chrX"), "y_ratio": ratios.get("chrY")}


def _why_missing(measure: str, reference: Reference | None, has_lengths: bool) -> str:
    if not has_lengths and measure not in ("gc_fraction", "duplicate_fraction", "x_ratio", "y_ratio"):
        return "short single-end reads do not show both ends of a fragment"
    if measure in ("mds", "gc_fraction"):
        return "the reference is unknown under every fragment" if reference else "no reference was given"
    if measure == "periodicity":
        return "too few fragments of 80 to 150 bp"
    return "duplicates are not known" if measure == "duplicate_fraction" else "no fragments on that chromosome"
