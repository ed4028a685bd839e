"""Small inputs and shortcuts that several test folders share."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pysam
from click.testing import CliRunner

from lb_agent.cli import main

LB = str(Path(sys.executable).with_name("lb"))


def lb(*arguments, status=0):
    """Run a command in this process. Returns what it printed."""
    done = CliRunner().invoke(main, [*map(str, arguments)], prog_name="lb", catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.stdout + done.stderr


def lb_process(*arguments, status=0, **settings):
    """Run a command as a user does, with no shortcut. `settings` are those of `subprocess.run`."""
    done = subprocess.run([LB, *map(str, arguments)], capture_output=True, text=True, check=False, **settings)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done.stdout + done.stderr


def read_tsv(path):
    with path.open(encoding="utf-8") as handle:
        return list(csv.DictReader(handle, delimiter="\t"))


def samples(out):
    return {row["sample_id"]: row for row in read_tsv(out / "samples.tsv")}


def summary(out):
    return json.loads((out / "summary.json").read_text())


def write_fragments(path, *, seed=0, count=3000, mean=167):
    rng = np.random.default_rng(seed)
    starts, lengths = np.sort(rng.integers(0, 900_000, count)), rng.normal(mean, 18, count).astype(int)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"chr1\t{s}\t{s + n}\t60\t+\n" for s, n in zip(starts, lengths, strict=True)))
    return path


def write_pairs(path, *, groups=(), contig=("chr1", 1_000_000), first=1000, pairs=40):
    """A BAM of plain 167 bp pairs. `groups` are (ID, SM)."""
    header = {"SQ": [{"SN": contig[0], "LN": contig[1]}], "RG": [{"ID": id_, "SM": name} for id_, name in groups]}
    path.parent.mkdir(parents=True, exist_ok=True)
    with pysam.AlignmentFile(str(path), "wb", header=header) as bam:
        for pair in range(pairs):
            start = first + 300 * pair
            for flag, own, mate in ((99, start, start + 117), (147, start + 117, start)):
                line = f"r{pair}\t{flag}\t{contig[0]}\t{own}\t60\t50M\t=\t{mate}\t0\t*\t*"
                bam.write(pysam.AlignedSegment.fromstring(line, bam.header))
    return path


def write_table_cohort(folder, *, shift=3.0, people=20, seed=0, **columns):
    """200 log-scale features. The first ten are shifted in the even samples, which are the cancers."""
    names = [f"P{number:02}" for number in range(people)]
    values = np.random.default_rng(seed).normal(size=(200, people))
    values[:10, ::2] += shift
    folder.mkdir(parents=True, exist_ok=True)
    rows = [["feature", *names], *([f"f{row}", *np.round(line, 4)] for row, line in enumerate(values))]
    (folder / "proteins.tsv").write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))
    write_sheet(folder, names, **{"group": ["cancer", "healthy"] * (people // 2)} | columns)
    return folder


def write_sheet(folder, names, **columns):
    rows = [["sample_id", *columns], *zip(names, *columns.values(), strict=True)]
    with (folder / "samples.csv").open("w", newline="", encoding="utf-8") as handle:
        csv.writer(handle).writerows(rows)


def write_unknown_table(folder):
    """Twelve samples in a long table whose headings do not say which column holds what."""
    folder.mkdir()
    values = np.random.default_rng(0).lognormal(2, 1, (12, 4)).round(2)
    rows = [
        f"T{at:02},{'cancer' if at % 2 else 'healthy'},{marker},{value}"
        for at, own in enumerate(values)
        for marker, value in zip(("albumin", "ferritin", "leptin", "insulin"), own, strict=True)
    ]
    (folder / "lab.csv").write_text("\n".join(["Röhrchen,group,Stoff,Menge", *rows]))
    return folder
