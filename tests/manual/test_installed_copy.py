"""The tutorial, followed with a copy that pip built from a git URL, away from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from cohorts import samples
from pages import ROOT, run_page


def install_from_git(repository, target):
    """The libraries are those of the tests' own environment."""
    for name in ("lb_assets", "lb_agent", "skills"):
        shutil.copytree(ROOT / name, repository / name)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, repository)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "."], [*author, "commit", "-m", "Release"]):
        subprocess.run(["git", *step], cwd=repository, check=True, capture_output=True)
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "--target", target, f"git+{repository.as_uri()}"], check=True)


def test_the_tutorial_works_with_an_installed_copy(tmp_path):
    install_from_git(tmp_path / "repository", installed := tmp_path / "installed")
    shutil.rmtree(tmp_path / "repository")
    (work := tmp_path / "work").mkdir()
    environment = os.environ | {"PYTHONPATH": str(installed), "PATH": f"{installed / 'bin'}:{os.environ['PATH']}"}

    printed = run_page(ROOT / "docs" / "tutorial.md", work, environment)
    assert "tumour DNA in 12 of 12 cancer and 0 of 12 healthy" in printed
    assert "second look at sample S10" in printed
    assert samples(work / "results" / "demo")["S10"]["status"] == "excluded"
    assert "male" in (work / "results" / "demo" / "report.md").read_text().split("## Study design")[0]

    skills = subprocess.check_output(["lb", "skills", "root", "--maintained"], cwd=work, env=environment, text=True)
    assert files_in(Path(skills.strip())) == files_in(ROOT / "skills")
    assert Path(skills.strip()).is_relative_to(installed)
    for package in ("lb_assets", "lb_agent"):
        assert files_in(ROOT / package) <= files_in(installed / package)


def files_in(folder):
    return {
        path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts
    }
