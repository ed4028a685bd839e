"""A value is shown as checked only if the program printed it from a result that the model was sent."""

import html
import json
import random
import re

import pytest
from cohorts import read_tsv, summary, write_table_cohort
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from scripted_model import Reply, call, last_result

from lb_agent import Agent
from lb_agent.chat.citations import NO_VALUE, OUTDATED, AnswerWriter, citable_values, with_references
from lb_agent.chat.events import Citation, Step, ToolResult, ToolUse, Turn
from lb_agent.chat.export import export_turns
from lb_agent.chat.numbers import MARK
from lb_agent.web.routes.chat import _rendered

RESULT = {
    "samples": 24,
    "auc": 0.9312,
    "auc_ci": [0.812, 0.987],
    "median": None,
    "features": [{"feature": "TP53", "test": {"padj": 3.21e-7}, "reads": 3635414.7}, {"level": "0.120449"}],
    "prevalence": 0.017,
    "note": "The mode is 167 bp.",
    "goal": "find 7 outliers",
}


def values_of(result):
    use = ToolUse(id="1", name="read", arguments={}, result=ToolResult(text="", source="read"))
    turns = [Turn(question="", steps=[Step(tools=[use])])]
    use.sent_arguments = {"prevalence": 0.017, "goal": "find 7 outliers", "limit": 24}
    use.sent_result = with_references(json.dumps(result), turns)
    return citable_values(turns)


def written(text, size=None):
    """With each cited value in angle brackets."""
    writer, size = AnswerWriter(values_of(RESULT), str, set), size or len(text) or 1
    pieces = [piece for start in range(0, len(text), size) for piece in writer.feed(text[start : start + size])]
    return "".join(f"<{one.text}>" if isinstance(one, Citation) else one for one in pieces + writer.finish())


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("{{r1.samples}} give {{ r1.auc }} ({r1.auc_ci.0}-{{r1.auc_ci[1]}}).", "<24> give <0.9312> (<0.812>-<0.987>)."),
        ("{{r1_1.test.padj}} or {{r1.features.0.test.padj}}", "<3.21e-07> or <3.21e-07>"),
        ("{{r1_1.reads}}, {{r1_2.level}}, {{r1_2.level%}}, {{r1.auc %}}", "<3635415>, <0.1204>, <12.04%>, <93.12%>"),
        ("{{r1.median}}. {{r1.note}}", "<not assessed>. <The mode is 167 bp.>"),
        ("{{r1.hazard}} {{r2.auc}} {{r1.samples%}} {{r1.features}}", " ".join([NO_VALUE] * 4)),
        ("{{r1.prevalence}} and {{r1.goal}}", f"0.017{MARK} and find 7 outliers{MARK}"),
        ("1{{r1.samples}}0", f"1{MARK}<24>0{MARK}"),
    ],
)
def test_a_reference_is_printed_from_the_result(text, shown):
    assert written(text) == written(text, size=3) == shown


@pytest.mark.parametrize(
    "marked",
    [
        "AUC 0.9312! of 24! samples",
        "AUC=0.9313!, **0.95!**, _0.96!_, |0.97!|, (95% CI 0.81!-0.98!), 0,93! or .93!",
        "padj 3.2e-6!, 3.2 \u00d7 10\u207b\u2077!, 10^-9!, and p < 0.001!",
        "3,600,000! fragments of 170bp!, 4.1 million!, a 9!-fold rise in 13%!",
        "```\nAUC 0.99! and 0.55!\n```",
        "\u7ed3\u679c\u662f0.55!\u3002",
        "TP53, miR-21, 5hmC, 8q24.21, hg38, chromosome 8, S_07 and [sample#h33] are names.",
        "1. First\n7) Next\n### 9. Last",
        "```python\nplot(width=7.5)\n```\nSee https://example.org/10.1234/77",
    ],
)
def test_every_typed_figure_is_marked_and_no_name(marked):
    text = marked.replace("!", "")
    assert written(text) == written(text, size=2) == marked.replace("!", MARK)


@pytest.mark.parametrize("feature", ["TP53", "7157", "HALLMARK_EPITHELIAL_MESENCHYMAL_TRANSITION"])
def test_a_value_is_named_by_its_row(feature):
    values = values_of({"rows": [{"feature": "KRAS", "padj": 0.5}, {"feature": feature, "padj": 0.01}]})
    assert values["r1_2.padj"].name == f"rows \u203a {feature} \u203a padj"


