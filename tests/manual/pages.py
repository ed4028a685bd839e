"""The manual's pages, and the commands in them."""

import re
import subprocess
import sys
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
_PROGRAMS = {"sh": ["bash", "-euxo", "pipefail", "-c"], "python": [sys.executable, "-c"]}
_BLOCK = re.compile(r"^(<!-- not run: .+? -->\n)? *```(\w*)\n(.*?)^ *```", re.M | re.S)


class Block(NamedTuple):
    """One that needs a network, a model or a cluster has a comment `not run: REASON` above it."""

    excuse: str
    language: str
    code: str


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks(page):
    return [Block(excuse, language, dedent(code)) for excuse, language, code in _BLOCK.findall(page.read_text())]


def runnable(page):
    return [block for block in blocks(page) if block.language in _PROGRAMS and not block.excuse]


def run_script(language, code, **settings):
    """In a process of its own. Returns what it prints. `settings` are those of `subprocess.run`."""
    done = subprocess.run([*_PROGRAMS[language], code], capture_output=True, text=True, check=False, **settings)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout
