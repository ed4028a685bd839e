"""A whole turn over each protocol, from the message box to the answer, in Chromium."""

import pytest
from cohorts import write_table_cohort
from playwright.sync_api import expect, sync_playwright
from running_ui import ask, new_session
from scripted_model import Reply, ScriptedModel, last_result

pytestmark = pytest.mark.xdist_group("ui")
MODELS = {"anthropic": "claude-sonnet-5-6", "openai": "qwen", "responses": "gpt-6-astra"}


@pytest.fixture(scope="module")
def page(chromium, ui):
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        (opened := browser.new_page()).set_default_timeout(60_000)
        opened.goto(ui.link)
        yield opened


@pytest.mark.parametrize("protocol", MODELS)
def test_a_model_thinks_calls_a_tool_outlasts_an_overload_and_answers(ui, page, tmp_path, protocol):
    session = new_session(ui.client, write_table_cohort(tmp_path / "cohort"))
    script = (
        Reply("Let me look.", [("scan_dataset", {})], thinking="A scan comes first."),
        Reply("Half of an answer that is lost", ending="error"),
        "It holds **one table**.",
    )
    with ScriptedModel(*script) as model:
        profile = {"name": protocol, "model": MODELS[protocol], "url": model.profile(protocol).url}
        ask(ui.client, "POST", "/api/llm/config", profile | {"protocol": protocol})
        page.goto(f"{page.url.partition('#')[0]}#{session.replace('/api/session', '/study')}/chat")
        page.reload()
        (box := page.get_by_role("textbox", name="Message", exact=True)).fill("What is known of P07?")
        box.press("Enter")
        turn = page.get_by_role("article")
        expect(turn.locator(".prose strong")).to_have_text("one table", timeout=60_000)
    expect(turn).to_contain_text("Let me look.")
    expect(turn).not_to_contain_text("Half of")
    expect(turn).not_to_contain_text("comes first")
    assert (len(model.requests), model.refusals) == (3, [])
    assert "samples" in last_result(model.requests[-1]) and "known of [sample#" in model.sent
