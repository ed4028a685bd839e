"""Which files are atlases of methylation in tissues, and which of them is used."""

import re
from pathlib import Path

from lb_assets.assay.readers import Claim, FileHead, Folder, Notes, Reader, Strength
from lb_assets.assays.tissue_of_origin.contract import TISSUE_OF_ORIGIN
from lb_assets.formats.kinds import CALLS_KIND
from lb_assets.formats.methylation.marker_columns import has_counts, is_uxm, locus_starts
from lb_assets.study.model import Study
from lb_assets.wording import listing

_NAMES_ATLAS = re.compile(r"atlas|(?<![a-z])(ref|references?)(?![a-z])", re.IGNORECASE)
_NAMES_SAMPLES = re.compile(r"sample|deconv|output|result", re.IGNORECASE)


def _claim_atlas(file: FileHead) -> Claim | None:
    is_named = bool(_NAMES_ATLAS.search(file.name)) and not _NAMES_SAMPLES.search(file.name)
    headers = ([name.lstrip("# ") for name in line] for line in file.first_lines)
    return Claim("atlas", Strength.HEADER) if any(_is_atlas(header, is_named) for header in headers) else None


def _is_atlas(header: list[str], is_named: bool) -> bool:
    """An atlas of counts or of probes looks like a table of samples, so only its name tells it from one."""
    if is_uxm(header) and not has_counts(header):
        return "direction" in map(str.lower, header[:-2])
    if not is_named:
        return False
    return len(locus_starts(header)) == 1 if has_counts(header) else len(header) > 2 and header[0].lower() == "cpgs"


READERS = (Reader(_claim_atlas, Strength.HEADER),)


def choose_atlas(_: Study, folder: Folder) -> tuple[dict[str, Path], Notes]:
    """The folder's only atlas, which may be CelFiE's input with the samples beside it."""
    alone = folder.of_kind("atlas")
    unused = dict.fromkeys(alone, "an atlas, but not the file of --atlas")
    if atlas := folder.options.atlas:
        from lb_assets.formats.expression_atlas import is_expression_atlas, read_expression_atlas
        from lb_assets.formats.methylation.atlas import read_atlas

        read = read_expression_atlas if is_expression_atlas(atlas) else read_atlas
        read(atlas)  # what the user named must be usable
        return {}, Notes(ignored=unused)
    candidates = alone + [name for name, claim in folder.claims.items() if claim.also_serves == "atlas"]
    if len(candidates) > 1:
        return {}, Notes((f"Which is the atlas: {listing(candidates)}? Pass --atlas.",), ignored=unused)
    if not candidates:
        return {}, Notes()
    return {"atlas": folder.paths[candidates[0]]}, Notes(used={candidates[0]: "the file of --atlas"})


def leave_gene_atlas(study: Study, folder: Folder) -> tuple[Study, Notes]:
    """An atlas of expression gives this assay nothing to fit."""
    if not folder.options.atlas:
        return study, Notes()
    from lb_assets.formats.expression_atlas import is_expression_atlas

    if not is_expression_atlas(folder.options.atlas):
        return study, Notes()
    own = [TISSUE_OF_ORIGIN.name]
    return study.with_samples(
        sample.changed(withheld_from=sample.withheld_from + own) for sample in study.usable
    ), Notes()


def review(study: Study, folder: Folder) -> Notes:
    if not folder.options.atlas and any(sample.kinds & {"marker_counts", "pat", CALLS_KIND} for sample in study.usable):
        return Notes(advice=("Pass --atlas to estimate the tissues of origin.",))
    return Notes()
