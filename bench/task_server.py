"""An MCP server on stdio, whose one argument is a task's tools as JSON.

A tool has a `name`, a `description`, the types of its `parameters`, and a fixed `result`, which it
gives only if each argument holds its pattern in `expects`.
"""

import json
import re
import sys

TOOLS = {tool["name"]: tool for tool in json.loads(sys.argv[1])}


def answer(method, params):
    if method == "initialize":
        server = {"name": "tasks", "version": "1"}
        return {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": server,
        }
    if method == "tools/list":
        return {"tools": [describe(tool) for tool in TOOLS.values()]}
    if method == "tools/call":
        return call(TOOLS[params["name"]], params.get("arguments", {}))
    return None


def describe(tool):
    properties = {key: {"type": kind} for key, kind in tool["parameters"].items()}
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return {"name": tool["name"], "description": tool["description"], "inputSchema": schema}


def call(tool, arguments):
    expected = tool.get("expects", {}).items()
    found = all(re.search(pattern, str(arguments.get(key)), re.I) for key, pattern in expected)
    text = tool["result"] if found else "Nothing found."
    return {"content": [{"type": "text", "text": text}], "isError": not found}


for line in sys.stdin:
    if "id" in (request := json.loads(line)):
        result = answer(request["method"], request.get("params"))
        body = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}), flush=True)
