"""Files that serve every sample: those that options name, and the bin tracks that lie in the folder."""

from pathlib import PurePosixPath

from lb_assets.assays.settings import AssaySettings
from lb_assets.formats.signal_kinds import BIN_VALUE_NAMES
from lb_assets.wording import listing
from lb_assets.workspace.state import DataState
from lb_assets.workspace.survey.atlas import find_atlas
from lb_assets.workspace.survey.inventory import Inventory


def find_resources(state: DataState, inventory: Inventory, settings: AssaySettings) -> None:
    """None of these files is then taken for a sample or a table."""
    names = [name for name in AssaySettings.model_fields if name not in ("reference", "atlas")]
    settings.model_copy(update={"reference": None}).require_files()
    for path, option in settings.files(names).items():
        _reserve(inventory, inventory.name_of(path), option)
    find_atlas(state, inventory, settings.atlas)
    tracks = inventory.of_kind("bin_values")
    inventory.ignored |= dict.fromkeys(tracks, "shares by bin: pass it as --gc or --mappability if it is one of them")
    candidates = {
        option: [name for name in tracks if pattern.search(PurePosixPath(name).name)]
        for option, pattern in BIN_VALUE_NAMES.items()
    } | {"normals": inventory.of_kind("normals")}
    for option, files in candidates.items():
        inventory.ignored |= dict.fromkeys(files, f"not the file of --{option}")
        if len(files) == 1 and not getattr(settings, option):
            state.resources[option] = inventory.paths[files[0]]
            _reserve(inventory, files[0], option)
        elif files and not getattr(settings, option):
            state.warnings.append(f"None of {listing(files)} was used. Choose one with --{option}.")


def _reserve(inventory: Inventory, name: str, option: str) -> None:
    inventory.leave_out(name, "")
    inventory.used[name] = f"the file of --{option}"
