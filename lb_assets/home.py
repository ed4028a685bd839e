"""Plasmagraph's own folders: `LB_HOME`, with the registry, Dagster's instance and the cache; and those of results."""

import os
from pathlib import Path

from platformdirs import user_data_path

WORK_FOLDER = ".work"
RESULT_MARKER = f"{WORK_FOLDER}/dataset.json"
# What a result folder holds: what each run writes anew, and what is kept from one run to the next.
PUBLISHED_NAMES = (
    "report.html", "report.md", "samples.tsv", "summary.json", "tables", "matrices", "batch_adjusted", "figures",
    "patients",
)  # fmt: skip
KEPT_FOLDERS = ("assistant", "tool_runs", "tool_results")


def lb_home() -> Path:
    home = Path(os.environ.get("LB_HOME") or user_data_path("plasmagraph")).expanduser().resolve()
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    return home


def cache_folder(chosen: Path | None) -> Path:
    return chosen or lb_home() / "cache"


def is_result_folder(folder: Path) -> bool:
    return (folder / RESULT_MARKER).exists()
