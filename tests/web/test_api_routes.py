import io
import zipfile

import polars as pl
import pytest
from cohorts import read_tsv, samples, summary, write_table_cohort
from running_ui import ask, new_session
from scripted_model import ScriptedModel, call

from lb_agent import run_autopilot, scan_project_profile
from lb_agent.web.backend.tables import TableQuery, page_of, read_table
from lb_assets.formats.tables.table import write_tsv
from lb_assets.workspace.registry import registered_ids

pytestmark = pytest.mark.xdist_group("analysed")
MARKUP = "<script>x</script>"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_message_about_a_broken_folder_leaves_without_its_names_or_not_at_all(client, tmp_path):
    session = new_session(client, folder := write_table_cohort(tmp_path / "study"))
    (folder / "samples.csv").write_text('sample_id,group,patient_name\nZQ-4471,"cancer,Ngozi Okoro\n')
    message = {"text": "Is ZQ-4471 from Okoro?", "model": "remote"}
    with ScriptedModel(call("scan_dataset"), "Perhaps.") as model:
        ask(client, "POST", "/api/llm/config", {"name": "remote", "model": "m", "url": model.url, "use": False})
        assert "Perhaps" in client.post(f"{session}/message", json=message).text
        (folder / "key.xlsx").write_bytes(b"\xd0\xcf\x11\xe0 encrypted")
        assert "Nothing is sent" in client.post(f"{session}/message", json=message).text
    assert len(model.requests) == 2 and "ZQ-4471" not in model.sent and "Okoro" not in model.sent


def test_a_folder_is_found_scanned_and_relabelled_before_anything_runs(client, tmp_path):
    folder = write_table_cohort(tmp_path / "my study", arm=["a"] * 8 + ["b"] * 12)
    before = contents(tmp_path)
    assert ask(client, "GET", "/api/folders")["folders"] == ["my study"]
    assert ask(client, "GET", "/api/folders", path=str(folder))["files"] == ["proteins.tsv", "samples.csv"]
    session = new_session(client, folder)
    scan = ask(client, "POST", f"{session}/scan")
    assert (scan["design"]["label"], scan["design"]["case"], scan["samples"]) == ("group", ["cancer"], {"ok": 20})
    assert (scan["columns"]["arm"], scan["results"]) == ({"a": 8, "b": 12}, "not_run")
    assert [task["key"] for task in scan["plan"]["tasks"]] == ["analyse"]

    def change(**options):
        return ask(client, "PATCH", f"{session}/sources/{scan['source']}", {"options": options})

    assert change(label="arm", case=["b"])["design"]["control"] == ["a"]
    assert ask(client, "GET", f"{session}/sample", sample_id="P00")["measures"] == []
    page = ask(client, "GET", f"{session}/scan/samples", sort="label", descending=True, limit=1)
    assert (page["rows"][0][:2], page["total"]) == (["P08", "b"], 20)
    assert "nonsense" in change(label="nonsense")["blockers"][0]
    assert client.post(f"{session}/autopilot").status_code == 400
    assert change(label=None)["design"]["label"] == "group"
    assert client.post(f"{session}/tasks/nonsense/run").status_code == 404
    assert client.post(f"{session}/follow-ups", json={"kind": "sample_influence", "samples": ["Q"]}).status_code == 400
    (folder / "late.bam").touch()
    assert sum(ask(client, "POST", f"{session}/scan")["files"].values()) == 3
    (folder / "late.bam").unlink()
    assert ask(client, "DELETE", f"{session}/sources/my study") == []
    assert (contents(tmp_path), registered_ids()) == (before, [])


def test_tables_sort_as_numbers_keep_ids_and_put_missing_last(tmp_path):
    rows = {"sample_id": ["007", "010", "9", "08"], "value": [10.0, None, -2.5, 9.0], "note": ["-x", "A.b", None, "ab"]}
    write_tsv(tmp_path / "t.tsv", pl.DataFrame(rows))

    def page(**query):
        return page_of(read_table(tmp_path / "t.tsv"), TableQuery(**query))

    assert [column.numeric for column in page().columns] == [False, True, False]
    assert [row[0] for row in page(sort="value").rows] == ["9", "08", "007", "010"]
    assert page(sort="value", descending=True, offset=2).rows == [["9", "-2.5", None], ["010", None, "A.b"]]
    assert (page(search="a.").total, page(sample="007").rows) == (1, [["007", "10.0", "-x"]])
    assert page(column_offset=1, limit=1).rows == [["007", "-x"]]


