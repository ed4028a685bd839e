"""Time whole commands, with all their child processes, and put measured figures into the manual."""

import compileall
import os
import platform
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
WORK = ROOT / "benchmarks" / "work"
LB = Path(sys.executable).with_name("lb")


class Cost(NamedTuple):
    cpu: float
    wall: float
    peak_mb: float


def prepare() -> None:
    """Compile the bytecode, as an installed copy has it, and name the machine."""
    for package in ("lb_assets", "lb_agent"):
        compileall.compile_dir(ROOT / package, quiet=1)
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")


def measure(*commands: list) -> Cost:
    """The commands one after another. GNU time reports the peak, which a fork of this process would inflate."""
    cpu, peak, begun = 0.0, 0.0, time.perf_counter()
    for command in commands:
        done = subprocess.run(["/usr/bin/time", "-f", "%U %S %M", *map(str, command)], capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{command} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
        user, system, kilobytes = map(float, done.stderr.splitlines()[-1].split())
        cpu, peak = cpu + user + system, max(peak, kilobytes / 1024)
    return Cost(cpu, time.perf_counter() - begun, peak)


def best_of(repeats: int, commands: dict[str, list]) -> dict[str, Cost]:
    """Taken in turns, so that a slow spell of the machine falls on all alike."""
    rounds = [{name: measure(command) for name, command in commands.items()} for _ in range(repeats)]
    return {name: min((costs[name] for costs in rounds), key=lambda cost: cost.wall) for name in commands}


def cost_table(costs: dict[str, Cost], baseline: str) -> str:
    rows = ["| Command | CPU s | Wall s | Peak MB | CPU ratio | Wall ratio |", "|---|--:|--:|--:|--:|--:|"]
    for name, cost in costs.items():
        ratios = f"{cost.cpu / costs[baseline].cpu:.2f} | {cost.wall / costs[baseline].wall:.2f}"
        rows.append(f"| {name} | {cost.cpu:.1f} | {cost.wall:.1f} | {cost.peak_mb:,.0f} | {ratios} |")
    return "\n".join(rows)


def show(title: str, costs: dict[str, Cost], baseline: str) -> None:
    print(title, cost_table(costs, baseline), sep="\n\n", end="\n\n", flush=True)


def publish(name: str, markdown: str, *, some_rows: bool = False) -> None:
    """Print the figures. With PUBLISH=1, they also replace the manual's block `<!-- measured: NAME -->`.

    With `some_rows` they are a table, whose rows replace those with the same first cell, or are added.
    """
    print(markdown, end="\n\n", flush=True)
    if not os.environ.get("PUBLISH"):
        return
    block = re.compile(rf"(?<=<!-- measured: {re.escape(name)} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    pages = [page for page in (ROOT / "docs").rglob("*.md") if block.search(page.read_text())]
    if len(pages) != 1:
        sys.exit(f"{len(pages)} pages of the manual have the block <!-- measured: {name} -->, and one must.")
    if some_rows:
        lines = [*block.findall(pages[0].read_text())[0].splitlines(), *markdown.strip().splitlines()]
        markdown = "\n".join({line.split("|")[1]: line for line in lines}.values())
    pages[0].write_text(block.sub(lambda _: f"{markdown.strip()}\n", pages[0].read_text(), count=1))
