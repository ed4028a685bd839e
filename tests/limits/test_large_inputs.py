"""Ordinary input past the limits on text: it is read in pieces, to the same result as a small file of its kind."""

import gzip
from functools import partial

import numpy as np
import polars as pl
import pytest

from lb_assets.assays.feature_table.assemble import assemble
from lb_assets.errors import InputError
from lb_assets.formats import files, limits
from lb_assets.formats.tables import large_table, numbers, table_cells
from lb_assets.formats.variants import vcf
from lb_assets.options import Options
from lb_assets.survey.folder import survey_folder

SAMPLES, FEATURES = 240, 260
VALUES = np.random.default_rng(1).normal(8, 2, (SAMPLES, FEATURES)).round(3)
GENES = [f"G{number:04}" for number in range(FEATURES)]


def cohort(**first):
    """Clinical columns stand before, among and after the features. One feature has no value in the first half."""
    cells = VALUES.astype(str)
    cells[: SAMPLES // 2, 150], cells[200, 240], cells[201, 241] = "NA", "<0.5", "ND"
    table = pl.DataFrame(cells, GENES, orient="row").with_columns(
        plate_number=pl.int_range(SAMPLES) // 80, q7=pl.int_range(SAMPLES) // 200, zz=pl.int_range(SAMPLES) + 1
    )
    table = table.insert_column(130, pl.Series("age", 40 + np.arange(SAMPLES) * 7 % 41))
    leading = {
        "Age at draw": 40 + np.arange(SAMPLES) * 3 % 37,
        "group": ["cancer", "healthy"] * (SAMPLES // 2),
        "note": ['"Zürich", on ice'] * SAMPLES,
    }
    return pl.concat([pl.DataFrame(first | leading), table], how="horizontal")


def named():
    return cohort(sample_id=[f"S{number:03}" for number in range(SAMPLES)])


def untidy(folder):
    header, *rows = named().write_csv(separator="\t").splitlines()
    lines = ["Export of 2026", "", header, *rows[:100], "", header, *rows[100:], "Mean" + "\t1" * header.count("\t")]
    (folder / "study.tsv").write_text("\r\n".join([*lines, "* measured in one run"]), encoding="cp1252")


FORMS = {
    "plain": lambda folder: named().write_csv(folder / "study.csv"),
    "gzip": lambda folder: (folder / "study.csv.gz").write_bytes(gzip.compress(named().write_csv().encode(), 1)),
    "parquet": lambda folder: named().write_parquet(folder / "study.parquet"),
    "untidy": untidy,
    "nameless": lambda folder: cohort().write_csv(folder / "study.csv"),
    "draws": lambda folder: cohort(
        patient=[f"P{n % 120}" for n in range(SAMPLES)], day=[0] * 120 + [30] * 120
    ).write_csv(folder / "study.csv"),
}


@pytest.fixture
def lower_limits(monkeypatch):
    def lower(may_read_whole=False):
        monkeypatch.setattr(files, "_kept", {})  # or the second reading would be the first again
        if not may_read_whole:
            monkeypatch.setattr(limits, "TABLE_BYTES", limits.TABLE_BYTES._replace(most=100_000))
            monkeypatch.setattr(limits, "CELLS", limits.CELLS._replace(most=30_000))
        monkeypatch.setattr(table_cells, "_FIRST_BYTES", 30_000)
        monkeypatch.setattr(table_cells, "_FIRST_ROWS", 20)
        monkeypatch.setattr(large_table, "CELLS_AS_TEXT", 8000)
        monkeypatch.setattr(numbers, "_BATCH_CELLS", 5000)

    return lower


def read(folder):
    state = survey_folder(folder, Options())
    assert state.blockers == []
    (source,) = state.matrices
    return state, assemble(source, state.locate)


@pytest.mark.parametrize("form", FORMS)
def test_a_large_table_of_samples_in_rows_is_read_as_a_small_one_is(form, tmp_path, lower_limits):
    FORMS[form](tmp_path)
    whole_state, whole = read(tmp_path)
    lower_limits()
    state, block = read(tmp_path)
    assert (state.samples, state.matrices, state.study) == (
        whole_state.samples,
        whole_state.matrices,
        whole_state.study,
    )
    assert block.features == GENES and "age" in state.matrices[0].parts[0].withheld
    np.testing.assert_array_equal(block.values, whole.values)
    np.testing.assert_array_equal(block.sides, whole.sides)
    np.testing.assert_array_equal(block.values[:100].T, VALUES[:, :100])
    assert (block.values[240, 200], block.sides[240, 200], np.count_nonzero(block.sides)) == (0.5, -1, 2)


def counts(samples=SAMPLES, features=FEATURES):
    cells = np.random.default_rng(2).integers(3, 900, (samples, features)).astype(str).tolist()
    rows = [[f"S{number:03}", ("cancer", "healthy")[number % 2], *own] for number, own in enumerate(cells)]
    return [["sample_id", "group", *GENES[:features]], *rows]


def late_points(cell):
    rows = counts()
    rows[200][250] = cell
    return rows


def joined_in_another_order():
    rows = counts()
    return [*rows[:120], [*rows[0][:2], *reversed(GENES[:2]), *GENES[2:]], *rows[120:]]


def counts_like_their_headings():
    rows = counts()
    rows[0][2:] = map(str, range(FEATURES))
    rows[100][-3:] = rows[0][-3:]
    return rows


def sparse_with_numbered_samples():
    header, *rows = counts()
    return [header, *([f"#{n}", row[1], *row[2:100], *[""] * (FEATURES - 98)] for n, row in enumerate(rows, 100))]


def a_size_of_every_other_sample():
    header, *rows = counts(600, 20)
    return [[*header, "xq"], *([*row, "" if n % 2 else f"{3 + n % 17}.5"] for n, row in enumerate(rows))]


def rarely(heading, usual, rare):
    cells = [heading, *[usual] * 200, rare, *[usual] * 39]
    return [[*row[:130], cell, *row[130:]] for cell, row in zip(cells, counts(), strict=True)]


@pytest.mark.parametrize(
    "rows",
    [
        pytest.param(partial(late_points, "1.234"), id="thousands"),
        pytest.param(partial(late_points, "1.234.567"), id="millions"),
        joined_in_another_order,
        counts_like_their_headings,
        sparse_with_numbered_samples,
        a_size_of_every_other_sample,
        pytest.param(partial(rarely, "", "", "rerun"), id="a note without a heading"),
        pytest.param(partial(rarely, "comment", "", "haemolysed"), id="a note"),
        pytest.param(partial(rarely, "zq", "0", "1"), id="a flag"),
    ],
)
def test_what_the_first_rows_do_not_show_is_read_as_in_a_small_table(rows, tmp_path, lower_limits):
    def outcome():
        state = survey_folder(tmp_path, Options())
        try:
            return state, [np.nan_to_num(assemble(own, state.locate).values).tolist() for own in state.matrices]
        except InputError as error:
            return str(error)

    (tmp_path / "study.tsv").write_text("\n".join(map("\t".join, rows())))
    whole = outcome()
    lower_limits(may_read_whole=True)
    assert outcome() == whole


@pytest.mark.parametrize(
    ("cell", "message"),
    [("oops", "line 232, column G0250: 'oops' is not a number"), ('"1,5"', "decimal points"), ("1,5", "equally long")],
)
def test_a_fault_far_into_a_large_table_is_named(cell, message, tmp_path, lower_limits):
    text = named().with_columns(pl.col("G0250").replace(str(VALUES[230, 250]), "HERE")).write_csv()
    (tmp_path / "study.csv").write_text(text.replace("HERE", cell))
    lower_limits()
    with pytest.raises(InputError, match=message):
        state = survey_folder(tmp_path, Options())
        if state.blockers:
            raise InputError(state.blockers[0])
        assemble(state.matrices[0], state.locate)


HEADER = "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\tS1\n"


def gvcf_lines(alt):
    """Every hundredth of its lines has a variant."""
    block, call = f"{alt}\t.\t.\tEND=9\tGT:DP\t0/0:30", "T,<NON_REF>\t50\tPASS\t.\tGT:AD\t0/1:30,10,0"
    return [f"chr1\t{pos}\t.\tC\t{block if pos % 100 else call}" for pos in range(1, 3001)]


@pytest.mark.parametrize(("alt", "ending"), [("<NON_REF>", "\n"), ("<*>", "\r\n"), (".", "\n")])
def test_only_the_variants_of_a_gvcf_count_against_the_limit(alt, ending, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "GENOTYPES", limits.GENOTYPES._replace(most=30))
    monkeypatch.setattr(vcf, "BLOCK_BYTES", 5000)
    (path := tmp_path / "S1.g.vcf").write_text(HEADER + "\n".join(gvcf_lines(alt)), newline=ending)
    found = vcf.read_vcf(path)
    assert found.rows.select("pos", "vaf").rows() == [(pos, 0.25) for pos in range(100, 3001, 100)]
    assert dict(found.skipped) == {"without an alternate allele": 2970}
    monkeypatch.setattr(limits, "GENOTYPES", limits.GENOTYPES._replace(most=29))
    with pytest.raises(limits.LimitError):
        vcf.read_vcf(path)


@pytest.mark.parametrize(
    ("old", "new", "message"), [("\t0/0:30", "", "9 fields"), ("2550", "x", "'x' is not a position")]
)
def test_a_damaged_reference_block_is_still_named(old, new, message, tmp_path, monkeypatch):
    monkeypatch.setattr(vcf, "BLOCK_BYTES", 5000)
    lines = gvcf_lines("<NON_REF>")
    lines[2549] = lines[2549].replace(old, new)
    (path := tmp_path / "S1.g.vcf").write_text(HEADER + "\n".join(lines))
    with pytest.raises(InputError, match=f"line 2,552: {message}"):
        vcf.read_vcf(path)
