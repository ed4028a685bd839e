"""`lb run` from scan to report on many small samples. Cohort sizes are the arguments: 500 and 5000 by default."""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from timing import LB, Cost, measure, prepare, publish

FRAGMENTS = 3000


def write_cohort(folder: Path, samples: int) -> Path:
    """Fragment files on one megabase, without a reference. The even samples are cancers, 2 bp shorter."""
    folder.mkdir(parents=True)
    rng = np.random.default_rng(samples)
    names = [f"S{number:05}" for number in range(samples)]
    for number, name in enumerate(names):
        start = np.sort(rng.integers(0, 1_000_000, FRAGMENTS))
        length = rng.normal(rng.normal(165 + number % 2 * 2, 2), 18, FRAGMENTS).astype(int)
        rows = pl.DataFrame({"contig": "chr1", "start": start, "end": start + length, "mapq": 60, "strand": "+"})
        rows.write_csv(folder / f"{name}.frag.tsv", separator="\t", include_header=False)
    groups = np.resize(["cancer", "healthy"], samples)
    pl.DataFrame({"sample_id": names, "group": groups}).write_csv(folder / "samples.csv")
    return folder


def run(folder: Path, samples: int) -> Cost:
    return measure([LB, "run", write_cohort(folder, samples), "--out", f"{folder}-out", "--workers", 1])


if __name__ == "__main__":
    prepare()
    with tempfile.TemporaryDirectory() as name:
        os.environ["LB_HOME"] = f"{name}/home"
        run(Path(name) / "compiles-the-kernels", 2)
        for size in map(int, sys.argv[1:] or (500, 5000)):
            cost = run(Path(name) / str(size), size)
            row = f"| {size:,} | {cost.cpu:.0f} | {cost.peak_mb:,.0f} |"
            publish("scale", f"| Samples | CPU s | Peak MB |\n|--:|--:|--:|\n{row}", some_rows=True)