def test_results_are_those_of_the_result_folder(client, analysed, tmp_path):
    out, results = tmp_path / "out", ask(client, "GET", f"{analysed}/results")
    assert results["summary"] == summary(out)
    assert {figure["picture"] for figure in results["figures"]} == {f"figures/{p.name}" for p in out.glob("*/*.png")}

    (panel,) = ask(client, "GET", f"{analysed}/projections")
    drawn = [(row["sample_id"], float(row["x"])) for row in read_tsv(out / "figures/projections.tsv")]
    assert list(zip(panel["sample_id"], panel["x"], strict=True)) == drawn

    page = ask(client, "GET", f"{analysed}/table", path="tables/group_contrast.tsv", sort="p", limit=10)
    column = [column["name"] for column in page["columns"]].index("feature_id")
    assert {row[column] for row in page["rows"]} == {f"f{number}" for number in range(10)}
    for name in (file["path"] for file in results["files"] if file["is_table"]):
        assert ask(client, "GET", f"{analysed}/table", path=name, search="0")["columns"]

    for name in ("003", MARKUP):
        sample = ask(client, "GET", f"{analysed}/sample", sample_id=name)
        assert (sample["label"], sample["cells"]["site"]) == (samples(out)[name]["label"], "north")
    assert client.get(f"{analysed}/sample", params={"sample_id": "3"}).status_code == 404

    agenda = [(one["novelty_key"], one["result"]["verdict"]) for one in ask(client, "GET", f"{analysed}/agenda")]
    assert agenda == [(one["novelty_key"], one["verdict"]) for one in summary(out)["concepts"]] != []

    worded = [one["verdict_text"] for one in ask(client, "GET", f"{analysed}/agenda")]
    assert all(text in (out / "report.html").read_text() for text in worded)

    with zipfile.ZipFile(io.BytesIO(client.get(f"{analysed}/results/archive").content)) as packed:
        assert packed.read(f"{results['source']}/samples.tsv") == (out / "samples.tsv").read_bytes()
        assert not [name for name in packed.namelist() if ".work" in name]

    scan = ask(client, "PATCH", f"{analysed}/sources/study", {"options": {"label": "site", "case": "north"}})
    assert scan["results"] == "out_of_date"


def test_results_are_stale_once_a_setting_or_a_file_has_changed(client, analysed, analysed_once):
    def reason(**options):
        ask(client, "PATCH", f"{analysed}/sources/study", {"options": options})
        return ask(client, "GET", f"{analysed}/results/staleness")["reason"]

    assert "out of date" in reason(label="site")
    assert reason(label=None) is None
    (late := analysed_once / "study/late.csv").touch()
    try:
        assert "out of date" in reason()
    finally:
        late.unlink()


def test_only_results_are_served_and_none_can_run_a_script(client, analysed, analysed_once, tmp_path):
    out = tmp_path / "out"
    (tmp_path / "secret.txt").write_text("secret")
    (out / "mine.txt").write_text("secret")
    (out / "assistant/ledger/link.json").symlink_to(tmp_path / "secret.txt")
    outside = ["../secret.txt", f"{out}/../secret.txt", str(analysed_once / "study/samples.csv"), "x" * 300]
    for path in [*outside, "mine.txt", ".work/dataset.json", "assistant/ledger/link.json", "tables", "a\0"]:
        for route in ("artifact", "file", "table"):
            assert client.get(f"{analysed}/{route}", params={"path": path}).status_code in (400, 403, 404), path
    with zipfile.ZipFile(io.BytesIO(client.get(f"{analysed}/results/archive").content)) as packed:
        assert b"secret" not in map(packed.read, packed.namelist())

    report = client.get(f"{analysed}/artifact", params={"path": "report.html"})
    assert report.headers["content-type"].startswith("text/html")
    assert MARKUP not in report.text
    for name in ("report.html", "a.svg", "a.js"):
        path = client.post(f"{analysed}/uploads", files={"file": (name, MARKUP)}).json()["path"]
        shown = client.get(f"{analysed}/artifact", params={"path": path})
        assert shown.headers["content-type"] == "application/octet-stream"
        assert shown.headers["content-disposition"].startswith("attachment")
        assert client.get(f"{new_session(client)}/file", params={"path": path}).status_code == 403
    for response in (report, shown):
        policy = response.headers["content-security-policy"]
        assert policy.startswith("sandbox") and "allow-scripts" not in policy and "allow-same-origin" not in policy
        assert response.headers["x-content-type-options"] == "nosniff"

    assert ask(client, "DELETE", f"{analysed}/results")["summary"] is None
    assert [path.name for path in contents(out) if ".work" not in path.parts] == ["mine.txt"]
    assert (tmp_path / "secret.txt").exists()


