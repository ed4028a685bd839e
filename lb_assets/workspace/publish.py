"""Publish the stages' outputs together. `summary.json` goes first and comes back last."""

import json
import shutil
from pathlib import Path

from lb_assets.formats.files import digest, write_text
from lb_assets.workspace.outputs import PRIVATE_FOLDER
from lb_assets.workspace.registry import Dataset
from lb_assets.workspace.stage import Stage, read_record, stage_folder

SUMMARY_FILE = "summary.json"


def publish(dataset: Dataset, stages: list[Stage]) -> None:
    """Only files that an earlier call published are ever removed."""
    records = {stage.name: record for stage in stages if (record := read_record(dataset, stage.name))}
    sources = {
        name: stage_folder(dataset, stage) / name
        for stage, record in records.items()
        for name in record.files
        if not name.startswith(f"{PRIVATE_FOLDER}/")
    }
    manifest = dataset.work / "published.json"
    before = json.loads(manifest.read_text()) if manifest.exists() else {"key": "", "files": []}

    def published_key() -> str:
        stats = [path.exists() and path.stat().st_mtime_ns for path in map(dataset.out.joinpath, sources)]
        return digest([record.key for record in records.values()], stats)

    if before["key"] == published_key():
        return
    staging = dataset.work / "publishing"
    shutil.rmtree(staging, ignore_errors=True)
    for name, source in sources.items():
        shutil.copyfile(source, _with_parent(staging / name))
    write_text(manifest, json.dumps({"key": "", "files": sorted({*before["files"], *sources})}))
    for name in {SUMMARY_FILE, *before["files"]} - (sources.keys() - {SUMMARY_FILE}):
        (dataset.out / name).unlink(missing_ok=True)
    for name in sorted(sources, key=lambda name: name == SUMMARY_FILE):
        (staging / name).replace(_with_parent(dataset.out / name))
    write_text(manifest, json.dumps({"key": published_key(), "files": sorted(sources)}))
    shutil.rmtree(staging)


def _with_parent(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
