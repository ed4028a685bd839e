"""The maintained skills are valid Agent Skills, and whatever they name in code exists."""

import ast
import inspect
import re
import shlex
from functools import cache, reduce
from pathlib import Path

import click
import pytest
import skills_ref

import lb_agent
from lb_agent.cli import main
from lb_agent.skills.loader import load_skill, load_skill_reference
from lb_assets.assay.registry import list_feature_specs

ROOT = Path(__file__).parents[2]
SKILLS = {path.parent.name: path.parent for path in sorted(ROOT.glob("skills/*/*/SKILL.md"))}
TOP, ROUTER = "liquid-biopsy-analysis", "assay-routing"
TIERS = {
    "orchestration": f"{TOP} {ROUTER} reflective-learning memory-curation",
    "shared": """local-model-setup task-memory task-handoff linked-task-synthesis data-intake local-data-privacy
        cohort-design feature-encoding result-region-followup scientific-visualization scientific-reporting
        literature-review genetics-dna-analysis genomics-epigenomics cancer-research
        monitoring-and-outcomes signatures-and-classes""",
    "assays": """raw-sequencing genomic-tracks fragmentomics ctdna-variants copy-number methylation-bisulfite
        methylation-enrichment methylation-arrays cell-free-rna small-rna plasma-proteomics plasma-metabolomics
        extracellular-vesicles circulating-tumour-cells digital-pcr""",
}
COMPOSED_NAMES = {"track_bins_coverage"}  # the code joins these from parts; the assays' own tests read them
each_skill = pytest.mark.parametrize("name", SKILLS)


def code_in(text: str) -> list[str]:
    """Each line of a shell block, and each code span."""
    commands = [line for block in re.findall(r"```sh\n(.*?)```", text, re.S) for line in block.splitlines()]
    prose = re.sub(r"```.*?```", "", text, flags=re.S)
    return commands + [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose)]


@cache
def product_names() -> set[str]:
    """What the contracts declare, and the strings, fields and keywords of the source. Prose and comments give none."""
    specs = list_feature_specs()
    names = {item.name for spec in specs for item in (spec, *spec.measures, *spec.checks, *spec.artifacts)}
    names |= {spec.profile for spec in lb_agent.list_supported_blood_preprocessing_specs()}
    for path in ROOT.glob("lb_*/**/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            match node:
                case ast.Constant(value=str(name)) | ast.keyword(arg=str(name)):
                    names.add(name)
                case ast.ClassDef(body=body):
                    names.update(field.target.id for field in body if isinstance(field, ast.AnnAssign))
    return names | COMPOSED_NAMES


def flags_of(command: click.Command) -> set[str]:
    return {flag for parameter in command.get_params(click.Context(command)) for flag in parameter.opts}


def command_of(words: list[str]) -> click.Command | None:
    command = main
    for word in words[1:]:
        if isinstance(command, click.Group) and not word.startswith("-"):
            command = command.commands.get(word)
    return command


def function_exists(dotted: str, arguments: str) -> bool:
    try:
        function = reduce(getattr, dotted.split("."), lb_agent)
    except AttributeError:
        return False
    return set(re.findall(r"\w+", arguments)) <= set(inspect.signature(function).parameters)


def exists(code: str, commands: list[click.Command]) -> bool:
    """An option on its own is one of `commands`."""
    words = shlex.split(code)
    flags = {word for word in words if word.startswith("--")}
    if words[0] == "lb":
        return (command := command_of(words)) is not None and flags <= flags_of(command)
    if flags:
        return any(flags <= flags_of(command) for command in commands)
    if call := re.fullmatch(r"([\w.]+)\((.*)\)", code):
        return function_exists(*call.groups())
    parts = code.removeprefix("NAME").strip("/").split("/")
    known = product_names()
    return code in SKILLS or all(part in known or Path(part).stem in {"NAME", *known} for part in parts)


def missing_from(text: str) -> list[str]:
    codes = code_in(text)
    named = [command_of(code.split()) for code in ["lb run", *codes] if code.startswith("lb ")]
    return [code for code in codes if not exists(code, list(filter(None, named)))]


def test_the_library_has_the_36_skills_in_their_tiers():
    expected = {(tier, name) for tier, names in TIERS.items() for name in names.split()}
    assert {(folder.parent.name, name) for name, folder in SKILLS.items()} == expected
    assert len(SKILLS) == 36


@each_skill
def test_a_skill_passes_the_reference_validator(name):
    assert skills_ref.validate(SKILLS[name]) == []


@each_skill
def test_a_skill_loads_under_its_ancestors_with_its_references(name):
    ancestors = {"assays": [TOP, ROUTER]}.get(SKILLS[name].parent.name, [TOP])
    chain = load_skill(name).skills
    assert [info.name for info in chain] == ([name] if name in (TOP, "reflective-learning") else [*ancestors, name])
    assert chain[-1].references
    for reference in chain[-1].references:
        assert (SKILLS[name] / reference).read_text().strip() in load_skill_reference(name, reference).text


@each_skill
def test_whatever_a_skill_names_exists(name):
    assert missing_from("\n".join(path.read_text() for path in sorted(SKILLS[name].rglob("*.md")))) == []


@pytest.mark.parametrize(
    "code",
    [
        "lb align FOLDER",
        "lb skills forget KEY",
        "lb scan FOLDER --plot",
        "--no-such-option",
        "run_everything()",
        "PlanLedger.forget()",
        "scan_project_profile(directory)",
        "bins_are_loud",
        "tables/no_such_table.tsv",
        "residual-disease",
    ],
)
def test_an_invented_name_is_noticed(code):
    assert missing_from(f"Use `lb run FOLDER --label group`, `bins_are_quiet` and `{code}`.") == [code]


@each_skill
def test_each_citation_has_its_source_in_the_references(name):
    text = " ".join((SKILLS[name] / "SKILL.md").read_text().split())
    sources = "".join(path.read_text() for path in SKILLS[name].glob("references/*.md"))
    cited = re.findall(r"\((\w[\w ]*) ((?:19|20)\d\d)\)", text)
    assert [(who, year) for who, year in cited if not re.search(rf"^- {who}\b.* {year}\. ", sources, re.M)] == []


@pytest.mark.parametrize("spec", list_feature_specs(), ids=lambda spec: spec.name)
def test_a_contract_names_a_skill_that_leaves_its_limits_to_it(spec):
    assert spec.skill in SKILLS
    passages = re.split(r"\n(?=\n|\||- |\d\. )", (SKILLS[spec.skill] / "SKILL.md").read_text())
    for check in spec.checks:
        limits = {limit * scale for limit in (check.low, check.high) if limit for scale in (1, 100)}
        for passage in (passage for passage in passages if f"`{check.name}`" in passage):
            numbers = re.findall(r"(?<= )\d[\d,]*(?:\.\d+)?\b", passage)
            assert not {float(number.replace(",", "")) for number in numbers} & limits, check.name
