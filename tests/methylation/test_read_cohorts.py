"""Cohorts of reads that carry methylation: tissue of origin, outputs as input, and the follow-up on tumour DNA."""

import random
from collections import defaultdict

import numpy as np
import polars as pl
import pytest
from cohorts import lb
from converted_reads import cpgs, library, random_genome, write_genome, write_reads

from lb_agent import measure_methylation
from lb_assets.assay.records import DataFile
from lb_assets.assays.methylation.dosage import check_segments
from lb_assets.assays.methylation.regions import Series, tile_matrix
from lb_assets.assays.methylation.summary import summarise
from lb_assets.cohort.data import Cohort, Matrix, MatrixInfo
from lb_assets.options import Options
from lb_assets.study.model import Study
from lb_assets.survey.folder import survey_folder

TISSUES = ("Blood", "Liver", "Colon")
GENOME = random_genome(random.Random(7), chr1=5000, chr2=4000)
NUMBER = {site: n for n, site in enumerate(((name, at) for name in GENOME for at in cpgs(GENOME[name])), 1)}
MARKERS = [(name, start) for name, bases in GENOME.items() for start in range(200, len(bases) - 300, 300)]
TARGET = {marker: TISSUES[number % 3] for number, marker in enumerate(MARKERS)}


def mixture(shares, seed, fragments=3000, **conversion):
    """The reads, and the lines of the pat file of the same molecules. A tissue is unmethylated at its markers."""
    tissue_of, patterns = {}, defaultdict(dict)

    def is_methylated(rng, name, at, place):
        tissue = tissue_of.setdefault((name, place), rng.choices(TISSUES, shares)[0])
        is_marked = TARGET.get((name, (at - 200) // 300 * 300 + 200)) == tissue
        return patterns[name, place].setdefault(NUMBER[name, at], rng.random() < (0.03 if is_marked else 0.95))

    reads = library(GENOME, fragments, is_methylated, seed=seed, **conversion)
    lines = [(min(own), name, "".join("TC"[own[n]] for n in sorted(own))) for (name, _), own in patterns.items()]
    return reads, [f"{name}\t{first}\t{pattern}\t1\n" for first, name, pattern in sorted(lines)]


def write_atlas(path, shift=0):
    rows = [["chr", "start", "end", "startCpG", "endCpG", "target", "name", "direction", *TISSUES]]
    for (name, start), target in TARGET.items():
        first, *_, last = (at for at in cpgs(GENOME[name]) if start <= at < start + 200)
        place = name, first + 1 + shift, last + 2 + shift, NUMBER[name, first], NUMBER[name, last] + 1
        rows.append([*place, target, f"{name}:{first}", "U", *(0.98 if own == target else 0.0 for own in TISSUES)])
    path.write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))
    return path


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """One mixture as reads, as the output of those reads and as a pat file; and a library that was not converted."""
    root = tmp_path_factory.mktemp("mixture")
    (folder := root / "study").mkdir()
    reference = write_genome(folder / "genome.fa", GENOME)
    reads, lines = mixture((0.6, 0.3, 0.1), 1)
    write_reads(folder / "reads.bam", GENOME, reads)
    write_reads(root / "output.bam", GENOME, reads, is_sorted=False)
    measure_methylation(root / "output.bam", folder / "output-methylation", reference=reference, write=["coverage"])
    (folder / "pattern.pat").write_text("".join(lines))
    write_reads(folder / "failed.bam", GENOME, mixture((1, 0, 0), 2, 300, stays=lambda: True)[0])
    return folder


def analyse(folder, out, *options):
    lb("run", folder, "--out", out, *options)
    return lambda name: pl.read_csv(out / name, separator="\t")


def test_reads_and_their_output_give_the_shares_of_their_pat_file(study, tmp_path):
    table = analyse(study, tmp_path / "out", "--atlas", write_atlas(tmp_path / "atlas.tsv"))
    shares = table("tables/tissue_fractions.tsv").pivot("sample_id", index="tissue", values="fraction_alone")
    assert shares["reads"].to_list() == shares["output"].to_list() == pytest.approx(shares["pattern"].to_list())
    assert shares["reads"][:3].to_list() == pytest.approx([0.6, 0.3, 0.1], abs=0.04)
    samples = {row["sample_id"]: row for row in table("samples.tsv").rows(named=True)}
    assert samples["reads"]["methylation_level"] == pytest.approx(samples["pattern"]["methylation_level"])
    assert samples["failed"]["fragments"] > 290 and samples["failed"]["methylation_level"] is None
    assert "conversion failed" in samples["failed"]["reason"] and "failed" not in shares.columns
    assert set(table("tables/methylation_by_length.tsv")["sample_id"]) == {"reads", "output"}


