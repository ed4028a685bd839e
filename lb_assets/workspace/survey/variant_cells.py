"""A table of variants may name each sample's patient, time and material itself."""

from lb_assets.cohort.merged_sheet import MergedSheet
from lb_assets.cohort.sample_types import companion_material
from lb_assets.formats.variant_columns import variant_roles
from lb_assets.workspace.state import DataState
from lb_assets.workspace.survey.inventory import Inventory

_COLUMNS = {"patient": "patient", "time": "timepoint", "material": "sample_type"}


def add_variant_cells(state: DataState, inventory: Inventory, sheet: MergedSheet) -> None:
    """They become columns of the sheet, where it has none of that meaning."""
    held = [(s, file) for s in state.samples for file in s.files if file.kind == "variants" and file.part]
    if not held:
        return
    from lb_assets.formats.variants import is_vcf, read_variants

    roles = [role for role in _COLUMNS if role not in variant_roles(sheet.columns)]
    cells: dict[tuple[str, str | None], dict[str, str]] = {}
    for name in dict.fromkeys(file.name for _, file in held):
        if not is_vcf(inventory.paths[name]):
            rows = read_variants(inventory.paths[name]).unique("sample", keep="first")
            cells |= {(name, row["sample"]): row for row in rows.rows(named=True)}
    for role in roles:
        values = [(sample, value) for sample, f in held if (value := cells.get((f.name, f.part), {}).get(role))]
        if values and (role != "material" or any(companion_material(value) for _, value in values)):
            sheet.columns.append(_COLUMNS[role])
            for sample, value in values:
                sample.cells = sample.cells | {_COLUMNS[role]: value}
