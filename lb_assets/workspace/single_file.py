"""What the commands for one file share: its options, its kind, its figures, and a folder written all or none."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lb_assets.assays.contract import FeatureSpec
from lb_assets.assays.records import SUMMARY_FILE, AssayOutput
from lb_assets.assays.settings import AssaySettings
from lb_assets.cohort.design import Design
from lb_assets.errors import InputError
from lb_assets.formats.files import write_text
from lb_assets.formats.kinds import FileKind
from lb_assets.formats.recognise import recognise
from lb_assets.workspace.options import parse_options
from lb_assets.workspace.registry import is_result_folder

_WRITTEN = ".written-by-{}.json"


def read_settings(options: dict[str, Any]) -> AssaySettings:
    stated = {name: value for name, value in options.items() if value not in (None, ())}
    settings = parse_options(stated, base=Path.cwd(), source="Options")
    settings.require_files()
    return settings


def file_kind(path: Path, accepted: tuple[FileKind, ...], wanted: str) -> FileKind:
    found = recognise(path)
    kind = found.if_listed or found.kind
    if found.damage or kind not in accepted:
        remark = found.remark or f"a {found.kind.replace('_', ' ')} file"
        raise InputError(found.damage or f"{path.name} is not {wanted}: {remark}.")
    return kind


@contextmanager
def staged(out: Path, command: str) -> Iterator[Path]:
    """A folder whose files replace those that `command` wrote into `out` before, with `summary.json` last."""
    if is_result_folder(out):
        raise InputError(f"{out} holds the results of a cohort. Choose another --out.")
    out.mkdir(parents=True, exist_ok=True)
    manifest = out / _WRITTEN.format(command)
    for other in set(out.glob(_WRITTEN.format("*"))) - {manifest}:
        raise InputError(f"{out} holds the results of lb {other.stem.rpartition('-')[2]}. Choose another --out.")
    with tempfile.TemporaryDirectory(dir=out, prefix=".") as name:
        yield Path(name)
        written = sorted(Path(name).iterdir(), key=lambda file: file.name == SUMMARY_FILE)
        for earlier in (SUMMARY_FILE, *(json.loads(manifest.read_text()) if manifest.exists() else ())):
            (out / Path(earlier).name).unlink(missing_ok=True)
        write_text(manifest, json.dumps([file.name for file in written]))
        for file in written:
            file.replace(out / file.name)


def draw_sample(spec: FeatureSpec, output: AssayOutput, sample: str, folder: Path) -> None:
    """Draw the assay's figures beside its tables, as those of a cohort of one."""
    import polars as pl

    from lb_assets.cohort.data import Cohort
    from lb_assets.cohort.plots import figure_style

    matrices = {matrix.info.name: matrix for matrix in output.matrices}
    samples = pl.DataFrame([{"sample_id": sample} | output.measures[sample]])
    with figure_style():
        for drawing in spec.code("figures").draw_figures(Cohort(samples, {}, Design(), matrices, output.tables)):
            drawing.save(folder / f"{drawing.name}.png")
