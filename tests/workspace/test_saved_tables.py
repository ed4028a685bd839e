"""A sheet and a table, however they were saved; and the faults that a scan foresees, with their remedies."""

import numpy as np
import openpyxl
import pytest
from collected import collect, survey

from lb_assets.formats.tables.numbers import read_numbers

SAMPLES, MARKERS, GROUPS = [f"S{number}" for number in range(6)], ["CEA", "AFP", "Leptín"], ["cancer", "healthy"] * 3
VALUES = np.random.default_rng(0).lognormal(3, 1, (3, 6)).round(2)
SHEET = [["sample_id", "group"], *map(list, zip(SAMPLES, GROUPS, strict=True))]
LAYOUTS = {
    "columns": [["feature", *SAMPLES], *([name, *row] for name, row in zip(MARKERS, VALUES, strict=True))],
    "rows": [["sample_id", *MARKERS], *([name, *row] for name, row in zip(SAMPLES, VALUES.T, strict=True))],
    "long": [
        ["sample_id", "analyte", "result"],
        *([SAMPLES[s], MARKERS[m], v] for (m, s), v in np.ndenumerate(VALUES)),
    ],
}


def text(rows, separator=",", end="\n", quote=""):
    return "".join(separator.join(f"{quote}{cell}{quote}" for cell in row) + end for row in rows)


WAYS = {
    "Excel's UTF-8": lambda rows: text(rows, end="\r\n").encode("utf-8-sig"),
    "German Excel": lambda rows: text(rows, ";").replace(".", ",").encode("cp1252"),
    "Unicode text": lambda rows: text(rows, "\t").encode("utf-16"),
    "an old Mac": lambda rows: text(rows, end="\r", quote='"').encode(),
    "a report": lambda rows: text([["Study 12"], [], *rows, [], ["* measured on the second day"]], " , ").encode(),
    "empty cells": lambda rows: text([*([*row, "", ""] for row in rows), [""] * (len(rows[0]) + 2)]).encode(),
    "units": lambda rows: text([rows[0], ["", *["(ng/mL)"] * len(rows[0][1:])], *rows[1:]]).encode(),
    "pandas": lambda rows: text([["Study", *(f"Unnamed: {n}" for n in range(1, len(rows[0])))], *rows]).encode(),
    "a workbook": None,
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("way", WAYS)
def test_a_sheet_and_a_table_give_one_result_however_they_were_saved(tmp_path, way, layout):
    for name, rows in ("samples", SHEET), ("markers", LAYOUTS[layout]):
        if WAYS[way]:
            (tmp_path / f"{name}.csv").write_bytes(WAYS[way](rows))
            continue
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(tmp_path / f"{name}.xlsx")
    (matrix,) = collect("feature_table", tmp_path).matrices
    assert (matrix.features, matrix.samples) == (MARKERS, SAMPLES)
    np.testing.assert_array_equal(matrix.values, VALUES)
    assert [sample.cells for sample in survey(tmp_path).usable] == [{"group": group} for group in GROUPS]


def files(rows, name="markers.csv"):
    return {"samples.csv": [text(SHEET)], name: [text(rows)]}


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([*LAYOUTS["columns"], ["PSA", 1, 2, "high", 4, 5, 6]], "line 5, column S2: 'high' is not a number"),
        ([*LAYOUTS["columns"], ["AFP", *range(6)]], "lines 3 and 5: the feature 'AFP' appears twice"),
        ([*LAYOUTS["columns"], ["2-Sep", *range(6)]], "It may have been SEPT2"),
        ([*LAYOUTS["columns"], ["PSA", 1, 2]], "line 5: 3 fields under a header of 7"),
        ([row[1:] for row in LAYOUTS["columns"]], "starts with the values of S0"),
        ([*LAYOUTS["long"][:-1], ["S5", "Leptín", "clotted"]], "line 19, column result: 'clotted' is not a number"),
    ],
)
def test_a_scan_names_the_fault_that_would_stop_the_run(tmp_path, rows, cause):
    assert cause in survey(tmp_path, files(rows)).blockers[0]


