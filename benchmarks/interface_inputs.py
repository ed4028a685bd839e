"""The simulated studies of interfaces.py. Each function fills a folder with `count` samples, every other a cancer."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pysam

from lb_assets.formats.genes import symbols_by_id
from lb_assets.simulate.bam import write_bam
from lb_assets.simulate.cohort import MEGABASES, tumour_events
from lb_assets.simulate.fragments import Plasma, draw_fragments, write_fragment_file
from lb_assets.simulate.mixtures import draw_atlas, draw_calls, write_marker_counts
from lb_assets.simulate.molecules import Library, draw_panel, write_panel_bam
from lb_assets.simulate.plasma import simulate_genome, write_fasta
from lb_assets.simulate.tables import Study, cell_table, partition_table, simulate_table

SEED = 1111
LENGTHS = {name: size * 1_000_000 for name, size in MEGABASES.items()}


def _begin(folder: Path, count: int) -> tuple[list[str], np.ndarray, np.random.Generator]:
    """Writes the sheet. Returns the samples, which of them are cancers, and a generator."""
    names, is_case = [f"S{number:04}" for number in range(count)], np.arange(count) % 2 == 0
    pl.DataFrame({"sample_id": names, "group": np.where(is_case, "cancer", "healthy")}).write_csv(
        folder / "samples.csv"
    )
    return names, is_case, np.random.default_rng(SEED)


def _genome(folder: Path, lengths: dict[str, int] = LENGTHS) -> Path:
    simulate_genome(folder / "reference.2bit", lengths, seed=SEED)
    return folder / "reference.2bit"


def _write_rows(path: Path, **columns: object) -> None:
    pl.DataFrame(columns).write_csv(path, separator="\t", include_header=False)


def one_file(folder: Path, fragments: int) -> None:
    reference, bam = _genome(folder), folder / "plasma.bam"
    plasma = Plasma(fragments, SEED, 0.2, tumour_events(np.random.default_rng(SEED)))
    write_bam(bam, reference, draw_fragments(reference, plasma, seed=SEED), sample="plasma", seed=SEED, level=1)
    write_fasta(reference, fasta := folder / "reference.fa")
    pysam.view("-C", "-T", str(fasta), "-o", str(folder / "plasma.cram"), str(bam), catch_stdout=False)


def reads(folder: Path, count: int) -> None:
    """Fragment files, a list of sites, and CNVkit's segments to bring back."""
    (names, is_case, rng), reference = _begin(folder, count), _genome(folder)
    (cnvkit := folder / ".cnvkit").mkdir()
    for donor, (name, case) in enumerate(zip(names, is_case, strict=True)):
        plasma = Plasma(60_000, donor, 0.2 * case, tumour_events(rng))
        write_fragment_file(folder / f"{name}.frag.gz", draw_fragments(reference, plasma, seed=SEED))
        segments = {"chromosome": list(LENGTHS), "start": 0, "end": list(LENGTHS.values()), "gene": "-"}
        levels = {"log2": rng.normal(0, 0.1, len(LENGTHS)), "probes": 100}
        pl.DataFrame(segments | levels).write_csv(cnvkit / f"{name}.cns", separator="\t")
    starts = np.sort(rng.integers(100_000, 24_000_000, 1000))
    _write_rows(folder / ".sites.bed", chrom="chr1", start=starts, end=starts + 1)


def pull_downs(folder: Path, count: int) -> None:
    """cfMeDIP libraries of 20,000 fragments, half of them in 200 peaks."""
    names, is_case, rng = _begin(folder, count)
    _genome(folder, {"chr1": 5_000_000})
    peaks = np.arange(200) * 24_000 + 50_000
    _write_rows(folder / "peaks.bed", chrom="chr1", start=peaks, end=peaks + 1000)
    for name, case in zip(names, is_case, strict=True):
        heights = rng.gamma(10, 1 + case * (np.arange(200) < 10))
        pulled = rng.choice(peaks, 10_000, p=heights / heights.sum()) + rng.integers(0, 850, 10_000)
        starts = np.sort(np.append(pulled, rng.integers(20_000, 4_900_000, 10_000)))
        ends = starts + rng.normal(167, 15, len(starts)).astype(int)
        _write_rows(folder / f"{name}.frag.bed", chrom="chr1", start=starts, end=ends, mapq=60, strand="+")


