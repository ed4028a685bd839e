"""The package declares what it imports, and credits what it bundles."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[2]
PACKAGES = ("lb_assets", "lb_agent")
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
LOADED_BY_A_LIBRARY = {"python-multipart", "websockets"}


def names_of(requirements):
    return {re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-") for requirement in requirements}


def imported_modules():
    for path in (path for package in PACKAGES for path in (ROOT / package).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_the_dependencies_are_what_is_imported():
    providers = packages_distributions()
    outside = set(imported_modules()) - sys.stdlib_module_names - set(PACKAGES)
    imported = names_of(providers.get(module, [module])[0] for module in outside)
    extras = PROJECT["optional-dependencies"]
    optional = names_of(requirement for extra in extras.keys() - {"dev"} for requirement in extras[extra])
    assert optional <= imported
    assert imported - optional == names_of(PROJECT["dependencies"]) - LOADED_BY_A_LIBRARY


def test_the_notice_names_every_bundled_table():
    named = {ROOT / path for path in re.findall(r"^lb_\S+$", (ROOT / "NOTICE").read_text(), re.MULTILINE)}
    assert all(path.exists() for path in named)
    assert {path for package in PACKAGES for path in (ROOT / package).rglob("*.[ct]sv*")} <= named
