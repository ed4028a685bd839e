"""The reader of each layout that holds samples."""

from collections.abc import Callable
from pathlib import Path

from lb_assets.assays.proteins import mass_spectrometry, olink, somascan
from lb_assets.assays.proteins.layouts import Layout, LayoutName, find_layouts
from lb_assets.assays.proteins.run import Columns, ProteinRun, read_columns
from lb_assets.formats.files import read_once
from lb_assets.formats.tables.table_cells import read_heads

_READERS: dict[LayoutName, Callable[[Path, str | None], ProteinRun]] = {
    "olink_long": olink.read_olink_long,
    "olink_wide": olink.read_olink_wide,
    "adat": somascan.read_adat,
    "somascan_table": somascan.read_somascan_table,
    "maxquant": mass_spectrometry.read_maxquant,
    "diann_report": mass_spectrometry.read_diann_report,
    "diann_matrix": mass_spectrometry.read_diann_matrix,
    "spectronaut_report": mass_spectrometry.read_spectronaut_report,
    "spectronaut_pivot": mass_spectrometry.read_spectronaut_pivot,
}


def read_proteins(path: Path, layouts: list[Layout] | None = None) -> list[ProteinRun]:
    """A run for each worksheet that holds samples."""
    layouts = layouts or find_layouts(read_heads(path))
    return read_once(path, layouts, lambda: [_READERS[name](path, part) for name, part in layouts if name in _READERS])


def read_annotations(path: Path) -> list[Columns]:
    return [read_columns(path, part) for name, part in find_layouts(read_heads(path)) if name == "somascan_annotation"]
