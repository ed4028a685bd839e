"""`lb fragments` against `samtools view -c`, FinaleToolkit and krewlyzer, in one run.

Needs samtools and GNU time, and 12 GB in benchmarks/work. The peers are installed there from PyPI.
`--quick` leaves them out.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from timing import LB, WORK, best_of, cost_table, measure, prepare, publish

from lb_assets.formats.genome import BUILDS
from lb_assets.simulate.bam import write_bam
from lb_assets.simulate.fragments import Plasma, SimulatedFragments, draw_fragments
from lb_assets.simulate.plasma import simulate_genome, write_fasta

SEED = 2027
PEERS = ("finaletoolkit==1.1.0", "krewlyzer==0.9.2")
FRAGMENTS = 10_000_000
GENOME, FASTA = WORK / "human-sized.2bit", WORK / "human-sized.fa"


def draw_library(genome: Path, fragments: int) -> SimulatedFragments:
    plasma = Plasma(fragments=fragments, donor=SEED, duplicate_rate=0.05, low_mapq_rate=0.08, gc_bias=0.3)
    return draw_fragments(genome, plasma, seed=SEED)


def simulate(name: str, fragments: int, *, converted: bool = False) -> Path:
    """With qualities in three bins, as current instruments write them: they inflate the fastest."""
    path = WORK / f"{name}.bam"
    if not GENOME.exists():
        simulate_genome(GENOME, BUILDS["hg38"], seed=SEED, few_cpgs=True)
    if not path.exists():
        drawn, unfinished = draw_library(GENOME, fragments), path.with_suffix(".part")
        write_bam(
            unfinished, GENOME, drawn, sample=name, seed=SEED, threads=2, converted=converted, binned_qualities=True
        )
        unfinished.rename(path)
    return path


def ours(reads: Path, workers: int = 1) -> list:
    return [LB, "fragments", reads, "--reference", GENOME, "--workers", workers, "--out", WORK / "out" / reads.name]


def install_peers() -> Path:
    peers = WORK / "peers" / "bin"
    if not (peers / "krewlyzer").exists():
        subprocess.run([sys.executable, "-m", "venv", peers.parent], check=True)
        subprocess.run([peers / "pip", "install", "--quiet", *PEERS], check=True)
    return peers


def write_indexed_fasta() -> None:
    if not Path(f"{FASTA}.fai").exists():
        write_fasta(GENOME, FASTA)
        subprocess.run(["samtools", "faidx", FASTA], check=True)


def write_cram(reads: Path, cram: Path) -> None:
    """Also the FASTA and the indexes that the peers need."""
    write_indexed_fasta()
    if not cram.exists():
        for command in (["index", reads], ["view", "-C", "-@2", "-T", FASTA, "-o", cram, reads]):
            subprocess.run(["samtools", *command], check=True)


def main(quick: bool) -> None:
    marked, cram, out = simulate("marked", FRAGMENTS), WORK / "marked.cram", WORK / "out"
    measure(ours(marked))  # compiles the kernels
    commands = {
        "`lb fragments`": ours(marked),
        "`lb fragments`, 2 threads": ours(marked, 2),
        "`samtools view -c`": ["samtools", "view", "-c", marked],
    }
    publish("scan", cost_table(best_of(3, commands), "`samtools view -c`"))
    if quick:
        return
    peers = install_peers()
    write_cram(marked, cram)
    motif = [peers / "krewlyzer", "motif", "-i", marked, "-r", FASTA, "-o", out / "krewlyzer", "-G", "hg38", "-t"]
    costs = {"`lb fragments`": measure(ours(marked)), "`krewlyzer motif` 0.9.2": measure([*motif, 1])}
    costs["`lb fragments`, CRAM"] = measure(ours(cram))
    costs["`samtools view -c`, CRAM"] = measure(["samtools", "view", "-c", "-T", FASTA, cram])
    sizes, bins, gaps = write_delfi_inputs(BUILDS["hg38"], WORK)
    toolkit = peers / "finaletoolkit"
    costs["FinaleToolkit 1.1.0: lengths, DELFI, end motifs, MDS"] = measure(
        [toolkit, "frag-length-bins", marked, "--summary-stats", "--short-threshold", 150, "-o", out / "lengths.tsv"],
        [toolkit, "delfi", marked, sizes, GENOME, bins, "-g", gaps, "--no-remove-nocov", "-o", out / "delfi.tsv"],
        [toolkit, "end-motifs", marked, GENOME, "-o", out / "motifs.tsv"],
        [toolkit, "mds", out / "motifs.tsv"],
    )
    publish("scan-peers", cost_table(costs, "`lb fragments`"))
    for reads in (marked, cram):
        if (found := json.loads((out / reads.name / "summary.json").read_text())["fragments"]) != FRAGMENTS:
            sys.exit(f"{reads.name}: {found:,} fragments, where {FRAGMENTS:,} were simulated")


def write_delfi_inputs(lengths: dict[str, int], folder: Path) -> list[Path]:
    lines: dict[str, list[str]] = {"sizes.txt": [], "bins.bed": [], "gaps.bed": []}
    for name, size in lengths.items():
        lines["sizes.txt"].append(f"{name}\t{size}")
        lines["bins.bed"] += [f"{name}\t{start}\t{start + 100_000}" for start in range(0, size - 100_000, 100_000)]
        gaps = ((0, "telomere"), (size // 2, "centromere"), (size - 10_000, "telomere"))
        lines["gaps.bed"] += [f"{name}\t{start}\t{start + 10_000}\t{kind}" for start, kind in gaps]
    for name, rows in lines.items():
        (folder / name).write_text("\n".join(rows) + "\n")
    return [folder / name for name in lines]


if __name__ == "__main__":
    WORK.mkdir(exist_ok=True)
    os.environ["LB_HOME"] = str(WORK / "home")
    prepare()
    main("--quick" in sys.argv)
