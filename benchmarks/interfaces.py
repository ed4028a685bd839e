"""Every feature through every interface, on a small input and on one ten times the usual size. Prints Markdown.

The usual sizes are 24 samples with a file each, 60 samples in a table, and a million fragments in one file. Each
command starts with an empty LB_HOME. One that compiles kernels is run again, and that run counts.
The inputs are simulated once, into benchmarks/work.
"""

import argparse
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil
from interface_inputs import simulated
from timing import LB, ROOT, WORK, Cost, measure, prepare, publish

sys.path += [str(ROOT / "tests" / folder) for folder in ("", "web", "chat")]
from running_ui import ask, new_session, running_ui
from scripted_model import ScriptedModel, call

INPUTS = WORK / "interfaces"
FILES, TABLES, FRAGMENTS, NO_INPUT = (12, 240), (24, 600), (100_000, 10_000_000), (0,)


@dataclass
class Trial:
    """One run of a row. `results` has the result folders of earlier trials, by study and size."""

    study: str
    size: int
    scratch: Path
    results: dict[tuple[str, int], Path]

    @property
    def folder(self) -> Path:
        return simulated(INPUTS, self.study, self.size)

    @property
    def out(self) -> Path:
        return self.scratch / "out"

    def timed(self, *command: object) -> Cost:
        return measure(list(command))

    def analysed(self) -> Path:
        if (self.study, self.size) not in self.results:
            run()(self)
        return self.results[self.study, self.size]


Action = Callable[[Trial], Cost]


def lb(*arguments: str) -> Action:
    """`{0.folder}` and `{0.out}` stand for those of the trial."""
    return lambda trial: trial.timed(LB, *(argument.format(trial) for argument in arguments))


def python(code: str) -> Action:
    return lambda trial: trial.timed(sys.executable, "-c", f"import lb_agent; lb_agent.{code.format(trial)}")


def run(*options: str) -> Action:
    def action(trial: Trial) -> Cost:
        trial.results[trial.study, trial.size] = trial.out
        return lb("run", "{0.folder}", "--out", "{0.out}", *options)(trial)

    return action


def run_reads(trial: Trial) -> Cost:
    segments = sorted((trial.folder / ".cnvkit").iterdir())
    measure([LB, "tools", "import", "cnvkit_segments", *segments, "--dataset", trial.folder, "--out", trial.out])
    return run("--sites", "{0.folder}/.sites.bed")(trial)


def materialize(trial: Trial) -> Cost:
    from lb_assets.workspace.registry import find_dataset

    measure([LB, "add", trial.folder, "--out", trial.out])
    selection = ["--select", "group:dataset", "--partition", find_dataset(trial.folder).id]
    return trial.timed(LB.with_name("dagster"), "asset", "materialize", "-m", "lb_agent.definitions", *selection)


def over_http(trial: Trial) -> Cost:
    """From the request to the end of the job, with all that the server and its daemon spend meanwhile."""
    folder = trial.folder
    with running_ui(trial.scratch) as ui:
        session = new_session(ui.client, folder)

        def spent() -> float:
            return sum(sum(p.cpu_times()[:4]) for p in [psutil.Process(ui.process.pid), *ui.family()])

        before, begun = spent(), time.time()
        assert ui.finished(ask(ui.client, "POST", f"{session}/autopilot"))["status"] == "succeeded"
        return Cost(spent() - before, time.time() - begun, 0)


def predict(trial: Trial) -> Cost:
    other = simulated(INPUTS, "new_table", trial.size)
    return trial.timed(LB, "predict", trial.analysed(), other, "--out", trial.scratch / "scored")


def compare(trial: Trial) -> Cost:
    return trial.timed(LB, "compare", trial.analysed(), shutil.copytree(trial.analysed(), trial.scratch / "copy"))


def chat(trial: Trial) -> Cost:
    with ScriptedModel(call("scan_folder"), "It holds one table.") as model:
        measure([LB, "models", "add", "scripted", "--model", "scripted", "--url", model.url, "--use"])
        return trial.timed(LB, "ask", trial.folder, "What is here?")


def one_file(command: str, name: str, reference: str = "reference.2bit") -> Action:
    return lb(command, f"{{0.folder}}/{name}", "--reference", f"{{0.folder}}/{reference}", "--out", "{0.out}")


