"""The server behind the gateway in `conformance_server.py`, with what the scenarios call for."""

import json
import runpy
import sys
from pathlib import Path

support = runpy.run_path(Path(__file__).parents[1] / "tests/support/mcp_server.py")
tool, text = support["tool"], support["text"]

WORDS = {"type": "text", "text": "Some words."}
IMAGE = {"type": "image", "data": "iVBORw0KGgo=", "mimeType": "image/png"}
AUDIO = {"type": "audio", "data": "UklGRg==", "mimeType": "audio/wav"}
EMBEDDED = {
    "type": "resource",
    "resource": {"uri": "test://embedded", "mimeType": "text/plain", "text": "Embedded."},
}
STRING = {"type": "string"}
TITLED = [{"const": it, "title": it.upper()} for it in "abc"]
FORMS = {
    "test_elicitation": {"username": STRING, "email": STRING},
    "test_elicitation_sep1034_defaults": {
        "name": STRING | {"default": "John Doe"},
        "age": {"type": "integer", "default": 30},
        "score": {"type": "number", "default": 95.5},
        "status": STRING | {"enum": ["active", "inactive", "pending"], "default": "active"},
        "verified": {"type": "boolean", "default": True},
    },
    "test_elicitation_sep1330_enums": {
        "untitledSingle": STRING | {"enum": [*"abc"]},
        "titledSingle": STRING | {"oneOf": TITLED},
        "legacyEnum": STRING | {"enum": [*"abc"], "enumNames": [*"ABC"]},
        "untitledMulti": {"type": "array", "items": STRING | {"enum": [*"abc"]}},
        "titledMulti": {"type": "array", "items": {"anyOf": TITLED}},
    },
}
RICH_SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": {"$anchor": "addressDef", "type": "object"}},
    "properties": {"address": {"$ref": "#/$defs/address"}, "phone": STRING, "email": STRING},
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
    "if": {"required": ["address"]},
    "then": {"required": ["phone"]},
    "else": {"required": ["email"]},
    "additionalProperties": False,
}
ROUTED = {"type": "object", "properties": {"region": STRING | {"x-mcp-header": "Region"}}}
RESULTS = {
    "test_simple_text": [WORDS],
    "test_image_content": [IMAGE],
    "test_audio_content": [AUDIO],
    "test_embedded_resource": [EMBEDDED],
    "test_multiple_content_types": [WORDS, IMAGE, EMBEDDED],
    "test_logging_tool": [WORDS],
    "test_streaming_elicitation": [WORDS],
}
PROMPTS = {
    "test_simple_prompt": [WORDS],
    "test_prompt_with_arguments": [],
    "test_prompt_with_embedded_resource": [EMBEDDED, WORDS],
    "test_prompt_with_image": [IMAGE, WORDS],
}
RESOURCES = {
    "test://static-text": {"mimeType": "text/plain", "text": "Static."},
    "test://static-binary": {"mimeType": "image/png", "blob": IMAGE["data"]},
    "test://template/123/data": {"mimeType": "application/json", "text": '{"id": "123"}'},
}


class Peer(support["Server"]):
    spec = {  # noqa: RUF012
        "tools": [
            *(tool(name, result={"content": it}) for name, it in RESULTS.items()),
            *(tool(name, does="form") for name in FORMS),
            tool("test_error_handling", result=text("It fails.") | {"isError": True}),
            tool("test_tool_with_progress", does="steps"),
            tool("json_schema_2020_12_tool", inputSchema=RICH_SCHEMA),
            tool("test_custom_header", inputSchema=ROUTED),
        ],
        "prompts": [{"name": name, "description": "A prompt."} for name in PROMPTS],
        "resources": [*RESOURCES][:2],
    }

    def answer(self, method, params, request_id):
        if method == "prompts/get" and (blocks := PROMPTS[params["name"]]):
            return {"messages": [{"role": "user", "content": it} for it in blocks]}
        if method == "resources/templates/list":
            return {
                "resourceTemplates": [{"name": "t", "uriTemplate": "test://template/{id}/data"}]
            }
        if method == "resources/read":
            if params["uri"] not in RESOURCES:
                raise support["Refuse"](-32002, "Resource not found")
            return {"contents": [{"uri": params["uri"], **RESOURCES[params["uri"]]}]}
        return super().answer(method, params, request_id)

    def do_form(self, params):
        form = {"type": "object", "properties": FORMS[params["name"]]}
        return text(
            json.dumps(self.ask("elicitation/create", message="Say.", requestedSchema=form))
        )

    def do_steps(self, params):
        for done in (0, 50, 100):
            token = params["_meta"]["progressToken"]
            self.tell("notifications/progress", progressToken=token, progress=done, total=100)
        support["time"].sleep(0.05)
        return text("Done.")


peer = Peer([])
for line in sys.stdin:
    peer.handle(json.loads(line))
