"""The report as its reader meets it: the first screen, the contents, and the tables."""

import re

import numpy as np
import pytest
from cohorts import lb, samples, summary, write_sheet, write_table_cohort
from playwright.sync_api import expect, sync_playwright

from lb_agent import run_autopilot
from lb_agent.report.render import render
from lb_assets.assay.blocks import Heading, Opening, Table
from lb_assets.study.design import DesignRequest
from lb_assets.study.roles import infer_design


def write_faint_cohort(folder, prefix, seed):
    """The groups differ a little in every feature, and clearly in none."""
    values, names = np.random.default_rng(seed).normal(size=(150, 40)), [f"{prefix}{number}" for number in range(40)]
    for first, shift in ((0, 0.5), (1, 0)):
        values[:, first::2] += shift - values[:, first::2].mean(axis=1, keepdims=True)
    folder.mkdir()
    rows = [["feature", *names], *([f"f{row}", *np.round(line, 4)] for row, line in enumerate(values))]
    (folder / "proteins.tsv").write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))
    write_sheet(folder, names, group=["cancer", "healthy"] * 20, age=[50 + number // 2 for number in range(40)])
    return folder


def test_a_validated_model_leads_with_its_counts_and_no_word_against_it(tmp_path):
    trained = run_autopilot(write_faint_cohort(tmp_path / "old", "A", 0), out=tmp_path / "model", budget=0)
    assert any("lb predict" in step for step in trained.next_steps)
    assert "| age alone | 20 | 20 | no better than chance |" in (tmp_path / "model/report.md").read_text()

    lb("predict", tmp_path / "model", write_faint_cohort(tmp_path / "new", "B", 1), "--out", out := tmp_path / "out")
    result, report = summary(out), (out / "report.md").read_text()
    assert result["models"][0]["auc_ci"][0] > 0.5
    assert re.match(r"The frozen model has an AUC of .*20 cases, 20 controls", result["answer"])
    assert "model_curves_validation.png" in report.partition("Contents:")[0]
    assert "No clear difference" not in report and "No single feature" not in report and "lb predict" not in report


def test_differences_in_several_matrices_are_one_finding_and_a_blank_column_is_no_confounder(tmp_path):
    folder = write_table_cohort(tmp_path / "in", age=[age for number in range(10) for age in (50 + number, "")])
    other = (write_table_cohort(tmp_path / "other", seed=1) / "proteins.tsv").read_text()
    (folder / "lipids.tsv").write_text(other.replace("\nf", "\nlipid").replace("\nlipideature", "\nfeature"))
    result = run_autopilot(folder, out=(out := tmp_path / "out"))
    report = (out / "report.md").read_text()
    assert [finding.kind for finding in result.findings].count("group_effect") == 2
    assert report.count("**Group difference.**") == report.count("Does it survive label permutation") == 1
    assert "(10 people each) differ in 10 of 200" in summary(out)["answer"]
    assert summary(out)["doubt"].startswith("The sheet gives age for one group only (cancer)")
    assert "from age alone" not in result.headline
    assert "| age alone |  |  | Not assessed: the sheet gives it for cancer only |" in report
    assert len(samples(out)) == 20 and "| passed |" not in report


def test_a_trial_leads_with_its_patients_courses_and_is_not_split_by_a_label_of_one(tmp_path):
    (folder := tmp_path / "in").mkdir()
    rows = [
        f"P{number},{day},{vaf},{50 + number},{'post_therapy' if number == 0 else 'pre_therapy'}\n"
        for number in range(8)
        for day, vaf in ((0, 2.0), (84, 0 if number < 5 else 2.1))
    ]
    (folder / "draws.csv").write_text("patient,day,ctdna_vaf,age,sample_group\n" + "".join(rows))
    run_autopilot(folder, out=(out := tmp_path / "out"), time="day", burden="ctdna_vaf")
    result = summary(out)
    assert "11 of 16 serial draws" in result["answer"] and "clearance in 5" in result["answer"]
    assert "in 5 of 8 patients rests on one draw" in result["doubt"]
    assert "The other 3 had no change" in result["answer"] and "No two groups" not in result["headline"]
    assert "16 samples of 8 people" in (out / "report.md").read_text()
    assert "| People | all samples (8) |" in (out / "report.md").read_text()


@pytest.mark.parametrize(("level", "offered"), [("ctdna_vaf", []), ("volume", ["wing"])])
def test_serial_draws_are_offered_a_label_only_if_it_is_the_patients_and_nothing_is_monitored(level, offered):
    rows = [
        {"patient": f"P{number}", "day": str(day), level: str(day + number % 2), "wing": "EW"[number % 2]}
        for number in range(4)
        for day in (0, 84)
    ]
    questions = infer_design(list(rows[0]), rows, DesignRequest()).questions
    assert re.findall(r"--label with one of: (.*)\.", " ".join(questions)) == offered


@pytest.fixture(scope="module")
def browser(chromium):
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as launched:
        yield launched


@pytest.mark.parametrize("has_scripts", [True, False])
def test_sections_open_on_demand_and_tables_sort_where_scripts_run(browser, tmp_path, has_scripts):
    levels = ["1,204 (1,100 to 1,300)", "not assessed", "-3", "4e-24", "under 0.3%", *map(str, range(10, 20))]
    table = Table(["Sample", "Level"], [[f"<b>S{at}", level] for at, level in enumerate(levels)], range(1, 2))
    render("Study", [Opening(["It fell."], ["One draw."], None), Heading("Levels"), table], tmp_path, folded=True)
    with browser.new_context(java_script_enabled=has_scripts) as context:
        (page := context.new_page()).goto((tmp_path / "report.html").as_uri())
        expect(page.get_by_text("One draw.")).to_be_visible()
        expect(page.locator("table")).to_be_hidden()
        page.get_by_role("heading", name="Levels").click()
        shown = page.locator("td.number:visible")
        expect(shown).to_have_text(levels)
        expect(page.get_by_role("searchbox")).to_have_count(int(has_scripts))
        if has_scripts:
            page.get_by_role("button", name="Level").click()
            expect(shown).to_have_text(["-3", "4e-24", "under 0.3%", *levels[5:], levels[0], "not assessed"])
            page.get_by_role("searchbox").fill("1204")
            expect(page.locator("td:visible")).to_have_text(["<b>S0", levels[0]])


def test_a_frame_without_scripts_shows_the_report_and_logs_no_error(browser, tmp_path):
    render("Study", [Opening(["It fell."], [], None)], tmp_path, folded=True)
    (tmp_path / "page.html").write_text('<iframe sandbox src="report.html"></iframe>')
    with browser.new_context() as context:
        context.on("console", lambda message: logged.append(message.text))
        logged, page = [], context.new_page()
        page.goto((tmp_path / "page.html").as_uri())
        expect(page.frame_locator("iframe").locator(".headline")).to_have_text("It fell.")
    assert logged == []