@given(
    st.lists(st.sampled_from([*"019 .,-%e\n{}", "x 10^", " million", "AUC ", "{{r1.auc}}", "{{ r1.auc_ci.0 }}"])),
    st.integers(1, 9),
)
def test_streaming_changes_nothing(parts, size):
    assert written("".join(parts), size=size) == written("".join(parts))


def test_none_of_a_thousand_invented_values_is_shown_as_checked(scripted, analysed):
    chance = random.Random(0)
    forms = [
        lambda: f"an AUC of {chance.uniform(0.5, 1):.2f}",
        lambda: f"hazard ratio {chance.uniform(0.2, 9):.1f}",
        lambda: f"{chance.randrange(40)} outliers",
        lambda: f"a sensitivity of **{chance.randrange(101)}%**",
        lambda: f"p = {10 ** -chance.uniform(1, 9):.1e}",
        lambda: f'an effect of <data value="x">{chance.uniform(-4, 4):.3f}</data>',
    ]
    claims = [chance.choice(forms)() for _ in range(1000)]

    def answer(request):
        key = json.loads(last_result(request))["classifiers"][0]["cite"]
        return "\n".join([*(f"I found {claim}." for claim in claims), "The AUC is **{{" + key + ".auc}}**."])

    model = scripted(call("read_results"), answer)
    turn = Agent(analysed, llm=model.profile()).ask("What did you find?")
    auc = f"{summary(analysed.out)['models'][0]['auc']:.4g}"
    assert [line.count(MARK) for line in turn.answer.splitlines()] == [1] * 1000 + [0]
    assert re.findall(r"<data[^>]*>(.*?)</data>", _rendered(turn.steps[-1])) == [auc]
    (citation,) = turn.citations
    assert re.fullmatch("classifiers \u203a .+ \u203a auc", citation.name)
    assert citation.source == "read_results of zqxone, turn 1"


def test_a_value_from_before_a_change_is_shown_as_outdated(scripted, tmp_path):
    folder = write_table_cohort(tmp_path / "study", age=list(range(40, 60)))
    old, scan = "{{r1.samples.ok}}", call("scan_dataset")
    model = scripted(scan, old, old, old, scan, old + " and {{r2.samples.ok}}")
    agent = Agent(folder, llm=model.profile())
    assert [agent.go("How many?"), agent.go("Again?")] == ["20", "20"]
    (folder / "lb.toml").write_text('covariates = ["age"]')
    assert [agent.go("And now?"), agent.go("Look")] == [f"20{OUTDATED}", f"20{OUTDATED} and 20"]


@pytest.mark.parametrize("ending", ["md", "html"])
def test_entities_spell_no_figure(tmp_path, ending):
    step = Step(text=written("AUC &#48;&#46;&#x38;&#56;"))
    text = export_turns([Turn(question="", steps=[step])], tmp_path / f"talk.{ending}").read_text()
    assert "0.88" not in html.unescape(_rendered(step) + (MarkdownIt().render(text) if ending == "md" else text))


def test_a_reference_reaches_nothing_that_was_withheld_and_no_value_goes_back(scripted, analysed):
    score = next(row["score"] for row in read_tsv(analysed.out / "tables" / "model_scores.tsv"))
    rows = call("read_results", part="tables", table="model_scores")
    local = scripted(rows, "{{l1_1.score}}")
    remote = scripted(rows, "{{l1_1.score}} {{r1_1.score}} {{r1.rows.0.score}}", call("read_results"), "{{r2.dataset}}")
    agent = Agent(analysed, llm=local.profile(local=True))
    assert float(agent.go("The first score?")) == pytest.approx(float(score), rel=1e-3)
    agent.settings.model = remote.profile()
    assert agent.go("And you?") == " ".join([NO_VALUE] * 3)
    assert agent.go("Which dataset?") == analysed.id
    remote.steps.append("Yes.")
    agent.go("Sure?")
    assert not re.search(f"{re.escape(score[:6])}|zqxone", remote.sent)


def test_what_a_model_has_code_print_or_keeps_in_a_note_cannot_be_cited(scripted, analysed, bubblewrap):
    calls = [("run_python", {"code": "print(0.44 * 2)"}), ("take_note", {"key": "AUC", "text": "0.88"})]
    model = scripted(Reply(calls=calls), "{{l1.printed}} {{l2.status}}")
    assert Agent(analysed, llm=model.profile(local=True)).go("Go", run=True) == f"{NO_VALUE} {NO_VALUE}"
    assert "0.88" in model.requests[1]["messages"][2]["content"][0]["content"]
