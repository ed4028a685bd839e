"""A conversation as a document. Only the model's answers are read as Markdown, and they can bring in no image."""

import json
import re
import shutil
from collections.abc import Callable, Iterator
from html import escape
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from lb_agent.chat.events import ToolUse, Turn
from lb_agent.report.render import embedded, markdown_text
from lb_assets.errors import InputError
from lb_assets.formats.files import atomic_path, write_text

TITLE = "Plasmagraph conversation"
_FORMATS = {"pdf": "pdf", "html": "html", "htm": "html", "markdown": "markdown", "md": "markdown"}
_ACTIVE = re.compile(r"(^```\w*\n.*?\n```$)|\\.|<(?=[A-Za-z/!?])|&(?=#)|(?<=!)\[|```|~~~", re.MULTILINE | re.DOTALL)
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; max-width: 52rem; margin: 2rem auto; padding: 0 1rem; color: #1c2430 }}
h2 {{ border-top: 1px solid #ccd; padding-top: 1rem }} img {{ max-width: 100% }} table {{ border-collapse: collapse }}
blockquote {{ margin: 0; padding: 1px 1rem; background: #eef3fa }} td, th {{ border: 1px solid #ccd; padding: 2px 8px }}
pre {{ background: #f5f5f5; padding: .6rem; font-size: 13px; white-space: pre-wrap; overflow-wrap: anywhere }}
</style>
{body}</html>
"""


class Part(NamedTuple):
    markdown: str
    by_model: bool = False


def export_format(path: Path, format: str | None = None) -> str:
    """The format to write. Without a `format`, the file's ending decides, and PDF if it has none."""
    chosen = _FORMATS.get((format or path.suffix.lstrip(".") or "pdf").lower())
    if not chosen:
        raise InputError(f"{path}: a conversation is saved as pdf, html or markdown, not {format or path.suffix}.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    return chosen


def export_turns(turns: list[Turn], path: Path, format: str | None = None, *, one_file: bool = False) -> Path:
    """Write the document. Markdown has its figures in a folder beside it, unless it must be `one_file`."""
    chosen = export_format(path, format)
    if chosen == "markdown":
        folder = path.with_name(f"{path.stem}_figures")
        parts = _parts(turns, lambda figure, name: embedded(figure) if one_file else _copied(figure, folder / name))
        write_text(path, "\n\n".join(_inert(text) if by_model else text for text, by_model in parts) + "\n")
        return path
    own, foreign = (MarkdownIt("js-default", {"breaks": True}) for _ in range(2))
    foreign.disable(["image", "entity"])  # an entity could spell a figure that has no mark
    parts = _parts(turns, lambda figure, _: embedded(figure))
    tokens = [token for text, by_model in parts for token in (foreign if by_model else own).parse(text)]
    if chosen == "html":
        write_text(path, _PAGE.format(title=escape(TITLE), body=own.renderer.render(tokens, own.options, {})))
    else:
        from lb_agent.chat.pdf import write_pdf

        with atomic_path(path) as temporary:
            write_pdf(SyntaxTreeNode(tokens), temporary, TITLE)
    return path


def _parts(turns: list[Turn], link: Callable[[Path, str], str]) -> Iterator[Part]:
    yield Part(f"# {TITLE}\n\nFor research use, not diagnosis. It may hold sample IDs and other patient data.")
    for number, turn in enumerate(turns, 1):
        yield Part(f"## Turn {number}\n\n{turn.time:%Y-%m-%d %H:%M} UTC, {markdown_text(turn.model)}")
        lines = [*turn.question.splitlines(), *(f"Attached: {image.name}" for image in turn.images)]
        yield Part("> **You:** " + "\n> ".join(map(markdown_text, lines)))
        for step in turn.steps:
            yield Part(step.text, by_model=True)
            yield from (Part(text) for use in step.tools for text in _tool_use(use))
        if turn.citations:
            yield Part(
                "**Values from the results**\n\n" + "\n".join(f"- {markdown_text(one.line)}" for one in turn.citations)
            )
        for index, artifact in enumerate(turn.artifacts, 1):
            if artifact.kind == "figure" and artifact.path.suffix == ".png" and artifact.path.is_file():
                yield Part(f"![{markdown_text(artifact.title)}]({link(artifact.path, f'{number}-{index}.png')})")
            yield Part(f"**{markdown_text(artifact.title)}** {markdown_text(f'{artifact.caption} ({artifact.path})')}")
        if turn.error:
            yield Part(f"**No answer.** {markdown_text(turn.error.message)}")


def _tool_use(use: ToolUse) -> Iterator[str]:
    long = {name: value for name, value in use.arguments.items() if isinstance(value, str) and "\n" in value}
    short = {name: value for name, value in use.arguments.items() if name not in long}
    yield f"**Tool: {markdown_text(use.name)}** {markdown_text(json.dumps(short, ensure_ascii=False)) if short else ''}"
    for text in (*long.values(), use.result.text if use.result else "Stopped."):
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
        yield f"{fence}\n{text.strip()}\n{fence}"


def _inert(text: str) -> str:
    """No tag, no coded digit, no image and no unclosed fence, for whichever program shows the file."""
    return _ACTIVE.sub(lambda found: found[0] if found[1] or found[0][0] == "\\" else f"\\{found[0]}", text)


def _copied(figure: Path, copy: Path) -> str:
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(figure, copy)
    return quote(f"{copy.parent.name}/{copy.name}")
