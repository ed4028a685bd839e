import base64
import io
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from cohorts import write_fragments, write_table_cohort
from PIL import Image, PngImagePlugin
from scripted_model import INPUT_TOKENS, Reply, call

from lb_agent import Agent, InputError, run_liquidbiopsy_assistant
from lb_agent.chat.privacy.gateway import default_log, read_sent
from lb_agent.chat.tools.base import ToolContext
from lb_agent.chat.tools.catalogue import call_tool
from lb_assets.workspace.registry import find_dataset

both_protocols = pytest.mark.parametrize("protocol", ["anthropic", "openai"])


@pytest.fixture
def cohort(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table_cohort(folder := tmp_path / "zebrastudy", shift=0)
    return folder


@both_protocols
def test_a_conversation_keeps_its_context_and_its_sample_ids(scripted, cohort, protocol):
    def answer(request):
        handle = re.search(r"\[sample#h\d+\]", request_text(request))[0]
        return handle + " is one of {{r1.samples.ok}} samples, with an AUC of 0.97."

    model = scripted(Reply("Looking.", [("scan_dataset", {}), ("plan_analysis", {})]), answer, "Again.", "Anew.")
    agent, events = Agent(cohort, llm=model.profile(protocol)), []
    turn = agent.ask("What is known of P07?", on_event=events.append)
    assert turn.answer == "P07 is one of 20 samples, with an AUC of 0.97 [unverified]."
    assert (turn.unverified, turn.usage.input_tokens) == (["0.97"], 2 * INPUT_TOKENS)
    assert "".join(event.text for event in events if event.type == "text") == f"Looking.{turn.answer}"
    kinds = [event.type for event in events if event.type != "text"]
    assert kinds == ["tool_started", "tool_finished"] * 2 + ["turn_ended"]

    Agent(llm=model.profile(protocol), conversation=agent.conversation.id).go("And P07 again?")
    assert model.requests[2]["messages"][: len(before := model.requests[1]["messages"])] == before
    agent.reset()
    assert agent.go("Hello") == "Anew."
    assert "sample#h2" not in request_text(model.requests[3])
    assert not re.search("P07|zebrastudy", model.sent)
    assert [sent.body for sent in read_sent()] == model.requests
    assert len(default_log(agent.conversation.id).read_text().splitlines()) == 1


def request_text(request):
    return json.dumps([message for message in request["messages"] if message["role"] != "system"])


def test_a_first_message_may_name_a_new_folder_and_its_samples(scripted, cohort):
    model = scripted("Yes.")
    assert run_liquidbiopsy_assistant(f"Is P07 in {cohort}?", llm=model.profile()) == "Yes."
    assert not re.search("P07|zebrastudy", model.sent)


def test_naming_the_home_folder_does_not_survey_it(scripted, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(write_table_cohort(tmp_path / "home")))
    monkeypatch.setattr("lb_agent.chat.privacy.names.current_state", lambda dataset: pytest.fail(str(dataset.folder)))
    assert Agent(llm=scripted("Where?").profile()).go(f"It is somewhere in {tmp_path / 'home'}") == "Where?"


@pytest.mark.dagster
def test_an_accepted_run_is_a_dagster_run_whose_results_can_be_cited(scripted, cohort, lb_home):
    def quote(request):
        classifier = re.search(r'"classifiers\\": \[{\\"cite\\": \\"(\w+)', request_text(request))[1]
        return "The AUC is {{" + classifier + ".auc}}."

    model = scripted(call("run_analysis"), "Shall I?", quote)
    agent = Agent(cohort, llm=model.profile())
    assert agent.ask("Do the groups differ?").proposals
    assert not (lb_home / "dagster").exists()
    with ThreadPoolExecutor() as web_server:
        turn = web_server.submit(agent.accept).result()
    auc = json.loads((agent.datasets[0].out / "summary.json").read_text())["models"][0]["auc"]
    assert turn.answer == f"The AUC is {auc:.4g}."
    assert turn.tools[0].result.run_ids

    drawn = agent.datasets[0].out / "figures" / "projections.png"
    model.steps = [call("read_results", part="figures", names=[drawn.stem]), "Here."]
    (shown,), pixels = agent.ask("Which figure?").artifacts, drawn.read_bytes()
    drawn.unlink()
    assert shown.path.read_bytes() == pixels


@pytest.mark.dagster
@pytest.mark.workers
def test_a_stop_ends_the_scan_of_reads(tmp_path):
    write_fragments(tmp_path / "reads" / "S1.frag.tsv", seed=0, count=100)
    context = ToolContext(out=tmp_path, datasets=[find_dataset(tmp_path / "reads", out=tmp_path / "out")], workers=1)
    context.on_progress = lambda _: context.stop.set()
    assert call_tool("run_analysis", {}, context).failure == "stopped"
    assert not (tmp_path / "out" / "report.html").exists()


def test_what_a_local_model_saw_never_reaches_a_remote_one(scripted, cohort):
    local, remote = scripted(call("scan_dataset"), "P07 has the rare trait."), scripted("Hello.")
    agent = Agent(cohort, llm=local.profile(local=True))
    agent.go("What about P07, who is Mrs Okapi?")
    assert "P07" in local.sent
    agent.settings.model = remote.profile("openai")
    agent.go("Go on")
    assert not re.search("P07|Okapi|rare trait|zebrastudy", remote.sent)


def test_thinking_goes_back_with_its_tool_call(scripted):
    model = scripted(Reply(calls=[("list_skills", {})], thinking="Hm."), "Done.")
    assert Agent(llm=model.profile()).go("List the skills") == "Done."
    assert model.requests[1]["messages"][1]["content"][0] == {"type": "thinking", "thinking": "Hm.", "signature": "s"}


def test_a_key_typed_into_a_message_is_neither_sent_nor_stored(scripted, lb_home, monkeypatch):
    monkeypatch.setenv("MINE", key := "dummy-0123456789")
    model = scripted("No need.")
    Agent(llm=model.profile(key_variable="MINE")).go(f"My key is {key}")
    assert key not in model.sent
    assert not [path for path in lb_home.rglob("*") if path.is_file() and key.encode() in path.read_bytes()]


@both_protocols
def test_an_image_leaves_once_when_confirmed_and_without_its_metadata(scripted, tmp_path, protocol):
    (metadata := PngImagePlugin.PngInfo()).add_text("Author", "Okapi")
    Image.new("RGB", (8, 8), "red").save(image := tmp_path / "okapi.png", pnginfo=metadata)
    (damaged := tmp_path / "cut.png").write_bytes(image.read_bytes()[:70])
    model = scripted("Red.", "Still.")
    agent = Agent(llm=model.profile(protocol))
    with pytest.raises(InputError, match="Confirm"):
        agent.go("See", images=[image])
    with pytest.raises(InputError, match=r"cut\.png cannot be read"):
        agent.go("See", images=[damaged], confirm_images=True)
    assert model.requests == []
    agent.go("See", images=[image], confirm_images=True)
    agent.go("And now?")
    (encoded,) = re.findall(r"iVBOR[^\"]+", model.sent)
    sent = Image.open(io.BytesIO(base64.b64decode(encoded)))
    assert (sent.getpixel((0, 0)), sent.text, "okapi" in model.sent) == ((255, 0, 0), {}, False)
