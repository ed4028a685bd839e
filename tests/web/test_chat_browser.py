"""The chat, the models, the skills and the trash, in Chromium against a real `lb ui` that has no keyring."""

# ruff: noqa: F811  (the fixtures are those of test_browser.py)

import json
import re
from pathlib import Path

import pytest
from cohorts import summary, write_table_cohort, write_unknown_table
from playwright.sync_api import expect
from running_ui import LAB_KEY, ask, new_session
from scripted_model import Failure, Reply, ScriptedModel, call, last_result
from test_browser import browser, user  # noqa: F401

pytestmark = pytest.mark.xdist_group("ui")


@pytest.fixture
def model(ui):
    """A stand-in that is in use, and the only one."""
    for profile in ask(ui.client, "GET", "/api/llm/config")["profiles"]:
        ask(ui.client, "DELETE", f"/api/llm/config/{profile['name']}")
    with ScriptedModel() as scripted:
        ask(ui.client, "POST", "/api/llm/config", {"name": "scripted", "model": "scripted", "url": scripted.url})
        yield scripted


def test_a_run_waits_for_its_button_and_its_values_are_cited_and_exported(user, model, tmp_path):
    def answer(request):
        key = json.loads(last_result(request))["classifiers"][0]["cite"]
        return "The AUC is **{{" + key + ".auc}}**, and the hazard ratio 2.4."

    run, draw = call("run_analysis"), call("draw_figure", features=["f0"])
    model.steps = [run, "Shall I?", run, "Now?", draw, call("read_results"), answer]
    session = new_session(user.ui.client, write_table_cohort(tmp_path / "cohort"), options={"budget": 0})
    (source,) = ask(user.ui.client, "GET", f"{session}/sources")
    user.open(f"{session}/chat")
    user.say("Run it")
    expect(proposals := user.role("region", "Proposal")).to_contain_text("cancer against healthy")
    user.press("Not now")
    expect(proposals).to_contain_text("Not accepted")
    assert user.ui.client.post(f"{session}/proposals", json={"turn": 1}).status_code == 400
    user.say("No")
    expect(proposals).to_have_count(2)
    user.page.reload()
    assert not Path(source["out"]).exists()
    user.press("Run, and allow runs in this conversation")

    expect(cited := user.page.locator(".prose strong .cited")).to_be_visible(timeout=600_000)
    expect(cited).to_have_text(f"{summary(Path(source['out']))['models'][0]['auc']:.4g}")
    expect(user.page.locator(".prose").last).to_contain_text("2.4 [unverified]")
    cited.hover()
    tip = cited.evaluate("value => getComputedStyle(value, '::after').content")
    assert "auc" in tip and "read_results of cohort" in tip
    expect(proposals.last.locator(".badge")).to_have_text("Accepted")
    with user.page.expect_response(f"**{session}"):
        user.role("checkbox", "Run without asking").uncheck()
    assert not ask(user.ui.client, "GET", session)["allows_runs"]

    for name, start in {"PDF": b"%PDF", "HTML": b"<!doctype", "Markdown": b"# Plasmagraph"}.items():
        with user.page.expect_download() as saving:
            user.press(f"Save as {name}")
        content = saving.value.path().read_bytes()
        assert content.startswith(start) and (b"/Image" if name == "PDF" else b"data:image/png") in content


def test_a_failed_message_is_retried_and_a_declaration_accepted(user, model, tmp_path):
    roles = {"Stoff": "feature", "Menge": "value"}
    declare = call("propose_declaration", file="lab.csv", layout="long", key=["Röhrchen"], columns=roles)
    model.steps = [Failure(400, "out of order"), declare, "Is that right?", Reply(ending="hang")]
    session = new_session(user.ui.client, write_unknown_table(tmp_path / "lab"))
    user.open(f"{session}/chat")
    user.say("Read my table")
    expect(user.page.get_by_role("alert")).to_contain_text("out of order")
    user.press("Edit the message")
    expect(user.role("textbox", "Message")).to_have_value("Read my table")
    user.press("Retry")
    expect(user.role("region", "Proposal")).to_contain_text("12 samples")
    expect(user.page.locator(".question")).to_have_text(["You: Read my table"] * 2)
    user.press("Accept")
    expect(user.page.locator(".waiting").last).to_have_text(re.compile(r"Thinking…\d+ s"))
    expect(user.page.locator(".tool").last).to_contain_text("Done")
    user.press("Stop")
    expect(user.page.get_by_role("article").last).to_contain_text("Stopped.")
    assert ask(user.ui.client, "POST", f"{session}/scan")["samples"] == {"ok": 12}