@pytest.mark.parametrize(
    ("name", "whole"),
    [
        ("a.vcf", "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n1\t5\t.\tA\tT\t.\t.\tAF=0.1"),
        ("plate_A01_Amplitude.csv", "Ch1 Amplitude,Ch2 Amplitude,Cluster\n900.5,800.5,1\n910.5,810.5,1"),
    ],
)
def test_a_scan_sees_that_a_file_stops_inside_a_row(tmp_path, name, whole):
    (tmp_path / name).write_text(whole[:-8])
    assert f"{name} is truncated" in survey(tmp_path).blockers[0]
    (tmp_path / name).write_text(whole)
    assert len(survey(tmp_path).usable) == 1


@pytest.mark.parametrize("header", ["sample_id,CEA,AFP,PSA", "gene,S1,S2,S3"])
def test_a_column_with_a_rare_remark_is_not_taken_for_numbers(tmp_path, header):
    values = np.random.default_rng(0).lognormal(3, 1, (200, 3)).round(2)
    rows = [[f"X{at}", *row, "lipaemic" if at == 7 else ""] for at, row in enumerate(values)]
    (matrix,) = collect("feature_table", tmp_path, {"t.csv": [f"{header},oddity", text(rows)]}).matrices
    np.testing.assert_array_equal(matrix.values, values if header.startswith("gene") else values.T)


def test_a_faulty_table_beside_a_sound_one_is_a_warning(tmp_path):
    faulty = [LAYOUTS["columns"][0], ["x", *range(6)], ["x", *range(6)]]
    state = survey(tmp_path, files(LAYOUTS["columns"]) | files(faulty, "more.csv"))
    assert (state.blockers, state.warnings) == ([], ["more.csv, lines 2 and 3: the feature 'x' appears twice."])


def test_the_remedies_for_a_stray_count_and_for_two_scales_work(tmp_path):
    counts = np.random.default_rng(0).poisson(np.geomspace(1, 900, 60)[:, None], (60, 6)).astype(object)
    counts[40, 2] = 7.5
    table = [["gene", *SAMPLES], *([f"ENSG{row:011}", *cells] for row, cells in enumerate(counts))]
    assert "declare the table's value_kind" in survey(tmp_path, files(table)).blockers[0]
    declared = ["[[table]]", 'file = "markers.csv"', 'value_kind = "abundance"']
    assert collect("cell_free_rna", tmp_path, {"lb.toml": declared}).matrices[0].values[40, 2] == 7.5

    logs = [["gene", "T1", "T2", "T3"], *([row[0], *np.log2(np.array(row[1:4]) + 0.3)] for row in table[1:])]
    two = files(table) | files(logs, "more.csv")
    assert "Leave one out with --exclude" in survey(tmp_path / "two", two).blockers[0]
    assert "different scales" not in str(survey(tmp_path / "two", exclude=["more.csv"]).blockers)


def test_a_folder_with_nothing_usable_says_what_is_read(tmp_path):
    (blocker,) = survey(tmp_path, {"a.fastq": ["@r", "ACGT", "+", "IIII"]}).blockers
    assert "align them first" in blocker and "Add aligned reads (BAM" in blocker and "digital_pcr" in blocker


def test_a_thousands_point_far_below_the_first_rows_is_no_decimal_point(tmp_path):
    rows = [f"G{row}\t{row % 700 + 100}\t{row % 300 + 100}\n" for row in range(90_000)]
    (path := tmp_path / "counts.tsv").write_text("".join(["gene\tA\tB\n", *rows, "last\t1.234\t980\n"]))
    assert read_numbers(path, None, ["gene"], ["A", "B"]).values[-1].tolist() == [1234, 980]
