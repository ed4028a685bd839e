"""`lb fragments` against `samtools view -c`, FinaleToolkit and krewlyzer, in one run.

Needs samtools and GNU time, and 8 GB in benchmarks/work. The peers are installed there from PyPI.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from timing import LB, WORK, best_of, measure, prepare, show

from lb_assets.formats.genome import BUILDS
from lb_assets.simulate.bam import write_bam
from lb_assets.simulate.fragments import Plasma, draw_fragments
from lb_assets.simulate.genome import simulate_genome, write_fasta

SEED = 2027
PEERS = ("finaletoolkit==1.1.0", "krewlyzer==0.9.2")
PEER_GENOME = {name: BUILDS["hg38"][name] for name in ("chr7", "chr8")}


def simulate(name: str, genome: Path, lengths: dict[str, int], fragments: int, *, marked: bool = True) -> Path:
    path = WORK / f"{name}.bam"
    if not genome.exists():
        simulate_genome(genome, lengths, seed=SEED)
    if not path.exists():
        plasma = Plasma(fragments=fragments, donor=SEED, duplicate_rate=0.05, low_mapq_rate=0.08, gc_bias=0.3)
        drawn, unfinished = draw_fragments(genome, plasma, seed=SEED), path.with_suffix(".part")
        write_bam(unfinished, genome, drawn, sample=name, seed=SEED, mark_duplicates=marked, threads=2)
        unfinished.rename(path)
    return path


def ours(reads: Path, reference: Path, workers: int = 1) -> list:
    return [LB, "fragments", reads, "--reference", reference, "--workers", workers, "--out", WORK / "out" / reads.name]


def require_count(reads: Path, expected: int) -> None:
    found = json.loads((WORK / "out" / reads.name / "summary.json").read_text())["fragments"]
    if found != expected:
        sys.exit(f"{reads.name}: {found:,} fragments, where {expected:,} were simulated")


def against_decompression() -> None:
    genome = WORK / "human-sized.2bit"
    marked = simulate("marked", genome, BUILDS["hg38"], 10_000_000)
    unmarked = simulate("unmarked", genome, BUILDS["hg38"], 10_000_000, marked=False)
    small = simulate("small", genome, BUILDS["hg38"], 2_500_000)
    measure(ours(small, genome))  # compiles the kernels
    commands = {
        "`samtools view -c`": ["samtools", "view", "-c", marked],
        "`lb fragments`, 1 thread": ours(marked, genome),
        "`lb fragments`, 2 threads": ours(marked, genome, 2),
        "`lb fragments`, duplicates never marked": ours(unmarked, genome),
        "`lb fragments`, a quarter of the fragments": ours(small, genome),
    }
    show("10 million fragments on a human-sized genome", best_of(3, commands), "`samtools view -c`")
    for reads in (marked, unmarked):
        require_count(reads, 10_000_000)


def against_peers() -> None:
    genome, fasta, peers = WORK / "two-chromosomes.2bit", WORK / "two-chromosomes.fa", WORK / "peers" / "bin"
    reads, cram, out = simulate("peers", genome, PEER_GENOME, 4_000_000), WORK / "peers.cram", WORK / "out"
    if not (peers / "krewlyzer").exists():
        subprocess.run([sys.executable, "-m", "venv", peers.parent], check=True)
        subprocess.run([peers / "pip", "install", "--quiet", *PEERS], check=True)
    if not cram.exists():
        write_fasta(genome, fasta)
        for command in (["faidx", fasta], ["index", reads], ["view", "-C", "-T", fasta, "-o", cram, reads]):
            subprocess.run(["samtools", *command], check=True)
    sizes, bins, gaps = write_delfi_inputs()
    toolkit = peers / "finaletoolkit"
    costs = best_of(
        3,
        {
            "`lb fragments`": ours(reads, genome),
            "`lb fragments`, CRAM": ours(cram, genome),
            "`samtools view -c`, CRAM": ["samtools", "view", "-c", "-T", fasta, cram],
            "`krewlyzer motif`": [
                peers / "krewlyzer",
                "motif",
                "-i",
                reads,
                "-r",
                fasta,
                "-o",
                out / "krewlyzer",
                "-G",
                "hg38",
                "-t",
                1,
            ],
        },
    )
    costs["FinaleToolkit: lengths, DELFI, end motifs, MDS"] = measure(
        [toolkit, "frag-length-bins", reads, "--summary-stats", "--short-threshold", 150, "-o", out / "lengths.tsv"],
        [toolkit, "delfi", reads, sizes, genome, bins, "-g", gaps, "--no-remove-nocov", "-o", out / "delfi.tsv"],
        [toolkit, "end-motifs", reads, genome, "-o", out / "motifs.tsv"],
        [toolkit, "mds", out / "motifs.tsv"],
    )
    show("4 million fragments on two chromosomes, 1 thread each", costs, "`lb fragments`")
    for path in (reads, cram):
        require_count(path, 4_000_000)


def write_delfi_inputs() -> list[Path]:
    lines: dict[str, list[str]] = {"sizes.txt": [], "bins.bed": [], "gaps.bed": []}
    for name, size in PEER_GENOME.items():
        lines["sizes.txt"].append(f"{name}\t{size}")
        lines["bins.bed"] += [f"{name}\t{start}\t{start + 100_000}" for start in range(0, size - 100_000, 100_000)]
        gaps = ((0, "telomere"), (size // 2, "centromere"), (size - 10_000, "telomere"))
        lines["gaps.bed"] += [f"{name}\t{start}\t{start + 10_000}\t{kind}" for start, kind in gaps]
    for name, rows in lines.items():
        (WORK / name).write_text("\n".join(rows) + "\n")
    return [WORK / name for name in lines]


if __name__ == "__main__":
    WORK.mkdir(exist_ok=True)
    os.environ["LB_HOME"] = str(WORK / "home")
    prepare()
    against_decompression()
    against_peers()