FROM_PYTHON = python("run_autopilot('{0.folder}', out='{0.out}')")
# The title, the study of interface_inputs.py, its sizes, and what is timed.
ROWS: dict[str, tuple[str, str, tuple[int, ...], Action]] = {
    "help": ("`lb --help`", "", NO_INPUT, lb("--help")),
    "skills": ("`lb skills tree`", "", NO_INPUT, lb("skills", "tree")),
    "query": ("`lb methods --query`", "", NO_INPUT, lb("methods", "--query", "tumour fraction from shallow WGS")),
    "tools": ("`lb tools status`", "", NO_INPUT, lb("tools", "status")),
    "bam": ("`lb fragments`, BAM", "one_file", FRAGMENTS, one_file("fragments", "plasma.bam")),
    "cram": ("`lb fragments`, CRAM", "one_file", FRAGMENTS, one_file("fragments", "plasma.cram", "reference.fa")),
    "cnv": ("`lb cnv`, BAM", "one_file", FRAGMENTS, one_file("cnv", "plasma.bam")),
    "demo": ("`lb demo`", "", NO_INPUT, lb("demo", "--out", "{0.out}")),
    "reads": ("`lb run`, fragment files", "reads", FILES, run_reads),
    "pull_downs": ("`lb run`, cfMeDIP", "pull_downs", FILES, run("--enrichment=cfmedip", "--assay=enrichment")),
    "tracks": ("`lb run`, bedGraphs", "tracks", FILES, run()),
    "panel": (
        "`lb run`, panel BAMs",
        "panel",
        FILES,
        run(
            "--targets={0.folder}/.targets.bed",
            "--variants={0.folder}/.tumour.csv",
            "--assay=panel,residual_disease,variants",
        ),
    ),
    "methylation": ("`lb run`, methylation", "methylation", FILES, run()),
    "variants": ("`lb run`, variant calls", "variants", TABLES, run()),
    "omics": ("`lb run`, four omics tables", "omics", TABLES, run()),
    "counters": ("`lb run`, wells, cells and particles", "counters", TABLES, run()),
    "outcomes": ("`lb run`, classes, time and survival", "outcomes", TABLES, run()),
    "table": ("One table: `lb run`", "table", TABLES, run()),
    "python": ("One table: Python", "table", TABLES, FROM_PYTHON),
    "dagster": ("One table: `dagster asset materialize`", "table", TABLES, materialize),
    "http": ("One table: HTTP", "table", TABLES, over_http),
    "trial": ("A monitored trial: `lb run`", "trial", TABLES, run()),
    "trial_python": ("A monitored trial: Python", "trial", TABLES, FROM_PYTHON),
    "trial_dagster": ("A monitored trial: `dagster asset materialize`", "trial", TABLES, materialize),
    "trial_http": ("A monitored trial: HTTP", "trial", TABLES, over_http),
    "trend": ("`lb run --outcome`, a continuous outcome", "table", TABLES, run("--outcome", "age")),
    "predict": ("`lb predict`", "table", TABLES, predict),
    "compare": ("`lb compare`", "table", TABLES, compare),
    "joint": ("`lb joint`, two tables", "two_tables", TABLES, lb("joint", "{0.folder}", "--out", "{0.out}")),
    "scan": ("`lb scan`, fragment files", "reads", FILES, lb("scan", "{0.folder}")),
    "methods": ("`lb methods`, fragment files", "reads", FILES, lb("methods", "{0.folder}")),
    "chat": ("`lb ask`, a scripted model with one tool call", "table", TABLES, chat),
}


def cost_of(name: str, size: int, scratch: Path, results: dict) -> Cost:
    _, study, _, action = ROWS[name]
    if study:
        simulated(INPUTS, study, size)
    kernels = partial(Path(os.environ["NUMBA_CACHE_DIR"]).rglob, "*.nbc")
    for _ in range(2):
        trial = Trial(study, size, Path(tempfile.mkdtemp(prefix=f"{name}-{size}-", dir=scratch)), results)
        os.environ |= {"LB_HOME": f"{trial.scratch}/home", "DAGSTER_HOME": f"{trial.scratch}/home/dagster"}
        compiled, cost = set(kernels()), action(trial)
        if compiled == set(kernels()):
            break
    return cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"All by default: {', '.join(ROWS)}.")
    parser.add_argument("--keep", type=Path, help="A folder that keeps the results and the compiled kernels.")
    given = parser.parse_args()
    if unknown := set(given.rows) - set(ROWS):
        parser.error(f"no such row: {', '.join(unknown)}")
    prepare()
    with tempfile.TemporaryDirectory() as temporary:
        scratch, results = given.keep or Path(temporary), dict[tuple[str, int], Path]()
        (scratch / "kernels").mkdir(parents=True, exist_ok=True)
        os.environ["NUMBA_CACHE_DIR"] = str(scratch / "kernels")
        for name in given.rows or ROWS:
            title, _, sizes, _ = ROWS[name]
            costs = [cost_of(name, size, scratch, results) for size in sizes]
            cells = (
                [f"{size:,}" for size in sizes if size],
                [f"{cost.cpu:.1f}" for cost in costs],
                [f"{cost.peak_mb:,.0f}" for cost in costs if cost.peak_mb],
            )
            row = f"| {title} | {' | '.join(map('; '.join, cells))} |"
            publish("interfaces", f"| Command | Sizes | CPU s | Peak MB |\n|---|--:|--:|--:|\n{row}", some_rows=True)


if __name__ == "__main__":
    main()
