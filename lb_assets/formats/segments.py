"""Copy-number tables: CNVkit's `.cnr` and `.cns`, SEG files, and ichorCNA's panels of normals."""

import re
from pathlib import Path

from lb_assets.formats.kinds import FileKind


def copy_number_kind(head: bytes, name: str) -> FileKind | None:
    if re.search(r"\.cnr(\.gz)?$", name):
        return "copy_ratios"
    return "segments" if re.search(r"\.(cns|seg)(\.gz)?$", name) else None


def segment_samples(path: Path) -> list[str]:
    return []
