import json
import signal
import subprocess
from pathlib import Path

import pypdfium2
import pytest
from click.testing import CliRunner
from cohorts import LB, write_table_cohort
from markdown_it import MarkdownIt
from PIL import Image
from scripted_model import Failure, Reply, call

from lb_agent.chat.events import Artifact, Step, ToolResult, ToolUse, Turn, TurnError
from lb_agent.chat.export import export_turns
from lb_agent.chat.models.profiles import save_profile, set_default_model
from lb_agent.cli import main


@pytest.fixture
def chosen(scripted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table_cohort(tmp_path / "my study")

    def choose(*steps):
        save_profile((model := scripted(*steps)).profile())
        set_default_model("scripted")
        return model

    return choose


def lb(*arguments, status=0, **options):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False, **options)
    assert result.exit_code == status, result.output
    return result


def test_without_a_key_the_three_ways_on_are_named(scripted, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", scripted().url)
    output = lb("ask", "What is here?", status=2).stderr
    assert all(way in output for way in ("ANTHROPIC_API_KEY", "--local", "lb run"))


def test_ask_prints_the_answer_alone_on_standard_output(chosen):
    chosen(call("scan_dataset"), "{{r1.samples.ok}} samples\x1b[2J, and 33 more.", "Yes.", *[Failure(429)] * 3)
    result = lb("ask", "my study", "What is here?", "--save", "talk.md")
    assert result.stdout == "20 samples[2J, and 33 [unverified] more.\n"
    for text in (result.stderr, Path("talk.md").read_text().replace("\\", "")):
        assert "20: samples \u203a ok (scan_dataset of my study, turn 1)" in text
    assert "33 [unverified]" in Path("talk.md").read_text()
    assert json.loads(lb("ask", "-", "--json", input="Sure?").stdout)["answer"] == "Yes."
    assert "rate limit" in lb("ask", "Sure?", status=1).stderr
    assert "in quotes" in lb("ask", "what", "is", "here", status=2).stderr


def test_the_shell_survives_mistakes_and_asks_before_an_image_leaves(chosen):
    Image.new("RGB", (8, 8)).save("plot.png")
    model = chosen(Reply(stop_reason="refusal"), "Seen.", call("run_analysis"), "Planned.")
    lines = ["/help", "/nothing", "/add nowhere", "/add my study", "/plan", "/set max_tokens 0", "/set max-tokens=99"]
    lines += ["Hello", "/image plot.png", "Look", "n", "/image plot.png", "Look", "y", "/plan run it all"]
    lines += ["/skills load nothing", "/model nothing", "/save talk.html", "/sent", "/mcp", "/reset", "/quit", "Unread"]
    output = lb("chat", input="\n".join(lines)).output
    expected = [
        "/save FILE",
        "no command /nothing",
        "not a folder",
        "max_tokens must be 1 or more",
        "declined",
        "Nothing was sent",
    ]
    expected += ["Seen.", "has forbidden analyses", "no model profile", "Saved talk.html", "400 tokens in"]
    assert [text for text in expected if text not in output] == []
    assert [(one["max_tokens"], "iVBOR" in str(one)) for one in model.requests[:2]] == [(99, False), (99, True)]


def test_ctrl_c_stops_a_turn_and_the_shell_goes_on(chosen):
    chosen(Reply("Thinking it over\n", ending="hang"), "Still here.")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    heeding = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}  # a background job ignores it
    with subprocess.Popen([LB, "chat", "--timeout", "120"], text=True, **pipes, **heeding) as shell:
        print("Go", file=shell.stdin, flush=True)
        assert any("Thinking it over" in line for line in shell.stdout)
        shell.send_signal(signal.SIGINT)
        assert any("Stopped." in line for line in shell.stdout)
        assert "Still here." in shell.communicate("Go on\n")[0]
    assert shell.returncode == 0


@pytest.mark.parametrize("ending", ["md", "html", "pdf"])
def test_an_export_holds_everything_and_no_text_becomes_markup(tmp_path, ending):
    Image.new("RGB", (90, 60), "red").save(figure := tmp_path / "plot.png")
    artifact = Artifact(kind="figure", path=figure, title="Lengths", caption="By code <i>")
    result = ToolResult(text="Drew ``` <script>", artifacts=[artifact])
    use = ToolUse(id="1", name="draw", arguments={"code": "x = 1\nplot(x)"}, result=result)
    answer = (
        "**Größe** ≥ <script>a</script> ![x](http://127.0.0.1/x)\n\n| a | b |\n|-|-|\n| c | d |\n\n- item\n\n```\nopen"
    )
    turns = [
        Turn(question="<script> *S_01*", steps=[Step(tools=[use]), Step(text=answer)]),
        Turn(question="More", error=TurnError(kind="RateLimited", message="Busy now.")),
    ]
    path = export_turns(turns, tmp_path / "out" / f"talk.{ending}")
    if ending == "pdf":
        pages = list(pypdfium2.PdfDocument(path))
        text = "".join(page.get_textpage().get_text_bounded() for page in pages)
        assert sum(isinstance(one, pypdfium2.PdfImage) for page in pages for one in page.get_objects()) == 1
    else:
        text = MarkdownIt().render(path.read_text()) if ending == "md" else path.read_text()
        assert (text.count("<img"), "<script" in text, "<h2>Turn 2" in text) == (1, False, True)
    assert all(part in text for part in ("*S_01*", "plot(x)", "By code", "Größe", "≥", "item", "Busy now."))
