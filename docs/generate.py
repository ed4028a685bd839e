"""Rewrite the parts of the manual that follow from the code. `make docs` runs it, and a test holds the pages to it."""

import inspect
import re
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from itertools import groupby
from pathlib import Path
from typing import get_args, get_origin, get_type_hints

import click

import lb_agent
from lb_agent.cli import main
from lb_agent.cli.options import DatasetCommand, model_options
from lb_assets.assay import Code
from lb_assets.assay.contract import FeatureSpec
from lb_assets.assay.registry import FEATURE_BOOK
from lb_assets.options import Options

DOCS = Path(__file__).parent
_BLOCK = re.compile(r"(<!-- make docs: (\w+) -->\n).*?(<!-- end -->)", re.S)
_WRITTEN_WHEN = {
    None: "always",
    "reference": "with a reference",
    "depth": "with enough data",
    "option": "with its input or option",
}
_API_AREAS = {
    "chat": "Chat",
    "cli": "Chat",
    "evaluation": "Evaluation",
    "knowledge": "Look-ups",
    "methods": "Methods and tools",
    "method_advice": "Methods and tools",
    "preprocessing": "Preprocessing",
    "skills": "Skills",
    "sources": "Several sources",
    "suites": "One kind of input",
}


def assay_page(spec: FeatureSpec) -> Path:
    return DOCS / "reference" / "assays" / f"{spec.name.replace('_', '-')}.md"


def generated(page: Path) -> str:
    """The page, with each marked block as the code has it now."""
    parts = {"assays": _assay_index, "contracts": _contracts, "hooks": _hooks}
    parts |= {"commands": _commands, "options": _dataset_options, "api": _api}

    def fill(block: re.Match[str]) -> str:
        return block[1] + "\n\n".join(filter(None, parts[block[2]]())) + "\n" + block[3]

    return _BLOCK.sub(fill, page.read_text())


def _hooks() -> Iterator[str]:
    rows = []
    for name, hint in get_type_hints(FeatureSpec).items():
        for code in (own for own in (hint, *get_args(hint)) if get_origin(own) is Code):
            if inspect.isclass(protocol := get_args(code)[0]):
                does = " ".join((protocol.__call__.__doc__ or "").split())
                rows.append((f"`{name}`", f"`{protocol.__name__}`", does))
    yield _table(("Field", "Protocol", "Gives or does"), rows)


def _assay_index() -> Iterator[str]:
    rows = [(f"[{spec.title}]({assay_page(spec).name})", spec.description) for spec in FEATURE_BOOK.values()]
    yield _table(("Assay", "Gives"), rows)


def _contracts() -> Iterator[str]:
    for spec in FEATURE_BOOK.values():
        yield f"## {spec.name}"
        yield from _contract(spec)


def _contract(spec: FeatureSpec) -> Iterator[str]:
    options = dict.fromkeys(f"--{name.replace('_', '-')}" for name in spec.option_names)
    yield f"[{spec.title}](../reference/assays/{assay_page(spec).name}) has the method."
    facts = {
        "Names, for `--assay`": (spec.name, *spec.aliases),
        "Kinds of file": spec.accepts,
        "[Options](cli.md#dataset-options)": options,
        "[Technical measures](../reference/autopilot.md#confounders)": spec.technical_measures,
        "[Follow-ups](../reference/autopilot.md#follow-ups)": spec.follow_ups,
        "[Skill](../reference/assistant/skills.md)": (spec.skill,) if spec.skill else (),
    }
    yield "\n".join(f"- {label}: {_codes(names)}" for label, names in facts.items() if names)
    yield _table(
        ("Column of `samples.tsv`", "Definition"),
        [(f"`{m.name}`", m.definition + (f" ({m.unit})" if m.unit else "")) for m in spec.measures],
    )
    yield _table(
        ("Check", "Expects", "Otherwise"),
        [(f"`{c.name}`", f"`{c.measure}` {spec.expectation(c)}", c.meaning.rstrip(".")) for c in spec.checks],
    )
    written = [
        (
            when,
            *(_codes(a.name for a in spec.artifacts if (a.needs, a.kind) == (needs, k)) for k in ("table", "matrix")),
        )
        for needs, when in _WRITTEN_WHEN.items()
    ]
    yield _table(("Written", "Tables", "Matrices"), [row for row in written if any(row[1:])])
    if spec.limits:
        yield "The report states these limits:"
        yield "\n".join(f"- {limit}" for limit in spec.limits)


def _dataset_options() -> Iterator[str]:
    yield _options_table(model_options(Options.model_fields))


def _commands() -> Iterator[str]:
    root = click.Context(main, info_name="lb")
    for name, command in sorted(main.commands.items()):
        yield f"### lb {name}"
        context = click.Context(command, info_name=name, parent=root)
        yield _help(command)
        if not isinstance(command, click.Group):
            yield f"`{_usage(context)}`"
            yield _options_table(_own_options(context))
            continue
        contexts = [click.Context(part, info_name=key, parent=context) for key, part in command.commands.items()]
        yield _table(("Command", "Does"), [(f"`{_usage(part)}`", _help(part.command)) for part in contexts])
        options = {(option.name, option.help): option for part in contexts for option in _own_options(part)}
        yield _options_table(options.values())


def _own_options(context: click.Context) -> list[click.Option]:
    shared = Options.model_fields if isinstance(context.command, DatasetCommand) else {}
    options = [p for p in context.command.get_params(context) if isinstance(p, click.Option) and p.expose_value]
    return [option for option in options if option.name not in shared]


def _usage(context: click.Context) -> str:
    arguments = context.command.collect_usage_pieces(context)[1:]
    is_part = context.parent and context.parent.parent
    options = [f"[{option.opts[0]}]" for option in _own_options(context)] if is_part else ["[OPTIONS]"]
    shared = ["[DATASET OPTIONS]"] if isinstance(context.command, DatasetCommand) else []
    return " ".join([context.command_path, *options, *shared, *arguments])


def _help(command: click.Command) -> str:
    return " ".join((command.help or "").split())


def _options_table(options: Iterable[click.Parameter]) -> str:
    records = [option.get_help_record(click.Context(main)) for option in options]
    return _table(("Option", "Meaning"), [(f"`{flag}`", escape(text, False)) for flag, text in filter(None, records)])


def _api() -> Iterator[str]:
    def area(name: str) -> str:
        packages = getattr(lb_agent, name).__module__.split(".")
        return next((_API_AREAS[package] for package in packages if package in _API_AREAS), "Analysis")

    for title, names in groupby(sorted(lb_agent.__all__, key=area), key=area):
        yield f"## {title}"
        yield _table(("Name", "Does"), [_api_row(name) for name in names])


def _api_row(name: str) -> tuple[str, str]:
    export = getattr(lb_agent, name)
    summary = " ".join(export.__doc__.split("\n\n")[0].split())
    if inspect.isclass(export) and issubclass(export, Exception):
        return f"`{name}`", summary
    stars = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
    parameters = [
        stars.get(p.kind, "") + p.name + ("" if p.default is p.empty else "=")
        for p in inspect.signature(export).parameters.values()
    ]
    return f"`{name}({', '.join(parameters)})`", summary


def _codes(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in (heading, *rows)]
    return "\n".join([lines[0], "|---" * len(heading) + "|", *lines[1:]]) if rows else ""


if __name__ == "__main__":
    for page in DOCS.rglob("*.md"):
        if (text := generated(page)) != page.read_text():
            page.write_text(text)
