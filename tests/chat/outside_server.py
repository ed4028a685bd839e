"""An MCP server for the tests of the client, in plain JSON-RPC so that it starts at once."""

import json
import os
import sys
from pathlib import Path

TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in ("echo", "rows", "die", "hang")]
TOOLS += json.loads(os.environ.get("MORE_TOOLS", "[]"))

for line in sys.stdin:
    request = json.loads(line)
    with Path(sys.argv[1]).open("a") as log:
        print(os.getpid(), line, end="", file=log)
    parameters, reply = request.get("params") or {}, {"error": {"code": -32601, "message": "No such method"}}
    if request["method"] == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "outside", "version": "1"}}
        reply = {"result": {"protocolVersion": "2025-06-18", **about}}
    elif request["method"] == "tools/list":
        reply = {"result": {"tools": TOOLS}}
    elif parameters.get("name") == "die":
        sys.exit(f"Out of memory, with {os.environ['TOKEN']}")
    elif parameters.get("name") == "hang":
        continue
    elif parameters.get("name") == "garble":
        reply = {"result": {"content": "no list"}}
    elif request["method"] == "tools/call":
        echo = [json.dumps(parameters["arguments"]), f"Affinity 7.25, by {os.environ['TOKEN']}"]
        texts = ["P03,61,0.4417"] if parameters["name"] == "rows" else [*echo, os.environ.get("ANTHROPIC_API_KEY", "")]
        reply = {"result": {"content": [{"type": "text", "text": text} for text in texts]}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
