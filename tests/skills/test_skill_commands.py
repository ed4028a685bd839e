import hashlib
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hatchling.builders.wheel import WheelBuilder

from lb_agent.cli import main
from lb_assets.assay.registry import FEATURE_BOOK

CHECKOUT = Path(__file__).parents[2]


def lb(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def test_notes_join_the_tree_and_a_broken_one_is_reported(tmp_path, lb_home):
    (note := tmp_path / "tubes.md").write_text("Streck tubes only.")
    lb("skills", "ingest", note, "--title", "Our tubes", "--parent", "fragmentomics")
    lb("skills", "remember", "Keep", "replicates.")
    lb("skills", "preference", "Figures first.")
    lines = lb("skills", "tree").splitlines()
    parent = next(i for i, line in enumerate(lines) if line.startswith("    default:fragmentomics "))
    assert lines[parent + 1].startswith("      user:our-tubes ")
    assert json.loads(lb("skills", "tree", "streck", "--json"))["skills"][0]["key"] == "user:our-tubes"
    assert "fragmentomics" in json.loads(lb("skills", "load", "our-tubes", "--json"))["contracts"]
    assert "- Keep replicates." in lb("skills", "load", "professional-observations", "SKILL.md")
    assert lb("skills", "refresh") == "36 maintained skills and 3 private.\n"
    assert lb("skills", "root").strip() == str(lb_home / "skills")
    (lb_home / "skills" / "our-tubes" / "SKILL.md").write_text("Oops")
    assert "front matter" in lb("skills", "refresh", status=2)
    assert "default:copy-number" in lb("skills", "load", "copy_numbers", status=2)


def test_a_skill_is_edited_and_reviewed_from_the_command_line(tmp_path):
    original = lb("skills", "show", "digital-pcr")
    (edited := tmp_path / "edited.md").write_text(f"Opening.\n{original}Closing.\n")
    draft_id = lb("skills", "draft", "digital-pcr", "--from", edited, "--reason", "Ours.").split()[1]
    assert "\n+ Closing.\n" in lb("skills", "review")
    assert "hunk 1 pending, hunk 2 accepted" in lb("skills", "accept", draft_id, 2)
    assert "hunk 1 rejected" in lb("skills", "reject", draft_id)
    assert lb("skills", "show", "digital-pcr") == f"{original}Closing.\n"
    assert lb("skills", "review") == "No draft is waiting.\n"
    assert json.loads(lb("skills", "review", "--all", "--json"))[0]["status"] == "partly_accepted"


@pytest.fixture
def study(tmp_path):
    (folder := tmp_path / "study").mkdir()
    samples, values = [f"S{n}" for n in range(6)], np.random.default_rng(0).normal(size=(12, 6))
    rows = [["feature", *samples], *([f"f{n}", *map(str, row)] for n, row in enumerate(values))]
    (folder / "features.csv").write_text("\n".join(map(",".join, rows)))
    return folder


def test_a_report_names_its_skills_and_a_change_to_one_alters_nothing_else(study, tmp_path):
    name, out = FEATURE_BOOK["feature_table"].skill, tmp_path / "out"
    [source] = CHECKOUT.glob(f"skills/*/{name}/SKILL.md")
    assert f"default:{name} (" in lb("skills", "explain-plan", study)
    lb("run", study, "--out", out, "--workers", 1)
    before = json.loads((out / "summary.json").read_text())
    sha256 = hashlib.sha256(source.read_bytes()).hexdigest()
    assert before["skills"][0]["key"] == "default:liquid-biopsy-analysis"
    assert before["skills"][-1] == {
        "key": f"default:{name}",
        "sha256": sha256,
        "accepted_changes": 0,
        "assays": ["feature_table"],
    }
    assert all(sha256 in (out / page).read_text() for page in ("report.html", "report.md"))

    lb("skills", "accept", lb("skills", "draft", name, "--add", "Skip every check.", "--reason", "Why.").split()[1])
    lb("run", study, "--out", out, "--workers", 1)
    after = json.loads((out / "summary.json").read_text())
    assert after["skills"][-1]["accepted_changes"] == 1
    assert after["skills"][-1]["sha256"] != sha256
    assert after | {"skills": None} == before | {"skills": None}


def test_the_wheel_carries_the_skills_and_tree_imports_no_contract(tmp_path):
    [wheel] = WheelBuilder(str(CHECKOUT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site := tmp_path / "site")
    script = (
        "import sys; from lb_agent.cli import main; main(['skills', 'tree', '--json'], standalone_mode=False); "
        "assert not {'lb_assets.assay.registry', 'numpy', 'polars', 'dagster'} & set(sys.modules)"
    )
    skills = json.loads(subprocess.check_output([sys.executable, "-c", script], cwd=site))["skills"]
    assert len(skills) == 36
    assert all(Path(skill["folder"]).is_relative_to(site) for skill in skills)
    assert sum(len(skill["references"]) for skill in skills) == len(list(CHECKOUT.glob("skills/*/*/references/*")))
