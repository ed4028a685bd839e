"""Whole runs of this release beside another's: `python benchmarks/releases.py OTHER_LB DATA [ROW...]`.

OTHER_LB is the `lb` command of an installed copy of the other release, and DATA holds the public studies. The two take
turns, each with a home and compiled kernels of its own, and each figure is the least of `--repeats`. A study's first
run has an empty home, and so also pays for making Dagster's databases.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from timing import LB, measure, prepare, publish

STUDIES = {
    "olink": ["tables/olink_gisby2021"],
    "gse": ["tables/cfrna_gse142987"],
    "cancerseek": ["tables/cancerseek", "--control", "Normal"],
}
# The title, and the share of 0.1.0's CPU time that is aimed at.
ROWS = {
    "olink": ("Olink, 63 samples by 436 proteins", 4 / 8),
    "gse": ("GSE142987, 65 samples by 68,696 genes", 5 / 12.5),
    "cancerseek": ("CancerSEEK, 1,817 samples by 40 markers", 8 / 30),
    "reads": ("24 simulated BAM and fragment files", 6 / 13.8),
    "unchanged": ("Those again, unchanged", 1 / 2.7),
    "excluded": ("Those again, with one sample excluded", 5 / 12.4),
    "first": ("What their first run after installing costs more", 10 / 21),
}
THREAD_LIMITS = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "POLARS_MAX_THREADS")


@dataclass(frozen=True)
class Release:
    lb: Path
    scratch: Path

    def run(self, folder: Path, *options: str, anew: bool = True) -> float:
        """CPU seconds, with the threads that a user gets."""
        if anew:
            shutil.rmtree(self.scratch / "state", ignore_errors=True)
        unset = [*THREAD_LIMITS, "DAGSTER_HOME", *([] if self.lb == LB else ["PYTHONPATH"])]
        own = [f"LB_HOME={self.scratch}/state/home", f"NUMBA_CACHE_DIR={self.scratch}/kernels"]
        command = [self.lb, "run", folder, "--out", self.scratch / "state" / "out", *options]
        return measure(["env", *(f"-u{name}" for name in unset), *own, *command]).cpu

    def time(self, row: str, data: Path, reads: Path) -> float:
        """The rows that run again need that of the reads before them."""
        if row in STUDIES:
            return self.run(data / STUDIES[row][0], *STUDIES[row][1:])
        return self.run(reads, *(["--exclude", "S07"] if row == "excluded" else []), anew=row == "reads")

    @property
    def version(self) -> str:
        environment = {name: value for name, value in os.environ.items() if self.lb == LB or name != "PYTHONPATH"}
        return subprocess.check_output([self.lb, "--version"], env=environment, text=True).split()[-1]


def compare(releases: list[Release], rows: list[str], data: Path, reads: Path, repeats: int, each: Callable) -> str:
    """`each` maps a function over the releases: in turn, or at once."""
    from lb_assets.simulate.cohort import simulate_cases_and_controls

    def compile_kernels(release: Release) -> float:
        if "first" in rows:
            shutil.rmtree(release.scratch / "kernels", ignore_errors=True)
        return 0 if (release.scratch / "kernels").exists() or set(rows) <= set(STUDIES) else release.run(reads)

    if set(rows) - set(STUDIES) and not reads.exists():
        simulate_cases_and_controls(reads)
    cold = list(each(compile_kernels, releases))
    ordered = [row for row in ROWS if row != "first" and (row in rows or (row == "reads" and set(rows) - set(STUDIES)))]
    rounds = [
        {row: list(each(partial(Release.time, row=row, data=data, reads=reads), releases)) for row in ordered}
        for _ in range(repeats)
    ]
    least = [{row: min(own[row][at] for own in rounds) for row in ordered} for at in (0, 1)]
    lines = [f"| `lb run` | {releases[0].version}, CPU s | Now, CPU s | Share | Aim |", "|---|--:|--:|--:|--:|"]
    for row in rows:
        before, now = (cold[at] - own["reads"] if row == "first" else own[row] for at, own in enumerate(least))
        lines.append(f"| {ROWS[row][0]} | {before:.1f} | {now:.1f} | {now / before:.2f} | {ROWS[row][1]:.2f} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"All by default: {', '.join(ROWS)}.")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--together", action="store_true", help="Run both at once, so that load slows them alike.")
    parser.add_argument("--keep", type=Path, help="A folder that keeps the simulated files and the compiled kernels.")
    given = parser.parse_args()
    if unknown := set(given.rows) - set(ROWS):
        parser.error(f"no such row: {', '.join(unknown)}")
    prepare()
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(2 if given.together else 1) as pool:
        scratch = (given.keep or Path(temporary)).resolve()
        releases = [Release(given.other.absolute(), scratch / "other"), Release(LB, scratch / "this")]
        rows = given.rows or list(ROWS)
        table = compare(releases, rows, given.data.resolve(), scratch / "reads", given.repeats, pool.map)
    publish("releases", table, some_rows=True)


if __name__ == "__main__":
    main()
