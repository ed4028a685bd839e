"""A person's name stays here however it is spelt, and whether or not a table holds it."""

import pytest
from cohorts import write_table_cohort

from lb_agent import Agent
from lb_agent.chat.privacy.gateway import Gateway
from lb_agent.chat.privacy.marks import HANDLE
from lb_assets.workspace.registry import find_dataset

# The name in the sheet, and ways to type a part of it.
SPELLINGS = {
    "Jürgen Müller": "Mueller|muller|MUELLER|juergen|müllers|Mu\u0308ller",
    "Uwe Schroeder": "Schröder|schroder",
    "Søren Ågård": "soeren|soren|aagaard|agard",
    "Anna Weiß-Okoro": "weiss|okoro",
    "Łukasz O'Brien": "lukasz|obrien|o\u2019brien|brien",
    "Đorđe Nguyễn": "djordje|nguyen",
}


def test_every_spelling_of_a_listed_name_is_hidden(tmp_path):
    folder = write_table_cohort(tmp_path / "study", patient_name=[*SPELLINGS, *["Ann Lindqvist"] * 14])
    for typed in "|".join(SPELLINGS.values()).split("|"):
        sent = Gateway([find_dataset(folder)]).text_out(f"what of {typed}, then")
        assert HANDLE.sub("X", sent) == "what of X, then", typed


@pytest.mark.parametrize(
    "marked",
    [
        "Is <Okoro> an outlier? What of <Smith>, <Li> and <McDonald>?",
        "<Lindqvist> relapsed in March. <Ngozi> <Okafor>'s sample came late, and <O'Brien> is fine.",
        "<Ivanova>'s level rose. Leave out <García>-<López> and van der <Berg>.",
        "Et pourquoi <Lefèvre> est-il exclu ?",
        "Ist die Probe von Frau <Yilmaz> ein Ausreißer?",
        "Stratify by stage. Recompute the Cox model, with Kaplan-Meier curves and Fisher's test. Thanks!",
        "Were Streck tubes used? Does Kras matter under Osimertinib, or in Cowden syndrome? What is TP53?",
        "Why is that? This is odd. Which is best? There is one. Who has it? How did it go? Something is off.",
    ],
)
def test_a_name_that_no_table_holds_is_hidden_and_a_term_is_not(marked):
    gateway, text = Gateway(), marked.replace("<", "").replace(">", "")
    sent = gateway.text_out(text, guess_names=True)
    assert HANDLE.sub(lambda handle: f"<{gateway.text_in(handle[0])}>", sent) == marked


def test_a_guessed_name_comes_back_and_stays_hidden_unless_that_is_switched_off(scripted):
    model = scripted("[text#h1] is not in the data.", "No.", "Yes.")
    agent = Agent(llm=model.profile())
    assert agent.go("Is Okoro an outlier?") == "Okoro is not in the data."
    agent.go("is okoro ill?")
    assert "okoro" not in model.sent.lower()
    Agent(llm=model.profile(), guess_names=False).go("Was it sent from Heidelberg?")
    assert "Heidelberg" in model.sent