def test_profiles_take_a_variable_and_are_not_replaced_or_chosen_in_silence(user, model):
    user.open("models")
    user.press("Add a model")
    user.role("combobox", "Where it runs").select_option(label="A server of your own")
    user.role("combobox", "Protocol").select_option("anthropic")
    fields = {"Address": model.url, "Variable with its key": "LAB_KEY", "Model": "keyed", "Name": "scripted"}
    for name, value in fields.items():
        user.role("textbox", name).fill(value)
    user.press("Save")
    expect(user.page.get_by_role("checkbox", name="Replace scripted")).to_be_focused()
    user.role("textbox", "Name").fill("lab")
    user.press("Save")
    expect(lab := user.role("region", "lab")).to_contain_text("In use")
    model.steps = ["No tool."]
    lab.get_by_role("button", name="Test").click()
    expect(lab.locator(".notice")).to_be_visible()
    assert LAB_KEY in str(model.headers[0])

    lab.get_by_role("button", name="Remove").click()
    user.page.get_by_role("dialog").get_by_role("button", name="Remove").click()
    expect(user.page.locator(".notice")).to_contain_text("No model is in use")
    user.open(f"{new_session(user.ui.client)}/chat")
    expect(user.role("combobox", "Model").locator("option")).to_have_text(["Choose a model", "scripted"])
    user.open("models")
    user.press("Use this model")
    expect(user.role("region", "scripted")).to_contain_text("In use")


def test_escape_asks_before_a_draft_is_lost_and_an_accepted_change_is_withdrawn(user):
    user.open("skills?key=default:copy-number")
    user.press("Draft a change")
    (text := user.role("textbox", "Instructions")).fill(f"{text.input_value()}\nGive medians first.\n")
    for _ in range(2):
        text.press("Escape")
        user.role("dialog", "Discard this draft?").get_by_role("button", name="Cancel").click()
    user.role("textbox", "Reason").fill("House style")
    user.press("Review the change")
    user.press("Accept change 1")
    expect(document := user.page.locator(".document")).to_contain_text("Give medians first.")
    user.page.get_by_text("Decided drafts").click()
    user.press("Withdraw change 1")
    user.press("Withdraw")
    expect(document).not_to_contain_text("Give medians first.")


def test_deleting_a_study_names_what_goes_and_keeps_what_another_uses(user, tmp_path):
    client, folder = user.ui.client, write_table_cohort(tmp_path / "cohort")
    first = new_session(client)
    sheet, note = (
        Path(
            client.post(f"{first}/uploads", files={"file": (name, (folder / "samples.csv").read_bytes())}).json()[
                "path"
            ]
        )
        for name in ("sheet.csv", "note.txt")
    )
    (drawn := sheet.parents[1] / "figures" / "strips.tsv").parent.mkdir()
    drawn.touch()
    second = new_session(client, folder, options={"sheet": str(sheet)})  # it has not been run
    ask(client, "POST", "/api/conversations/trash", {"thread_ids": [first.rpartition("/")[2]]})
    user.open("trash")
    user.press("Delete Untitled study")
    named = {"Made by the chat, and deleted": drawn, "Uploaded, and deleted": note, "In use elsewhere, and kept": sheet}
    for heading, path in named.items():
        expect(user.role("region", heading).get_by_role("listitem")).to_have_text([f"{path.parent.name}/{path.name}"])
    user.press("Delete for good")
    expect(user.role("heading", "The trash is empty")).to_be_visible()
    assert [path.exists() for path in named.values()] == [False, False, True]
    assert ask(client, "POST", f"{second}/scan")["design"]["case"] == ["cancer"]
