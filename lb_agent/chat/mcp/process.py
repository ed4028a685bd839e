"""One MCP server's process, behind blocking calls that heed the turn's limit."""

import json
import os
import tempfile
from concurrent.futures import Future, wait
from contextlib import ExitStack
from typing import Any, TypeVar

import anyio
from anyio.from_thread import start_blocking_portal
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.client import MCPMessage, SendNext
from pydantic import ValidationError

from lb_agent.chat.errors import McpServerError
from lb_agent.chat.mcp.config import ServerConfig
from lb_agent.chat.mcp.schemas import UnusableSchema, plain_object_schema
from lb_agent.chat.models.client import POLL_SECONDS, Limit
from lb_agent.chat.models.profiles import without_keys

START_SECONDS, CALL_SECONDS = 60, 300
_Value = TypeVar("_Value")


class ServerProcess:
    """A running server. `left_out` has the reason for each of its tools that no model can be offered."""

    def __init__(self, config: ServerConfig, limit: Limit) -> None:
        self.config, self._resources = config, ExitStack()
        self.left_out: dict[str, str] = {}
        self._errors = self._resources.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115
        self._portal = self._resources.enter_context(start_blocking_portal())
        started: Future[tuple[Client, list[types.Tool]]] = Future()
        self._resources.callback(self._portal.start_task_soon(self._serve, started).cancel)
        try:
            self._client, self.tools = self._wait(started, limit, "did not start")
        except BaseException:
            self.close()
            raise

    def call(self, tool: str, arguments: dict[str, Any], limit: Limit) -> tuple[str, bool]:
        """The text of the reply, and whether it is an error."""
        reply = self._portal.start_task_soon(self._call, tool, arguments)
        try:
            text, is_error = self._wait(reply, limit, "stopped answering")
        finally:
            reply.cancel()
        return without_keys(text, self.config.secrets), is_error

    def close(self) -> None:
        self._resources.close()

    async def _serve(self, started: "Future[tuple[Client, list[types.Tool]]]") -> None:
        config = self.config
        parameters = StdioServerParameters(command=config.command, args=config.args, env=config.env, cwd=config.cwd)
        client = Client(
            stdio_client(parameters, self._errors),
            read_timeout_seconds=CALL_SECONDS,
            middleware=[self._keep_usable_tools],
        )
        try:
            with anyio.fail_after(START_SECONDS) as timer:
                async with client:
                    pages = [await client.list_tools()]
                    while pages[-1].next_cursor:
                        pages.append(await client.list_tools(cursor=pages[-1].next_cursor))
                    timer.deadline = float("inf")
                    started.set_result((client, [tool for page in pages for tool in page.tools]))
                    await anyio.sleep_forever()
        except Exception as error:
            if not started.done():
                started.set_exception(error)

    async def _keep_usable_tools(self, message: MCPMessage, send: SendNext) -> dict[str, Any]:
        """Sort the tools before the SDK sees them, which would refuse the whole list for one."""
        result = await send(message)
        if message.method != "tools/list":
            return result
        usable = []
        for tool in result["tools"]:
            try:
                schema = plain_object_schema(tool.get("inputSchema") or {})
            except UnusableSchema as error:
                self.left_out[tool["name"]] = str(error)
            else:  # without its output schema, since a reply is passed on as text
                usable.append(
                    {"name": tool["name"], "description": tool.get("description") or "", "inputSchema": schema}
                )
        return result | {"tools": usable}

    async def _call(self, tool: str, arguments: dict[str, Any]) -> tuple[str, bool]:
        try:
            reply = await self._client.call_tool(tool, arguments)
        except MCPError as error:
            if error.code in (types.CONNECTION_CLOSED, types.REQUEST_TIMEOUT):
                raise
            return str(error), True
        except ValidationError:
            return "The tool's reply is not in the form of the protocol.", True
        text = "\n".join(map(_text_of, reply.content))
        return text or json.dumps(reply.structured_content, ensure_ascii=False), reply.is_error

    def _wait(self, outcome: "Future[_Value]", limit: Limit, fault: str) -> _Value:
        while not wait([outcome], POLL_SECONDS).done:
            limit.check()
        if (error := outcome.exception()) is None:
            return outcome.result()
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        log = self._errors.fileno()
        written = os.pread(log, 4096, max(os.fstat(log).st_size - 4096, 0)).decode(errors="replace").strip()
        last_words = f" It last wrote: {written.splitlines()[-1]}" if written else ""
        message = f"The MCP server {self.config.name} {fault} ({str(error) or type(error).__name__}).{last_words}"
        raise McpServerError(without_keys(message, self.config.secrets))


def _text_of(block: types.ContentBlock) -> str:
    """The text of a block. An image or a sound is never passed on."""
    text = getattr(block, "text", None) or getattr(getattr(block, "resource", None), "text", None)
    return text or str(getattr(block, "uri", f"[{block.type} left out]"))
