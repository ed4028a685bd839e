"""The manual agrees with the code, and with itself."""

import re
import runpy
import shlex

import click
import pytest
from pages import PAGES, ROOT, blocks, name_of

from lb_agent.cli import main
from lb_assets.assay.registry import FOLLOW_UPS, list_feature_specs

GENERATOR = runpy.run_path(str(ROOT / "docs" / "generate.py"))
each_page = pytest.mark.parametrize("page", PAGES, ids=name_of)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def parse(words):
    """As `lb` would, without looking at the files."""
    command = main
    while isinstance(command, click.Group) and words and not words[0].startswith("-"):
        command, words = command.commands[words[0]], words[1:]
    command.make_parser(click.Context(command)).parse_args(words)


@each_page
def test_generated_parts_are_current(page):
    assert page.read_text() == GENERATOR["generated"](page), "Run make docs."


@each_page
def test_links_lead_somewhere(page):
    assert [(to, at) for to, at in links(page) if not to.exists() or (at and at not in anchors(to))] == []


def test_every_page_can_be_reached():
    indexes = (ROOT / "README.md", ROOT / "docs/reference/assays/README.md")
    assert set(PAGES[1:]) <= {target for index in indexes for target, _ in links(index)}


def test_every_assay_and_follow_up_is_described():
    for spec in list_feature_specs():
        assert f"contracts.md#{spec.name})" in GENERATOR["assay_page"](spec).read_text()
    autopilot = (ROOT / "docs/reference/autopilot.md").read_text()
    assert [kind for kind in FOLLOW_UPS if not re.search(rf"^\| [^|]*`{kind}`", autopilot, re.M)] == []


@each_page
def test_examples_that_cannot_run_here_still_parse(page):
    for block in blocks(page):
        commands = re.findall(r"^lb (.+)", block.code, re.M)
        assert block.language == "sh" or not commands, "A command must be in an sh block."
        for command in commands:
            parse(shlex.split(command, comments=True))
        if block.language == "python":
            compile(block.code, name_of(page), "exec")


def test_an_invented_option_does_not_parse():
    with pytest.raises(click.NoSuchOption):
        parse(["skills", "tree", "--colour"])
