"""Blocks as one self-contained HTML file, and as Markdown."""

import base64
import hashlib
import re
import struct
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import jinja2

from lb_assets.assay.blocks import Block, Chain, Heading, Picture

_WIDE = 0.46  # height over width, up to which the first screen's figure lies under its text, and not beside it


@dataclass(frozen=True)
class _Section:
    title: str
    blocks: list[Block]

    @property
    def gist(self) -> str:
        """What it holds, for its line in the contents."""
        names = [
            block.text if isinstance(block, Heading) else block.label if isinstance(block, Chain) else block.title
            for block in self.blocks
            if isinstance(block, Heading | Chain | Picture)
        ]
        return " · ".join(dict.fromkeys(names))

    @property
    def anchor(self) -> str:
        """As Markdown viewers make it of the title."""
        return re.sub(r"[^\w -]", "", self.title.lower()).replace(" ", "-")


def render(title: str, blocks: list[Block], folder: Path, stem: str = "report", *, folded: bool = False) -> None:
    """The sections of a `folded` report open on demand, under their contents."""
    sections = [_Section("", [])]
    for block in blocks:
        if isinstance(block, Heading) and block.level == 2:
            sections.append(_Section(block.text, []))
        else:
            sections[-1].blocks.append(block)
    script = files("lb_agent.report").joinpath("templates/report.js").read_text(encoding="utf-8")
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    parts = {"title": title, "start": sections[0].blocks, "sections": sections[1:], "folded": folded}
    for ending, is_html in (("html", True), ("md", False)):
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("lb_agent.report"),
            autoescape=is_html,
            finalize=None if is_html else markdown_text,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters |= {
            "embedded": embedded,
            "is_wide": _is_wide,
            "verbatim": _Verbatim,
            "kind": lambda block: type(block).__name__,
        }
        text = environment.get_template(f"report.{ending}.jinja").render(parts, script=script, script_hash=script_hash)
        (folder / f"{stem}.{ending}").write_text(text, encoding="utf-8")


def embedded(path: Path) -> str:
    return "data:image/png;base64," + base64.b64encode(path.read_bytes()).decode()


def _is_wide(png: Path) -> bool:
    width, height = struct.unpack_from(">II", png.read_bytes(), 16)
    return bool(height <= _WIDE * width)


class _Verbatim(str):
    """A line of an indented code block, in which Markdown reads no markup."""


def markdown_text(value: object) -> str:
    """Nothing in a name can start markup, a link or a new table cell."""
    if isinstance(value, _Verbatim):
        return " ".join(value.split())
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])|^[#+=-](?!\d)", r"\\\g<0>", " ".join(str(value).split()))
