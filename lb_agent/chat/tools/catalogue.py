"""Every tool, and the one function that calls them."""

import logging
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from lb_agent.chat.events import Failure, ToolResult
from lb_agent.chat.memory.store import public_datasets
from lb_agent.chat.privacy.marks import public, written
from lb_agent.chat.tools.base import OnDataset, Tool, ToolContext, ToolError, open_analysis, origin_of
from lb_agent.chat.tools.consent import Proposed, require_consent_to_run
from lb_assets.errors import AdvisedError, InputError, RunFailed

CODE_TOOL = "run_python"
_SEE_LOCALLY = "The user is shown the reason, which may hold private names."


def list_tools() -> list[Tool]:
    """Every tool. A new one also needs example calls in tests/chat/tool_calls.py."""
    from lb_agent.chat.tools import (
        analyses,
        clinical,
        coding,
        declaring,
        drawing,
        guidance,
        outcomes,
        planning,
        reading,
        remembering,
        signature,
    )  # slow to load

    modules = (
        planning,
        declaring,
        analyses,
        reading,
        signature,
        clinical,
        outcomes,
        drawing,
        guidance,
        coding,
        remembering,
    )
    return [tool for module in modules for tool in module.TOOLS]


def call_tool(name: str, arguments: Any, context: ToolContext, *, tools: list[Tool] | None = None) -> ToolResult:
    """Run a tool on `arguments` with real names. A failure is a result, never an exception."""
    offered = {tool.name: tool for tool in tools or list_tools()}
    try:
        if name not in offered:
            raise ToolError(f"There is no such tool. The tools are: {', '.join(offered)}.", failure="unknown_tool")
        return _call(offered[name], arguments, context)
    except Proposed as waiting:
        return waiting.result()
    except AdvisedError as error:
        return failed(
            error.failure if isinstance(error, ToolError) else "bad_arguments", str(error), public(error.advice)
        )
    except InputError as error:
        return failed("unusable_input", str(error), public(f"The input cannot be used. {_SEE_LOCALLY}"))
    except Exception as error:
        logging.getLogger(__name__).debug("%s failed", name, exc_info=True)
        is_expected = isinstance(error, RunFailed | OSError)
        text = str(error) if is_expected else f"{name} failed with {type(error).__name__}: {error}"
        return failed("failed", text, public(f"The tool failed. {_SEE_LOCALLY}"))


def failed(failure: Failure, text: str, advice: Any) -> ToolResult:
    shared = {"error": public(failure), "advice": advice}
    return ToolResult(text=text, data={"error": failure, "reason": text}, shared=shared, failure=failure)


def _call(tool: Tool, arguments: Any, context: ToolContext) -> ToolResult:
    if not isinstance(arguments, Mapping):
        raise ToolError("The arguments must be one JSON object.")
    try:
        valid = tool.arguments.model_validate(arguments)
    except ValidationError as error:
        faults = [f"{'.'.join(map(str, fault['loc'])) or 'arguments'}: {fault['msg']}" for fault in error.errors()[:5]]
        return failed("bad_arguments", f"Bad arguments for {tool.name}. {'; '.join(faults)}.", written(faults))
    if context.stop.is_set():
        raise ToolError("The user stopped this turn.", failure="stopped")
    if tool.runs_analysis and context.may_run is False:
        raise ToolError("The user has forbidden analyses for this message. Give the plan.", failure="not_allowed")
    if isinstance(valid, OnDataset) and valid.name:
        valid.dataset = open_analysis(valid, context).id
    is_only_shown = tool.name == CODE_TOOL and context.settings and not context.settings.enable_code_execution
    if tool.runs_analysis and isinstance(valid, OnDataset) and not is_only_shown:
        require_consent_to_run(tool, valid, context)
    result = tool.function(valid, context)
    if tool.measures and not result.failure:
        result.source = tool.name
        if isinstance(valid, OnDataset):
            result.source += f" of {context.datasets[-1].title}"
            result.origin = origin_of(context.datasets[-1])
    # Generated code can disguise a name from elsewhere, so it has a stricter rule of its own.
    is_of_dataset = isinstance(valid, OnDataset) and tool.name != CODE_TOOL
    if is_of_dataset and context.datasets[-1].id in public_datasets():
        result.shared = written(result.data)
    return result