def test_a_patients_page_is_shown_like_the_report_and_other_html_beside_it_is_not(client, tmp_path):
    folder, out = write_table_cohort(tmp_path / "study", people=4, patient=[MARKUP, *"BCD"]), tmp_path / "out"
    run_autopilot(folder, out=out)
    session = new_session(client, folder, out=str(out))
    first = ask(client, "GET", f"{session}/results")["patients"][0]
    shown = client.get(f"{session}/artifact", params={"path": first["page"]})
    assert first["patient"] == MARKUP and MARKUP not in shown.text
    assert shown.headers["content-type"].startswith("text/html")
    assert shown.headers["content-security-policy"].startswith("sandbox")
    (out / "patients/mine.html").write_text(MARKUP)
    assert client.get(f"{session}/artifact", params={"path": "patients/mine.html"}).status_code == 404


def test_a_result_folder_behind_a_link_is_served(client, analysed_once, tmp_path):
    (tmp_path / "results").mkdir()
    session = new_session(client, analysed_once / "study")
    (tmp_path / "results" / ask(client, "GET", f"{session}/sources")[0]["id"]).symlink_to(analysed_once / "out")
    assert client.get(f"{session}/artifact?path=report.html").headers["content-type"].startswith("text/html")


def test_trash_and_purge_delete_no_input_not_even_an_uploaded_sheet(client, tmp_path):
    folder = write_table_cohort(tmp_path / "study")
    session = new_session(client, folder)
    thread, sheet = session.rpartition("/")[2], (folder / "samples.csv").read_bytes()
    used, spare = (client.post(f"{session}/uploads", files={"file": ("s.csv", sheet)}).json()["path"] for _ in "12")
    scan_project_profile(folder, out=tmp_path / "out", sheet=used)
    before = contents(tmp_path)
    assert client.delete(f"/api/conversations/{thread}/purge").status_code == 404
    assert [one["title"] for one in ask(client, "POST", "/api/conversations/trash", {"thread_ids": [thread]})] == [
        "study"
    ]
    assert (ask(client, "GET", "/api/conversations"), client.get(session).status_code) == ([], 404)
    assert ask(client, "POST", f"/api/conversations/{thread}/restore")["sources"][0]["name"] == "study"
    ask(client, "POST", "/api/conversations/trash", {"thread_ids": [thread]})
    assert ask(client, "DELETE", f"/api/conversations/{thread}/purge")["kept"] == [used]
    assert not ask(client, "POST", "/api/conversations/status", {"thread_ids": [thread]})[0]["exists"]
    assert (contents(tmp_path), (tmp_path / used).read_bytes(), (tmp_path / spare).exists()) == (before, sheet, False)


def test_a_hunk_counts_only_once_it_is_accepted(client):
    key = "default:cohort-design"
    assert not any(skill["pending_changes"] for skill in ask(client, "GET", "/api/skills")["skills"])
    old = ask(client, "GET", f"/api/skills/{key}/load")["instructions"]
    draft = ask(client, "POST", "/api/skills/drafts", {"key": key, "reason": "r", "text": f"FIRST\n{old}\nLAST"})
    assert [skill["key"] for skill in ask(client, "GET", "/api/skills")["skills"] if skill["pending_changes"]] == [key]
    decided = ask(client, "POST", f"/api/skills/drafts/{draft['id']}", {"decision": "accept", "hunks": [2]})
    assert [hunk["status"] for hunk in decided["hunks"]] == ["pending", "accepted"]
    new = ask(client, "GET", f"/api/skills/{key}/load")["instructions"]
    assert ("FIRST" in new, "LAST" in new) == (False, True)
    assert client.get(f"/api/skills/{key}/load", params={"reference": "../data-intake/SKILL.md"}).status_code == 404


def test_profiles_never_show_a_key_and_chat_says_what_it_lacks(client, monkeypatch):
    assert not ask(client, "GET", "/api/llm/config")["ready"]
    refused = client.post(f"{new_session(client)}/message", json={"text": "Hello"})
    assert (refused.status_code, "no key" in refused.json()["detail"]) == (400, True)
    monkeypatch.setenv("MY_KEY", "very-private")
    profile = {"name": "a/b", "model": "m", "url": "http://127.0.0.1:1", "key_variable": "MY_KEY"}
    added = client.post("/api/llm/config", json=profile)
    assert added.json()["ready"] and "very-private" not in added.text
    assert "very-private" not in client.post("/api/llm/config", json=profile | {"local": "very-private"}).text
    assert not ask(client, "DELETE", "/api/llm/config/a/b")["ready"]
