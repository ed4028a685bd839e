"""A patient's page says what the input says, of nobody else, on two sheets of paper."""

import html
import re
import shutil
import subprocess
from dataclasses import replace

import polars as pl
import pypdfium2
import pytest
from cohorts import lb, read_tsv, summary, write_fragments, write_table_cohort
from scipy.stats import beta

from lb_agent import run_autopilot
from lb_assets.assay import Cell, Course, Grid, Level, Line, Paragraph, PatientResults
from lb_assets.assays.copy_number.page import patient_parts
from lb_assets.pages.charts import Span, TimeAxis, draw_course
from lb_assets.pages.files import page_files
from lb_assets.pages.sheets import page_html

MARKUP, DEPTH = "<b>Zoë</b>/../x", 2000
# Each patient's gene, and its mutant reads on days 90, 0 and 30. None stands for a draw whose file lacks it.
READS = {"Ann": ("KRAS", (400, 100, 0)), "Bo": ("BRAF", (None, 60, 62)), MARKUP: ("NRAS", (40, 40, 40))}


def write_study(folder, patients):
    sheet, calls = [], []
    for number, (patient, (gene, reads)) in enumerate(READS.items()):
        for day, alt in zip((90, 0, 30), reads, strict=True) if patient in patients else ():
            sheet.append({"sample_id": (sample := f"S{number}_{day}"), "patient": patient, "day": day})
            shown = [("DNMT3A", 20, 10), *([] if alt is None else [(gene, 1 + number, alt)])]
            calls += [
                (sample, name, chrom, 5000 + number, "C", "T", count, DEPTH - count) for name, chrom, count in shown
            ]
    columns = "Tumor_Sample_Barcode Hugo_Symbol Chromosome Start_Position Reference_Allele Tumor_Seq_Allele2"
    folder.mkdir(exist_ok=True)
    pl.DataFrame(sheet).write_csv(folder / "samples.csv")
    table = pl.DataFrame(calls, [*columns.split(), "t_alt_count", "t_ref_count"], orient="row")
    table.write_csv(folder / "calls.maf", separator="\t")
    (folder / "therapies.csv").write_text("patient,therapy,start_day,end_day\nAnn,Cetuximab,5,60\nAnn,FOLFOX,70,80\n")
    return folder


def table_rows(page):
    rows = re.findall(r"<tr.*?</tr>", page, re.DOTALL)
    return [[" ".join(html.unescape(c).split()) for c in re.findall(r"<t[dh]\b[^>]*>([^<]*)", row)] for row in rows]


def test_each_patient_gets_their_own_results_and_a_rerun_leaves_no_stale_page(tmp_path):
    out = tmp_path / "out"
    run_autopilot(write_study(tmp_path / "study", READS), out=out)
    files = {row["patient"]: row["page"] for row in read_tsv(out / "tables/patient_pages.tsv")}
    pages = {patient: (out / file).read_text() for patient, file in files.items()}
    assert pages.keys() == READS.keys()
    assert re.findall(r'<a href="(patients/.*?)"', (out / "report.html").read_text()) == list(files.values())
    for patient, page in pages.items():
        assert [gene for gene, _ in READS.values() if gene in page] == [READS[patient][0]]
        assert ("Cetuximab" in page) == (patient == "Ann")
    assert html.escape(MARKUP) in pages[MARKUP] and "<b>" not in pages[MARKUP]

    courses = {row[0].split()[0]: row[2:] for page in pages.values() for row in table_rows(page) if row[0]}
    hidden = 100 * beta.ppf(0.95, 1, DEPTH)
    assert courses["KRAS"] == ["5% (100/2,000)", f"under {hidden:.2g}%", "20% (400/2,000)"]
    assert courses["BRAF"][-1] == "not listed"
    (negative,) = (row for row in table_rows(pages["Ann"]) if "not detected" in row)
    (stated,) = (row for row in read_tsv(out / "tables/monitoring.tsv") if row["sample_id"] == "S0_30")
    assert negative[:3] == ["day 30", "S0_30", "not detected"]
    assert float(negative[4].rstrip("%")) == pytest.approx(100 * float(stated["limit"]), rel=0.05)
    assert "clearance at day 30 and molecular progression at day 90" in pages["Ann"]
    assert not summary(out)["headline"].startswith("Patient")

    (out / "patients/mine.txt").write_text("kept")
    run_autopilot(write_study(tmp_path / "study", ["Ann"]), out=out)
    assert sorted(path.name for path in (out / "patients").iterdir()) == ["Ann.html", "mine.txt"]
    assert re.match(r"Patient Ann\. .* rose from 5% .* at day 0 to 20% ", summary(out)["headline"])
    assert re.findall(r"^## (.*)", (out / "report.md").read_text(), re.MULTILINE)[0] == "Monitoring"


def test_a_plain_comparison_of_samples_has_no_pages(tmp_path):
    run_autopilot(write_table_cohort(tmp_path / "study", people=4), out=tmp_path / "out")
    assert not (tmp_path / "out/patients").exists()


