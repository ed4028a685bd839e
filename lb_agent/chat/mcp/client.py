"""Outside servers' tools, as the model sees them. What goes to a server passes the gateway, whatever the model."""

import json
import re
from functools import partial
from typing import TYPE_CHECKING, Any

from lb_agent.chat.errors import McpServerError
from lb_agent.chat.events import ToolResult
from lb_agent.chat.mcp.config import ServerConfig
from lb_agent.chat.models.client import Limit, OutsideTool
from lb_agent.chat.models.prompt import ToolSpec
from lb_agent.chat.numbers import Evidence, figures_in
from lb_agent.chat.privacy.gateway import Gateway
from lb_agent.chat.privacy.marks import HANDLE, public, written
from lb_agent.chat.tools.base import ToolContext
from lb_agent.chat.tools.catalogue import failed
from lb_assets.formats.files import digest

if TYPE_CHECKING:
    from lb_agent.chat.mcp.process import ServerProcess

MAX_REPLY = 20_000
_MEASURED = "These arguments hold a value from the user's data, which may not go to an outside server."
_WITHHELD = "The reply may hold patient data, so only the user sees it."


class McpServers:
    """The outside servers of a conversation. Each starts with the first turn, and serves every later one."""

    def __init__(self, configs: list[ServerConfig]) -> None:
        self.configs = configs
        self._running: dict[str, ServerProcess] = {}
        self._left_out: set[str] = set()
        self._routes: dict[str, tuple[str, str]] = {}

    def __contains__(self, tool: object) -> bool:
        return tool in self._routes

    def start(self, limit: Limit, gateway: Gateway) -> list[ToolSpec]:
        """Start those that are not running, and list their tools. One that cannot start ends only this turn."""
        for config in self.configs:
            if config.name not in self._running and config.name not in self._left_out:
                from lb_agent.chat.mcp.process import ServerProcess

                try:
                    self._running[config.name] = ServerProcess(config, limit)
                except McpServerError as error:
                    self._left_out.add(config.name)
                    raise McpServerError(f"{error} The conversation goes on without it.") from None
        self._routes = {}
        specs: list[ToolSpec] = []
        for server, process in self._running.items():
            for tool in process.tools:
                if tool.name in process.left_out:
                    continue
                name = f"{server}__{tool.name}"
                if not re.fullmatch(r"[\w-]{1,64}", name, re.ASCII):
                    name = f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:56]}_{digest(name)[:6]}"
                if name not in self._routes:  # a name that is listed twice would spoil every request
                    self._routes[name] = server, tool.name
                    description = gateway.text_out(tool.description or "")
                    leave_out = partial(process.left_out.__setitem__, tool.name)
                    specs.append(OutsideTool(name, description, tool.input_schema, leave_out))
        return specs

    def call(
        self, name: str, arguments: dict[str, Any], context: ToolContext, limit: Limit, private: Evidence
    ) -> ToolResult:
        """Call a tool with real names in `arguments`. `private` has the numbers that only a trusted model saw."""
        server, tool = self._routes[name]
        process, gateway = self._running[server], context.gateway.untrusted()
        if not process.config.local:
            arguments = gateway.arguments_out(arguments)
            figures = figures_in(json.dumps(arguments))
            if any(private.supports(one) for one in figures if not one.is_whole or abs(one.value) >= 10_000):
                return failed("not_allowed", _MEASURED, public(_MEASURED))
        gateway.record(f"mcp:{server}", {"tool": tool, "arguments": arguments})
        try:
            text, is_error = process.call(tool, arguments, limit)
        except McpServerError as error:
            self._running.pop(server).close()
            raise McpServerError(f"{error} It starts again with your next message.") from None
        if len(text) > MAX_REPLY:
            text = f"{text[:MAX_REPLY]}\n[the rest is left out]"
        new_handles = set(HANDLE.findall(gateway.text_out(text))) - set(HANDLE.findall(json.dumps(arguments)))
        is_private = process.config.local or any(one.startswith(("[sample", "[person")) for one in new_handles)
        shared = {"reply": public(_WITHHELD) if is_private else written(text)}
        text = gateway.text_in(text)
        return ToolResult(text=text, data={"reply": text}, shared=shared, failure="failed" if is_error else None)

    def states(self) -> dict[str, str]:
        running = {name: _tool_list(process) for name, process in self._running.items()}
        waiting = dict.fromkeys((config.name for config in self.configs), "starts with the next message")
        return waiting | dict.fromkeys(self._left_out, "did not start") | running

    def close(self) -> None:
        """End every process. The next turn tries them all again."""
        self._left_out.clear()
        while self._running:
            self._running.popitem()[1].close()


def _tool_list(process: "ServerProcess") -> str:
    offered = ", ".join(tool.name for tool in process.tools if tool.name not in process.left_out)
    return "\n  ".join([offered, *(f"{name} is left out: {why}" for name, why in process.left_out.items())])
