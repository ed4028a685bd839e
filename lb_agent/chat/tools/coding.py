"""The tool that runs a model's own Python, in the sandbox."""

import ast
import builtins
import re
import uuid
from pathlib import Path
from typing import Any

from pydantic import Field

from lb_agent.chat.events import Artifact, Failure, ToolResult
from lb_agent.chat.memory.store import public_datasets
from lb_agent.chat.privacy.marks import public
from lb_agent.chat.privacy.names import place_names, private_names
from lb_agent.chat.sandbox.run import CodeLimits, CodeRun, run_code
from lb_agent.chat.settings import AgentSettings
from lb_agent.chat.tools.base import OnDataset, Tool, ToolContext, open_profile
from lb_assets.workspace.outputs import current_state

_MAX_CODE = 50_000
_ERRORS = {name for name in vars(builtins) if name.endswith("Error")} | {"ColumnNotFoundError"}
_FAILURES: dict[str, Failure | None] = {"ok": None, "not_run": None, "stopped": "stopped"}
_NOT_SHOWN = "You are not shown what it printed or made; the user is. State no result of it."
_CAPTION = "Made by generated code, which is kept with it. Its content is not verified."


class Code(OnDataset):
    code: str = Field(min_length=1, max_length=_MAX_CODE)
    needs_dataset = False


def run_python(arguments: Code, context: ToolContext) -> ToolResult:
    settings, inputs = context.settings or AgentSettings(), {}
    if arguments.dataset or context.datasets:
        dataset = open_profile(arguments.dataset, context).dataset
        inputs = {
            place: path for place, path in (("/input", dataset.folder), ("/results", dataset.out)) if path.is_dir()
        }
    run = run_code(
        arguments.code,
        context.out / "code" / uuid.uuid4().hex[:8],
        inputs,
        limits=CodeLimits(seconds=settings.code_seconds, memory_mb=settings.code_memory_mb),
        stop=context.stop,
        execute=settings.enable_code_execution,
    )
    told = {"status": run.status, "reason": run.reason}
    seen = {"printed": run.printed, "files": [path.name for path in run.files], "left_out": run.left_out}
    shared = told | (seen if _reads_only_public_data(arguments.code, context) else _outline(run, arguments.code))
    lines = [run.reason, run.printed, *(f"{name} was left out: {why}." for name, why in run.left_out.items())]
    return ToolResult(
        text="\n".join(filter(None, [*lines, arguments.code if run.status == "not_run" else ""])),
        data=told | seen,
        shared={name: public(value) for name, value in shared.items()},
        artifacts=[*map(_artifact, run.files), Artifact(kind="code", path=run.code, title="Generated code")],
        failure=_FAILURES.get(run.status, "failed"),
    )


def _reads_only_public_data(code: str, context: ToolContext) -> bool:
    """Whether all datasets are public, and the code, whose handles have become names, names nothing else."""
    if not context.datasets or not {one.id for one in context.datasets} <= set(public_datasets()):
        return False
    own = {name for one in context.datasets for name in (*place_names(one), *private_names(current_state(one)))}
    return not any(
        name in code and name not in own and not handle.startswith(("[feature", "[matrix", "[item"))
        for handle, name in context.gateway.handles.names.items()
    )


def _outline(run: CodeRun, code: str) -> dict[str, Any]:
    """What a remote model learns of a run: only words from fixed lists, since the code chooses all others."""
    if run.status == "not_run":
        return {"note": "The user is shown the code."}
    outline: dict[str, Any] = {"made_files": bool(run.files), "note": _NOT_SHOWN}
    try:
        ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return outline | {"error": "SyntaxError", "line": getattr(error, "lineno", None)}
    raised = [name for name in re.findall(r"^(?:[\w.]+\.)?(\w+)(?::|$)", run.printed, re.M) if name in _ERRORS]
    return outline | ({"error": raised[-1]} if raised and run.status == "failed" else {})


def _artifact(path: Path) -> Artifact:
    kind: Any = "table" if path.suffix.lower() in (".tsv", ".csv", ".parquet") else "file"
    return Artifact(kind="figure" if _is_png(path) else kind, path=path, title=path.name, caption=_CAPTION)


def _is_png(path: Path) -> bool:
    """Whether it really is a PNG, since figures are embedded in pages and documents."""
    from PIL import Image

    try:
        with Image.open(path, formats=["PNG"]) as image:
            image.verify()
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return False
    return path.suffix == ".png"


TOOLS = (
    Tool(
        "run_python",
        "Run Python only for what no other tool does. It has NumPy, SciPy, polars, scikit-learn and matplotlib, and no "
        "network or subprocess. It can read the dataset in /input, and /results: samples.tsv (sample_id, label, "
        "measures), tables/*.tsv and matrices/*.parquet (feature_id, then a column a sample). Save PNG figures and TSV "
        "tables in the working folder. Nothing lasts between calls.",
        Code,
        run_python,
        runs_analysis=True,
        needs_conversation=True,
        measures=False,
    ),
)
