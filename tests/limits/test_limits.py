from pathlib import Path

import pyBigWig
import pytest
from oversized import CASES

from lb_assets.assays.copy_number.coverage import read_normals
from lb_assets.errors import InputError
from lb_assets.formats import limits, reference, text_blocks
from lb_assets.formats.alignments import fragments
from lb_assets.formats.alignments.fragments import read_fragment_file
from lb_assets.formats.methylation.pat import load_pat_sites
from lb_assets.formats.methylation.sites import load_sites
from lb_assets.formats.reference import Reference
from lb_assets.formats.tracks.big_track import BigTrack
from lb_assets.formats.tracks.regions import read_regions
from lb_assets.formats.tracks.tracks import open_track, read_wiggle
from lb_assets.formats.variants.variants import read_variant_file
from lb_assets.options import Options, folder_workers
from lb_assets.reads.scan import scan_to_store
from lb_assets.survey.folder import survey_folder

LOWERED = {
    "FILES": 20, "SAMPLES": 50, "EXPANDED_BYTES": 1 << 20, "ARCHIVE_BYTES": 1 << 20, "ARCHIVE_MEMBERS": 1000,
    "LINE_BYTES": 1 << 18, "TEXT_BYTES": 1 << 20, "TABLE_BYTES": 1 << 20, "WORKBOOK_BYTES": 1 << 20, "ROWS": 500,
    "COLUMNS": 500, "SHEET_COLUMNS": 30, "CELLS": 60_000, "PROTEIN_VALUES": 400, "GENOTYPES": 50,
    "HEADER_BYTES": 100_000, "HEADER_ENTRIES": 50, "CONTIGS": 50, "FASTA_BASES": 1 << 18,
}  # fmt: skip
READERS = {
    ".frag": lambda path: read_fragment_file(path, id),
    ".bam": lambda path: scan_to_store([(path, "bam")], path.with_name("store")),
    ".fa": lambda path: Reference(path, path.parent),
    ".2bit": lambda path: Reference(path, path.parent),
    ".wig": read_wiggle,
    ".rds": read_normals,
    ".bed": read_regions,
    ".bedGraph": lambda path: list(open_track(path).intervals()),
    ".bismark": load_sites,
    ".pat": load_pat_sites,
    ".vcf": read_variant_file,
}


def refusal(case, path):
    try:
        if case.command != "scan":
            READERS[path.suffixes[0]](path)
        folder_workers(path.parent)
        return " ".join(survey_folder(path.parent, Options()).blockers)
    except InputError as error:
        return str(error)


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.limit}-{case.name}")
def test_input_past_a_limit_is_refused(case, tmp_path, monkeypatch):
    limit = getattr(limits, case.limit)
    limit = limit._replace(most=LOWERED.get(case.limit, limit.most))
    monkeypatch.setattr(limits, case.limit, limit)
    monkeypatch.setattr(limits, "MAX_EXPANSION", 20)
    for module, name in ((fragments, "BLOCK_BYTES"), (text_blocks, "BLOCK_BYTES"), (reference, "_BLOCK_BYTES")):
        monkeypatch.setattr(module, name, 1 << 17)
    assert str(limit.error("")).strip() in refusal(case, case.write(tmp_path, limit.most))


def test_a_table_past_a_limit_is_not_passed_over_beside_other_data(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "ROWS", limits.ROWS._replace(most=20))
    for name, rows in (("small.csv", 19), ("large.csv", 20)):
        genes = (f"G{n},{n},2,3,4\n" for n in range(rows))
        (tmp_path / name).write_text("gene,S1,S2,S3,S4\n" + "".join(genes))
    assert survey_folder(tmp_path, Options()).blockers[0].startswith("large.csv is past a limit")
    assert len(survey_folder(tmp_path, Options(exclude=["large.csv"])).usable) == 4


def test_a_bigwig_of_mostly_zeros_is_no_bomb(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "EXPANDED_BYTES", limits.EXPANDED_BYTES._replace(most=1 << 20))
    with pyBigWig.open(str(path := tmp_path / "panel.bw"), "w") as track:
        track.addHeader([("chr1", 1_000_000)], maxZooms=0)
        track.addEntries("chr1", 0, values=[7.0] + [0.0] * 999_999, span=1, step=1)
    assert limits.is_overblown(4_000_000, path.stat().st_size)
    assert sum(part.values.sum() for part in BigTrack(path).intervals()) == 7


def test_each_limit_has_a_case_and_is_in_the_manual():
    stated = {name: limit for name, limit in vars(limits).items() if isinstance(limit, limits.Limit)}
    manual = (Path(__file__).parents[2] / "docs/reference/limits.md").read_text()
    assert stated.keys() == {case.limit for case in CASES}
    assert [name for name, limit in stated.items() if limit.figure not in manual] == []
