"""The autopilot on named tables and folders, for callers who have no dataset folder."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lb_agent.api import run_autopilot
from lb_agent.report.summary import Summary
from lb_assets.errors import InputError
from lb_assets.formats.assay_json import SUFFIX, read_declaration
from lb_assets.formats.files import digest
from lb_assets.workspace.home import lb_home
from lb_assets.workspace.options import folder_options
from lb_assets.workspace.sources import require_outside

Location = str | Path


def analyze_cfdna_signal_matrix(
    matrix_table: Location, output_dir: Location, *, signal_kind: str = "signal_matrix", **options: Any
) -> Summary:
    """Analyse one table. `signal_kind` titles the report; what the values are is read from the values."""
    return _run({signal_kind: matrix_table}, None, output_dir, options)


def run_cfdna_analysis_suite(
    output_dir: Location,
    *,
    cfdna_features_dir: Location | None = None,
    cnv_matrix_table: Location | None = None,
    methylation_matrix_table: Location | None = None,
    signal_matrix_table: Location | None = None,
    matrix_max_features: int | None = None,
    **options: Any,
) -> Summary:
    """Analyse a folder and any tables as one cohort. `options` are those of `lb run`, such as `sheet`."""
    if matrix_max_features is not None:
        warnings.warn("matrix_max_features has no effect: every feature is tested.", stacklevel=2)
    tables = {
        "cnv_matrix": cnv_matrix_table,
        "methylation_matrix": methylation_matrix_table,
        "signal_matrix": signal_matrix_table,
    }
    return _run({kind: path for kind, path in tables.items() if path}, cfdna_features_dir, output_dir, options)


def run_cfdna_plot_suite(output_dir: Location, *, projection: str = "auto", **inputs: Any) -> dict[str, Any]:
    """Run the analysis suite on `inputs`, and list its figures and the tables that they were drawn from."""
    summary = run_cfdna_analysis_suite(output_dir, projection=projection, **inputs)
    out = Path(output_dir).expanduser().resolve()
    figures = sorted(out.glob("figures/*.png"))
    return {
        "report": str(out / "report.html"),
        "figures": [str(path) for path in figures],
        "tables": [str(path.with_suffix(".tsv")) for path in figures],
        "summary": summary.model_dump(mode="json"),
    }


def _run(tables: dict[str, Location], folder: Location | None, out: Location, options: dict[str, Any]) -> Summary:
    """A call states all its options, so none is remembered from the one before."""
    if not tables and not folder:
        raise InputError("Pass cfdna_features_dir, or a matrix table.")
    paths = {kind: Path(path).expanduser().absolute() for kind, path in tables.items()}
    for path in (path for path in paths.values() if not path.is_file()):
        raise InputError(f"The table {path} does not exist.")
    if folder:
        if not (folder := Path(folder).expanduser().resolve()).is_dir():
            raise InputError(f"{folder} is not a folder.")
        require_outside(Path(out).expanduser().resolve(), [folder])
        paths = {kind: path for kind, path in paths.items() if not path.resolve().is_relative_to(folder)}
        if not paths:
            return run_autopilot(folder, out=out, **{"reset": True} | options)
        paths, options = {"cfdna_features": folder} | paths, folder_options(folder).stated() | options
    return run_autopilot(_linked_folder(paths), out=out, **{"reset": True} | options)


def _linked_folder(inputs: dict[str, Path]) -> Path:
    """A folder under `LB_HOME` that links to the inputs."""
    name = "+".join(Path(kind).name for kind in inputs).strip(".") or "signal_matrix"
    folder = lb_home() / "links" / digest({kind: str(path) for kind, path in inputs.items()}) / name
    for number, path in enumerate(inputs.values(), 1):
        own = folder / str(number)
        targets = {own / target.relative_to(path.parent): target for target in [path, *_declared_with(path)]}
        for link in [link for link in own.glob("*") if link.is_symlink() and link not in targets]:
            link.unlink()
        for link in (link for link in targets if not link.is_symlink()):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(targets[link])
    return folder


def _declared_with(table: Path) -> Iterator[Path]:
    """The `*.assay.json` beside a table that describes it, and the sheet that this names."""
    for path in table.parent.glob(f"*{SUFFIX}") if table.is_file() else ():
        if table.parent / (declaration := read_declaration(path)).table == table:
            yield path
            if declaration.metadata:
                yield table.parent / declaration.metadata