def tracks(folder: Path, count: int) -> None:
    names, is_case, rng = _begin(folder, count)
    starts = np.arange(50_000) * 500
    for name, case in zip(names, is_case, strict=True):
        depths = rng.poisson(10 + 2 * case * (starts < 2_000_000))
        _write_rows(folder / f"{name}.bedgraph", chrom="chr1", start=starts, end=starts + 500, depth=depths)


def panel(folder: Path, count: int) -> None:
    """BAMs with UMIs, at 16 variants of 500 molecules each."""
    names, is_case, _ = _begin(folder, count)
    targets = draw_panel(_genome(folder, {"chr1": 1_000_000}), 16, seed=SEED)
    targets.write_targets(folder / ".targets.bed")
    targets.sites.write_csv(folder / ".tumour.csv")
    for seed, (name, case) in enumerate(zip(names, is_case, strict=True)):
        write_panel_bam(folder / f"{name}.bam", targets, 0.005 * case, Library(500), seed=seed, person=seed)


def variants(folder: Path, count: int) -> None:
    """20 calls a sample, with their reads in plasma and in white cells."""
    names, _, rng = _begin(folder, count)
    size, genes = 20 * count, ["TP53", "KRAS", "DNMT3A", "TET2", "EGFR", "APC", "PIK3CA", "BRAF"]
    calls = {"sample_id": np.repeat(names, 20), "gene": rng.choice(genes, size), "chrom": "chr1"}
    calls |= {"pos": rng.choice(10**7, size, replace=False) + 1, "ref": "C", "alt": "T"}
    calls |= {"alt_count": rng.poisson(rng.gamma(2, 30, size)), "depth": 3000, "wbc_alt_count": rng.poisson(0.3, size)}
    pl.DataFrame(calls | {"wbc_depth": 3000}).write_csv(folder / "variants.csv")


def methylation(folder: Path, count: int) -> None:
    """Bismark coverage of 50,000 CpGs, 10,000 array probes, and counts at an atlas's markers."""
    names, is_case, rng = _begin(folder, count)
    positions, levels = np.cumsum(2 + rng.geometric(0.01, 50_000)), rng.beta(1.2, 0.4, 50_000)
    for name, case in zip(names, is_case, strict=True):
        depths = 1 + rng.poisson(14, len(levels))
        yes = rng.binomial(depths, levels * (1 - 0.3 * case * (positions < 100_000)))
        calls = {"level": (100 * yes / depths).round(4), "yes": yes, "no": depths - yes}
        _write_rows(folder / f"{name}.cov", chrom="chr1", start=positions, end=positions, **calls)
    betas = 1 / (1 + np.exp(-_effects(rng, 10_000, is_case) / 2 - rng.normal(0, 2, (10_000, 1))))
    _write_matrix(folder / "betas.csv", [f"cg{row:08}" for row in range(10_000)], names, betas)
    tissues = ["neutrophils", "lymphocytes", "liver", "colon", "lung", "pancreas"]
    atlas, shares = draw_atlas(rng, len(tissues)), rng.dirichlet([360, 200, 24, 6, 6, 6], count)
    write_marker_counts(folder / "atlas.tsv", tissues, *draw_calls(rng, atlas, 200))
    write_marker_counts(folder / "plasma.tsv", names, *draw_calls(rng, atlas @ shares.T, 60))


def omics(folder: Path, count: int) -> None:
    """5,000 genes, 300 miRNAs, 92 Olink proteins and 200 metabolites."""
    names, is_case, rng = _begin(folder, count)
    counted = {"rna_counts": list(symbols_by_id())[:5000], "mirna": [f"hsa-miR-{n}-5p" for n in range(1, 301)]}
    for name, features in counted.items():
        means = np.exp(rng.normal(5, 1.5, (len(features), 1)) + _effects(rng, len(features), is_case) / 3)
        _write_matrix(folder / f"{name}.csv", features, names, rng.poisson(means))
    peaks = np.exp(rng.normal(12, 1, (200, 1)) + _effects(rng, 200, is_case) / 3)
    _write_matrix(folder / "metabolites.csv", [f"HMDB{row:07}" for row in range(200)], names, peaks)
    assays = np.repeat(np.arange(92), count)
    olink = {"SampleID": names * 92, "OlinkID": [f"OID{n:05}" for n in assays], "Assay": [f"PROT{n}" for n in assays]}
    pl.DataFrame(olink | {"NPX": 5 + _effects(rng, 92, is_case).ravel()}).write_csv(folder / "npx.csv")


