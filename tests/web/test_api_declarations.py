"""An unknown table is declared from outside its folder, and refusals are worded for people."""

import pytest
from click.testing import CliRunner
from cohorts import write_table_cohort, write_unknown_table
from running_ui import ask, new_session

from lb_agent.cli import main
from lb_assets.options import option_text


def test_a_guess_is_accepted_and_the_folder_stays_as_it_is(client, tmp_path):
    session = new_session(client, folder := write_unknown_table(tmp_path / "study"))
    assert ask(client, "GET", f"{session}/scan")["blockers"]
    (unknown,) = ask(client, "GET", f"{session}/declarations")["unknown"]
    head = ask(client, "GET", f"{session}/scan/head", file=unknown["file"])
    assert [",".join(row) for row in (head["columns"], *head["rows"])] == (folder / "lab.csv").read_text().split()[:6]

    wrong = client.post(f"{session}/declarations", json={"table": unknown["guess"] | {"key": "Vial"}})
    assert wrong.status_code == 400 and "'Vial'" in wrong.text
    assert ask(client, "GET", f"{session}/declarations")["accepted"] == []

    for _ in range(2):  # the second takes the place of the first
        scan = ask(client, "POST", f"{session}/declarations", {"table": unknown["guess"]})
    assert (scan["blockers"], scan["samples"], scan["design"]["case"]) == ([], {"ok": 12}, ["cancer"])
    assert ask(client, "GET", f"{session}/declarations") == {"unknown": [], "accepted": scan["options"]["declare"]}
    assert [path.name for path in folder.iterdir()] == ["lab.csv"]

    flag = option_text(scan["options"]["declare"])
    printed = CliRunner().invoke(main, ["scan", str(folder), "--declare", flag, "--toml"])
    (folder / "lb.toml").write_text(printed.stdout)
    assert "declare" not in printed.stdout
    assert ask(client, "PATCH", f"{session}/sources/study", {"options": {"declare": None}})["samples"] == {"ok": 12}


@pytest.mark.parametrize("name", ["../other/lab.csv", "{root}/other/lab.csv", "../*/*.csv", "/*"])
def test_a_declaration_reaches_no_file_outside_the_folder(client, tmp_path, name):
    session, name = new_session(client, write_table_cohort(tmp_path / "study")), name.format(root=tmp_path)
    write_unknown_table(tmp_path / "other")
    refused = client.post(f"{session}/declarations", json={"table": {"file": name, "samples_in": "rows"}})
    assert refused.status_code == 400 and "file of the folder" in refused.text
    assert client.get(f"{session}/scan/head", params={"file": name}).status_code == 404


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"budget": "many"}, "--budget must be a whole number."),
        ({"min_mapq": 300}, "--min-mapq must be 255 or less."),
        ({"prevalence": 5}, "--prevalence must be under 1."),
        ({"limits": "all"}, "--limits must be 'piles' or 'marked'."),
        ({"declare": "a.csv"}, '--declare: write each table as {file = "values.csv", samples_in = "rows"}.'),
        ("budget", "The field options must be names with their values."),
    ],
)
def test_a_refused_value_is_explained_in_plain_words(client, tmp_path, options, said):
    session = new_session(client, write_unknown_table(tmp_path / "study"))
    assert client.patch(f"{session}/sources/study", json={"options": options}).json() == {"detail": said}
