"""Run a program of an installed tool, inside that tool's environment."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from lb_agent.methods.catalogue import Method, find_method
from lb_agent.methods.process import CommandResult, run_process
from lb_agent.methods.status import Installation, require_installation, runtime_of
from lb_assets.errors import InputError

RUN_SECONDS = 3600.0
_OF_THIS_PYTHON = ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV")


def run_external_tool_command(
    tool: str,
    command: Sequence[str],
    *,
    timeout_seconds: float = RUN_SECONDS,
    cwd: str | Path | None = None,
    capture: bool = True,
) -> CommandResult:
    """Run a program of the tool's environment. A failure is returned, not raised."""
    method = find_method(tool)
    installation = require_installation(method)
    program, *arguments = checked_command(method, installation, command)
    if not timeout_seconds > 0:
        raise InputError("The time limit must be over 0 seconds.")
    environment = installation.environment(method)
    return run_process(
        [str(environment / "bin" / program), *arguments],
        timeout_seconds=timeout_seconds,
        variables=tool_variables(environment),
        cwd=Path(cwd) if cwd else None,
        capture=capture,
    )


def checked_command(method: Method, installation: Installation, command: Sequence[str]) -> list[str]:
    """With `{source}` and the names of the tool's resources filled in."""
    example = runtime_of(method).check[0]
    if isinstance(command, str | bytes) or not command:
        raise InputError(f"A command is a list of arguments, such as [{example!r}, '--help'], and never shell text.")
    program, *arguments = map(str, command)
    if any("\0" in argument for argument in (program, *arguments)):
        raise InputError("A command cannot hold a NUL character.")
    if program not in (path.name for path in (installation.environment(method) / "bin").iterdir()):
        raise InputError(f"{program!r} is not a program of {method.name}'s environment, as {example} is.")
    return [program, *filled(arguments, {"source": installation.source(method), **installation.resources})]


def filled(arguments: Sequence[str], values: Mapping[str, object]) -> list[str]:
    """Each `{name}` of `values` replaced. Other braces stay as they are."""
    return [re.sub(r"\{(\w+)\}", lambda found: str(values.get(found[1], found[0])), text) for text in arguments]


def tool_variables(environment: Path) -> dict[str, str]:
    """The user's own settings stay, those of pip and conda among them."""
    variables = {name: value for name, value in os.environ.items() if name not in _OF_THIS_PYTHON}
    path = os.pathsep.join([str(environment / "bin"), os.environ.get("PATH", os.defpath)])
    return variables | {"PATH": path, "PYTHONNOUSERSITE": "1"}