def counters(folder: Path, count: int) -> None:
    """Digital PCR wells, tumour cells, and particles in 100 bins of size."""
    names, is_case, rng = _begin(folder, count)
    burden = rng.lognormal(2 + is_case, 1)
    partition_table(names, "KRAS_G12D", burden, np.ones(count), rng).write_csv(folder / "partitions.csv")
    cell_table(names, burden, np.full(count, 7.5), rng).write_csv(folder / "ctc_counts.csv")
    sizes = np.tile(np.arange(5.0, 500, 5), count)
    particles = np.exp(-(np.log(sizes / 120) ** 2) * 4) * rng.lognormal(16, 0.3, len(sizes))
    columns = {"sample_id": np.repeat(names, len(sizes) // count), "size_nm": sizes, "concentration": particles}
    pl.DataFrame(columns).write_csv(folder / "particles.csv")


def table(folder: Path, count: int, seed: int = SEED) -> None:
    """300 features, with age, sex and batch."""
    simulate_table(Study(count, 300), "shift", 1.5, seed=seed).write(folder)


def new_table(folder: Path, count: int) -> None:
    table(folder, count, SEED - 1)


def two_tables(folder: Path, count: int) -> None:
    """Two studies of half the samples each."""
    for index, name in enumerate(("first", "second"), 1):
        table(folder / name, count // 2, SEED + index)


def outcomes(folder: Path, count: int) -> None:
    """Three classes, two draws a patient, and survival."""
    names, is_case, rng = _begin(folder, count)
    _write_matrix(folder / "features.csv", [f"f{row}" for row in range(300)], names, _effects(rng, 300, is_case))
    people = count // 2
    own = {"patient": [f"P{n}" for n in range(people)], "group": np.resize(["lung", "colon", "breast"], people)}
    own |= {"os_months": rng.exponential(20, people).round(1) + 2, "os_event": np.resize([1] * 9 + [0], people)}
    draws = {name: np.repeat(cells, 2) for name, cells in own.items()} | {"draw_days": [0, 28] * people}
    pl.DataFrame({"sample_id": names} | draws).write_csv(folder / "samples.csv")


def trial(folder: Path, count: int) -> None:
    """Six draws a patient with their ctDNA level, which clears and in some comes back before a relapse."""
    rng, people, days = np.random.default_rng(SEED), count // 6, np.array([0, 28, 84, 168, 252, 336])
    relapses = np.arange(people) % 2 == 0
    levels = np.exp(-days / 20) + np.outer(relapses, np.exp((days - 336) / 40))
    levels *= rng.lognormal(1, 1, (people, 1)) * rng.lognormal(0, 0.2, levels.shape)
    own = {"patient": [f"P{n}" for n in range(people)], "rfs_event": relapses.astype(int)}
    own |= {"rfs_days": np.where(relapses, 350, 600) + rng.integers(0, 300, people)}
    draws = {"draw_days": np.tile(days, people), "ctdna_vaf": np.where(levels < 0.02, 0, levels).ravel().round(3)}
    draws |= {name: np.repeat(cells, len(days)) for name, cells in own.items()}
    pl.DataFrame({"sample_id": [f"S{number:04}" for number in range(count)]} | draws).write_csv(folder / "samples.csv")


def _effects(rng: np.random.Generator, features: int, is_case: np.ndarray) -> np.ndarray:
    """Unit noise, with 3% of the features raised by 1.5 in the cases."""
    return rng.normal(size=(features, len(is_case))) + 1.5 * np.outer(np.arange(features) < 0.03 * features, is_case)


def _write_matrix(path: Path, features: list[str], names: list[str], values: np.ndarray) -> None:
    pl.DataFrame({"feature": features} | dict(zip(names, values.T, strict=True))).write_csv(path, float_precision=4)


def simulated(root: Path, study: str, count: int) -> Path:
    """The folder of a study, which is written once."""
    if not (folder := root / f"{study}-{count}").exists():
        shutil.rmtree(partial := root / f"{folder.name}.partial", ignore_errors=True)
        partial.mkdir(parents=True)
        globals()[study](partial, count)
        partial.rename(folder)
    return folder
