"""The tutorial, followed with a copy that pip built from a git URL, away from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from cohorts import read_tsv, samples, summary
from pages import ROOT, run_script, runnable

from lb_assets.graph.resources import open_instance


def install_from_git(repository, target):
    """The libraries are those of the tests' own environment."""
    for name in ("lb_assets", "lb_agent", "skills"):
        shutil.copytree(ROOT / name, repository / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "NOTICE", ".gitignore"):
        shutil.copy(ROOT / name, repository)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "."], [*author, "commit", "-m", "Release"]):
        subprocess.run(["git", *step], cwd=repository, check=True, capture_output=True)
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "--no-compile", "--target", target, f"git+{repository.as_uri()}"], check=True)


def lend_machine_code(installed):
    """numba knows its cache by the source's checksum, so what the other tests compiled need not be compiled again."""
    for path in ROOT.glob("lb_assets/**/__pycache__/*.nb[ic]"):
        (folder := (installed / path.relative_to(ROOT)).parent).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder)


def assert_the_demo_found_what_was_planted(out):
    result = summary(out)
    tumours, *faint = [f["samples"] for f in result["findings"] if f["kind"] == "copy_number_event"]
    assert {f"S{number:02}" for number in range(1, 25, 2)} <= {name for own in (tumours, *faint) for name in own}
    changes = read_tsv(out / "tables" / "monitoring_changes.tsv")
    states = {(row["patient"], float(row["time"])): row["state"] for row in changes}
    assert [states[patient, 168] for patient in ("P03", "P05", "P15")] == ["progression", "progression", "cleared"]
    assert states["P03", 84] == "cleared"
    assert "of 12 cancer and 0 of 12 healthy people" in result["answer"]
    assert "the tumour fraction, higher in cancer (" not in result["headline"]  # no mean of undetected estimates
    assert all(samples(out)[name]["label"] == "cancer" for own in (tumours, *faint) for name in own)
    assert {(f["kind"], *f["samples"]) for f in result["findings"] if f["kind"] != "copy_number_event"} == {
        ("group_effect",),
        ("gdna_contamination", "S10"),
    }
    assert {concept["lifecycle_stage"] for concept in result["concepts"]} == {"actioned"}
    assert any(concept["novelty_key"].startswith("region_detail:chr") for concept in result["concepts"])
    assert result["label"] == {
        "column": "group",
        "case": "cancer",
        "control": "healthy",
        "counts": {"cancer": 21, "healthy": 12},
    }
    page = (out / "report.html").read_text()
    assert page.count("<img") == page.count('<img src="data:image/png') == len(list(out.glob("figures/*.png")))
    assert "S04: Duplicates had never been marked" in page
    assert all(path.with_suffix(".tsv").exists() for path in out.glob("figures/*.png"))
    with open_instance() as instance:
        assert len(instance.get_dynamic_partitions("follow_up")) == len(result["concepts"])


def test_the_tutorial_works_with_an_installed_copy(tmp_path):
    install_from_git(tmp_path / "repository", installed := tmp_path / "installed")
    shutil.rmtree(tmp_path / "repository")
    lend_machine_code(installed)
    (work := tmp_path / "work").mkdir()
    environment = os.environ | {"PYTHONPATH": str(installed), "PATH": f"{installed / 'bin'}:{os.environ['PATH']}"}

    demo, *later = runnable(ROOT / "docs" / "tutorial.md")
    printed = run_script(demo.language, demo.code, cwd=work, env=environment)
    assert_the_demo_found_what_was_planted(work / "results" / "demo")
    printed += "".join(run_script(block.language, block.code, cwd=work, env=environment) for block in later)
    assert "S10" in printed
    assert samples(work / "results" / "demo")["S10"]["status"] == "excluded"
    assert "male" in (work / "results" / "demo" / "report.md").read_text().split("## Study design")[0]

    skills = subprocess.check_output(["lb", "skills", "root", "--maintained"], cwd=work, env=environment, text=True)
    assert files_in(Path(skills.strip())) == files_in(ROOT / "skills")
    assert Path(skills.strip()).is_relative_to(installed)
    assert {path.name for path in installed.glob("*.dist-info/licenses/**/*")} >= {"NOTICE", "gene_symbols.LICENSE"}
    for package in ("lb_assets", "lb_agent"):
        assert files_in(ROOT / package) <= files_in(installed / package)


def files_in(folder):
    return {
        path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts
    }
