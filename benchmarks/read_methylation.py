"""`lb methylation` against `lb fragments` and MethylDackel, in one run: their times, and whether their counts agree.

    python benchmarks/read_methylation.py [PATH_OF_METHYLDACKEL]

Needs samtools and GNU time, and 7 GB in benchmarks/work.
"""

import os
import subprocess
import sys
from pathlib import Path

import polars as pl
from scan import FASTA, FRAGMENTS, GENOME, ours, simulate, write_indexed_fasta
from timing import LB, WORK, best_of, cost_table, measure, prepare, publish

# What each must be told, to count the same calls as the other.
OURS_ALIKE = ["--trim-ends", 0, "--keep-calls", "unconverted,variants", "--min-mapq", 0]
THEIRS_ALIKE = ["--mergeContext", "--keepDiscordant", "-q", 0]


def differing_cpgs(ours: Path, theirs: Path) -> tuple[int, int]:
    """How many CpGs of either have other counts in the other, and how many they have in all."""
    names = ["chrom", "start", "end", "percent", "methylated", "unmethylated"]
    other = pl.scan_csv(theirs, separator="\t", skip_rows=1, has_header=False, new_columns=names)
    both = pl.scan_parquet(ours).cast({"start": pl.Int64}).join(other, on=names[:2], how="full")
    differs = pl.any_horizontal(pl.col(name).ne_missing(pl.col(f"{name}_right")) for name in names[4:])
    return both.select(differs.sum(), pl.len()).collect().row(0)


def main(methyldackel: str | None) -> None:
    reads, out = simulate("converted", FRAGMENTS, converted=True), WORK / "out" / "methylation"
    own = [LB, "methylation", reads, "--reference", GENOME, "--out", out, "--workers"]
    measure([*own, 1], ours(reads))  # compiles the kernels
    commands = {"`lb methylation`": [*own, 1], "`lb methylation`, 2 threads": [*own, 2], "`lb fragments`": ours(reads)}
    costs, agreement = best_of(3, commands), ""
    if methyldackel:
        write_indexed_fasta()
        subprocess.run(["samtools", "index", reads], check=True)
        extract = [methyldackel, "extract", *THEIRS_ALIKE, "-o", WORK / "out" / "theirs", FASTA, reads]
        costs["`MethylDackel extract`"] = measure(extract)
        measure([*own, 2, *OURS_ALIKE])
        differing, cpgs = differing_cpgs(out / "cpg.parquet", WORK / "out" / "theirs_CpG.bedGraph")
        agreement = f"\n\nAt equal settings, the counts of the two differ at {differing:,} of {cpgs:,} CpGs."
    publish("read-methylation", cost_table(costs, "`lb methylation`") + agreement)


if __name__ == "__main__":
    WORK.mkdir(exist_ok=True)
    os.environ["LB_HOME"] = str(WORK / "home")
    prepare()
    main(next(iter(sys.argv[1:]), None))