def test_a_new_atlas_needs_no_second_scan_and_one_of_another_build_is_refused(study, tmp_path, monkeypatch):
    options = "--assay", "tissue_of_origin", "--atlas"
    analyse(study, tmp_path / "out", *options, write_atlas(tmp_path / "atlas.tsv"))
    monkeypatch.delattr("lb_assets.workspace.sample_scan.scan_to_store")
    table = analyse(study, tmp_path / "out", *options, write_atlas(tmp_path / "other.tsv", shift=40))
    assert "another genome build" in table("tables/tissue_samples.tsv").filter(sample_id="reads")["not_assessed"][0]


def test_a_new_trim_is_applied_to_the_kept_calls(study, tmp_path):
    def calls(*options):
        table = analyse(study, tmp_path / "out", "--assay", "methylation", *options)
        return table("samples.tsv").filter(sample_id="reads")["cpg_calls"].item()

    assert calls("--trim-ends", "0,40") / calls("--trim-ends", "0") == pytest.approx(1 - 40 / 160, abs=0.02)


def test_the_survey_calls_methylation_only_with_a_reference_and_unless_told_not_to(study):
    def assays(**options):
        state = survey_folder(study, Options(exclude=["*.pat", "output*/*", *options.pop("exclude", [])], **options))
        return "methylation" in state.signal_families, any("needs --reference" in text for text in state.warnings)

    assert [assays(), assays(exclude=["*.fa"]), assays(chemistry="none")] == [
        (True, False),
        (False, True),
        (False, False),
    ]


def test_the_survey_names_plain_reads_among_converted_ones(tmp_path):
    write_reads(tmp_path / "A.bam", GENOME, mixture((1, 0, 0), 1, 50)[0])
    write_reads(tmp_path / "B.bam", GENOME, mixture((1, 0, 0), 2, 50, stays=lambda: True, aligner="none")[0])
    warnings = survey_folder(tmp_path, Options()).warnings
    assert any("reads of B show no methylation, though those of A do" in text for text in warnings)


@pytest.mark.parametrize(("tumour_effect", "verdict"), [(0.02, "holds"), (0, "described")])
def test_gains_are_less_methylated_than_losses_only_with_a_tumour(tumour_effect, verdict):
    """The gained region is less methylated in everyone, which must not pass for a tumour."""
    rng, names = np.random.default_rng(0), ["T", *(f"N{number}" for number in range(6))]
    levels = np.repeat([0.6, 0.7, 0.8], 200)[:, None] + rng.normal(0, 0.03, (600, 7))
    levels[:, 0] += np.repeat([-tumour_effect, 0, tumour_effect], 200)
    tiles = [f"chr{1 + row // 200}:{row % 200 * 1000}-{row % 200 * 1000 + 1000}" for row in range(600)]
    segments = pl.DataFrame({"sample_id": "T", "chrom": ["chr1", "chr2", "chr3"], "start": 0, "end": 200_000})
    cohort = Cohort(
        pl.DataFrame({"sample_id": names, "tumour_call": ["detected"] + ["not_detected"] * 6}),
        Study.from_sheet({name: {} for name in names}),
        {"methylation_tiles": Matrix(MatrixInfo(name="methylation_tiles", title="Tiles"), tiles, names, levels)},
        {"copy_number_segments": segments.with_columns(call=pl.Series(["gain", "none", "loss"]))},
    )
    answer = check_segments(cohort, samples=["T"])
    row = answer.tables["segments"].row(0, named=True)
    assert answer.verdict == verdict and row["gap"] - row["control_gap"] == pytest.approx(-2 * tumour_effect, abs=0.008)


@pytest.mark.parametrize(("depth", "title"), [(1, "10 kb tiles"), (4, "1 kb tiles")])
def test_shallow_calls_get_tiles_that_they_can_fill(tmp_path, depth, title):
    path = tmp_path / "S.bismark.cov"
    path.write_text("".join(f"chr1\t{at}\t{at}\t100\t{depth}\t0\n" for at in range(1, 200_000, 250)))
    sites = summarise("S", DataFile(path, "methylation_sites"), None, tmp_path)
    assert tile_matrix(Series("5mC", False, [sites]), None).info.title == f"Methylation of {title}"
