"""A small MCP server on stdio for the task benchmark."""

import json
import sys

TOOLS = {
    "get_weather": ("Get today's weather and temperature in a city.", "city", "{}: 19 °C, cloudy"),
    "order_status": ("Look up the status of an order.", "order_id", "Order {} was shipped."),
    "stock_level": ("Count the units of a product in stock.", "product", "{}: 340 units"),
}


def answer(method, params):
    if method == "initialize":
        server = {"name": "shop", "version": "1"}
        return {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": server,
        }
    if method == "tools/list":
        return {"tools": [describe(name) for name in TOOLS]}
    if method == "tools/call":
        _, key, template = TOOLS[params["name"]]
        return {"content": [{"type": "text", "text": template.format(params["arguments"][key])}]}
    return None


def describe(name):
    text, key, _ = TOOLS[name]
    schema = {"type": "object", "properties": {key: {"type": "string"}}, "required": [key]}
    return {"name": name, "description": text, "inputSchema": schema}


for line in sys.stdin:
    if "id" in (request := json.loads(line)):
        result = answer(request["method"], request.get("params"))
        body = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}), flush=True)