def test_any_ids_get_distinct_files_that_every_system_takes():
    odd = [
        "a",
        "A",
        "é",
        "e\u0301",
        "../x",
        "..\\x",
        ".",
        "-rf",
        "NUL",
        "con.1",
        "a b",
        "a_b",
        "患者",
        "x" * 300,
        "x" * 301,
    ]
    files = page_files({f"patient {name}": name for name in [*odd, "P-1.2", "S1"]} | {"sample S1": "S1"})
    assert len({file.casefold() for file in files.values()}) == len(odd) + 3
    assert all(re.fullmatch(r"patients/(?!(nul|con)\.)\w[\w.~-]{0,120}\.html", f, re.A | re.I) for f in files.values())
    assert files["patient P-1.2"] == "patients/P-1.2.html"
    assert page_files({"patient ../x": "../x"})["patient ../x"] == files["patient ../x"]


def test_genes_are_shown_by_sample_and_a_faint_sample_is_not_taken_for_a_normal_one():
    segment = {"chrom": "chr8", "start": 0, "end": 9, "focal": False}
    rows = [
        segment | {"sample_id": sample, "call": call, "log2": log2, "genes": genes}
        for sample, call, log2, genes in [
            ("a", "gain", 0.3, "FGFR1, MYC"),
            ("b", "none", 0.0, ""),
            ("c", "gain", 0.5, "MYC"),
        ]
    ]
    samples = {name: {"tumour_fraction": share} for name, share in (("a", 0.1), ("b", 0), ("c", 0.2))}
    profile, grid = patient_parts(PatientResults(samples, lambda _: rows))
    assert [segment.value for segment in profile.segments] == [0.5]
    assert {line.cells[0]: [line.by_sample[name].text for name in grid.samples] for line in grid.lines} == {
        "MYC": ["gain +0.30", "gain +0.50"],
        "FGFR1": ["gain +0.30", "not called"],
    }
    assert "1 sample without a call" in grid.caption


def test_a_chart_is_logarithmic_with_a_negative_draw_at_its_bound():
    levels = [Level("a", "detected", 0.1), Level("b", "detected", 0.01), Level("c", "not_detected", 0, 0, 0.001)]
    axis = TimeAxis(times={"a": 0, "b": 10, "c": 40})
    chart = draw_course(course := Course("Level", {"one": levels}), axis, with_events=True)
    (ax, ay), (bx, by), (cx, cy) = (
        map(float, p.split(",")) for p in re.search(r'points="(.*?)"', chart.svg)[1].split()
    )
    assert ((cx - ax) / (bx - ax), (cy - ay) / (by - ay)) == pytest.approx((4, 2), abs=0.01)
    assert by > ay
    assert draw_course(course, replace(axis, times={"a": 0}), with_events=True) is None


def test_one_file_gets_a_page_with_plot_and_loses_it_without(tmp_path):
    file, out = write_fragments(tmp_path / "S1.frag.tsv"), tmp_path / "study" / "S1"
    lb("fragments", file, "--out", out, "--plot")
    page = (out / "patients/S1.html").read_text()
    assert ["Fragments", "at least 10,000", "3,000 (flag)"] in table_rows(page) and "data:image/png" in page
    lb("fragments", file, "--out", out)
    assert not (out / "patients/S1.html").exists()


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_crowded_page_prints_on_two_sheets_and_says_what_it_left_out(tmp_path):
    samples = [f"WIDE_SAMPLE_NAME_{number:03}" for number in range(40)]
    axis = TimeAxis(
        "Days", {s: 10.0 * n for n, s in enumerate(samples)}, spans=[Span(f"k{n}", "x", n) for n in range(9)]
    )
    course = Course("Level", {f"v{n}": [Level(s, "detected", 0.1 / (n + 1)) for s in samples] for n in range(9)})
    cells = {sample: Cell("12.5% (1,000/8,000)") for sample in samples}
    grid = Grid(
        "Rows", ["Name"], [Line([f"row {n} " * (n % 9)], cells) for n in range(90)], source="t", samples=samples
    )
    parts = [Paragraph("A long sentence. " * 60), *[course, grid] * 4, Paragraph("The last words.")]
    (tmp_path / "page.html").write_text(page_html("P" * 300, "", parts, axis, {s: s for s in samples}))
    command = [
        "chromium",
        "--headless",
        "--no-sandbox",
        "--no-pdf-header-footer",
        f"--user-data-dir={tmp_path}/profile",
    ]
    subprocess.run([*command, f"--print-to-pdf={tmp_path}/page.pdf", tmp_path / "page.html"], check=True, timeout=120)
    sheets = [sheet.get_textpage().get_text_bounded() for sheet in pypdfium2.PdfDocument(tmp_path / "page.pdf")]
    assert len(sheets) == 2
    assert (
        samples[0] in (joined := "".join(sheets[0].split())) and samples[-1] in joined and "Left out here" in sheets[0]
    )
    assert "The last words." in sheets[1]
