"""Anthropic."""

import json
import re

import jsonschema_rs
from anthropic.types.message_create_params import MessageCreateParamsStreaming

from tests.providers.sdk import conforms
from tests.providers.stand_ins.base import THOUGHT, StandIn, digest, images_in, rule
from tests.support.wires import sse

DOCS = "https://platform.claude.com/docs/en"
SDK = "https://github.com/anthropics/anthropic-sdk-python"
LEVELS = ("low", "medium", "high", "xhigh", "max")
BOUND = (
    "Invalid `signature` in `thinking` block. The block is bound to a different conversation. "
    'Remove the block, or set `thinking.block_binding.prefix_mismatch_behavior` to "drop_block".'
)


def blocks(body):
    for at, message in enumerate(body["messages"]):
        for place, block in enumerate(message["content"]):
            yield f"messages.{at}.content.{place}", message["role"], block


def references(block):
    inner = block.get("content", ()) if block["type"] == "tool_result" else ()
    return [it["tool_name"] for it in inner if it["type"] == "tool_reference"]


class Anthropic(StandIn):
    name, path = "anthropic", "/v1/messages"
    models = ("claude-opus-5-6", "claude-sonnet-5-6")

    def __init__(self, tls=None):
        super().__init__(tls)
        for model in self.models:
            self.on(f"/v1/models/{model}", self.listed(model))

    def listed(self, model):
        types = {
            kind: {"supported": kind == "adaptive"} for kind in ("adaptive", "enabled", "disabled")
        }
        effort = {"supported": True} | {level: {"supported": True} for level in LEVELS}
        can = {"thinking": {"supported": True, "types": types}, "effort": effort}
        return {"id": model, "max_input_tokens": 10**6, "max_tokens": 128_000, "capabilities": can}

    def error(self, words):
        return {"type": "error", "error": {"type": "invalid_request_error", "message": words}}

    @rule(SDK)
    def fields(self, body):
        try:
            conforms(body, MessageCreateParamsStreaming)
        except jsonschema_rs.ValidationError as error:
            yield f"{error.instance_path}: Extra inputs are not permitted"

    @rule(f"{DOCS}/models/opus-5-5/migration-guide")
    def thinking_is_always_adaptive(self, body):
        if (kind := body.get("thinking", {}).get("type", "adaptive")) != "adaptive":
            yield (
                f'"thinking.type.{kind}" is not supported for this model. Use '
                '"thinking.type.adaptive" and "output_config.effort" to control thinking behavior.'
            )
        for name in {"temperature", "top_p"} & set(body):
            yield f"`{name}` is deprecated for this model."
        if body["messages"][-1]["role"] != "user":
            yield "This model does not support assistant message prefill."

    @rule(f"{DOCS}/build-with-claude/preserved-thinking/fix-bound-to-a-different-conversation")
    def thinking_is_bound_to_what_came_before(self, body):
        """Blocks may go from the start or the end, but not from between others."""
        head, before, earlier = self._head(body), [], None
        for place, role, block in blocks(body):
            if block["type"] != "thinking":
                before.append(self._read(role, block, body))
                continue
            signed, follows = block["signature"].split("-")
            if signed != digest([head, before]) or earlier not in (None, follows):
                yield f"{place}: {BOUND}"
            earlier = signed

    @rule(f"{DOCS}/agents-and-tools/tool-use/handle-tool-calls")
    def results_come_first_and_at_once(self, body):
        waiting, used = [], set()
        for at, message in enumerate(body["messages"]):
            answers = [block.get("tool_use_id") for block in message["content"]]
            if sorted(map(str, answers[: len(waiting)])) != sorted(waiting):
                yield f"messages.{at}: `tool_use` ids were found without `tool_result` blocks"
            if any(answers[len(waiting) :]):
                yield f"messages.{at}: unexpected `tool_use_id` found in `tool_result` blocks"
            waiting = [block["id"] for block in message["content"] if block["type"] == "tool_use"]
            if any(it in used or not re.fullmatch(r"[\w-]+", it) for it in waiting):
                yield f"messages.{at}: `tool_use` ids must be unique"
            used.update(waiting)

    @rule(f"{DOCS}/agents-and-tools/tool-use/tool-search-tool")
    def references_stand_alone_and_name_a_tool(self, body):
        tools = body.get("tools", [])
        names = [tool["name"] for tool in tools]
        if len(set(names)) < len(names):
            yield "tools: Tool names must be unique."
        if tools and all(tool.get("defer_loading") for tool in tools):
            yield "At least one tool must have defer_loading=false."
        for _, _, block in blocks(body):
            if references(block) and len(references(block)) < len(block["content"]):
                yield "Tool definitions/code execution functions cannot be mixed with other content"
            for name in set(references(block)) - set(names):
                yield f"Tool reference '{name}' not found in available tools"

    @rule(f"{DOCS}/agents-and-tools/tool-use/tool-use-with-prompt-caching")
    def markers(self, body):
        if (count := json.dumps(body).count('"cache_control"')) > 4:
            yield f"A maximum of 4 blocks with cache_control may be provided. Found {count}."
        for place, _, block in blocks(body):
            if block["type"] == "text" and not block["text"].strip():
                yield f"{place}: text content blocks must be non-empty"

    @rule(f"{DOCS}/build-with-claude/vision")
    def image_sizes(self, body):
        images = images_in(body)
        side = 2_000 if len(images) > 20 else 8_000
        if any(max(image.size) > side for image in images):
            yield f"At least one of the image dimensions exceed max allowed size: {side} pixels"

    def _head(self, body):
        system = [block["text"] for block in body.get("system", ())]
        return [[it for it in body.get("tools", ()) if not it.get("defer_loading")], system]

    def _read(self, role, block, body):
        loaded = [tool for tool in body.get("tools", ()) if tool["name"] in references(block)]
        return [role, {key: it for key, it in block.items() if key != "cache_control"}, loaded]

    def prompt(self, body):
        return [self._head(body), *(self._read(role, it, body) for _, role, it in blocks(body))]

    def visible(self, body):
        loaded = [name for _, _, block in blocks(body) for name in references(block)]
        return [tool["name"] for tool in self._head(body)[0]] + loaded

    def stream(self, reply, body, tokens, cached):
        head, *read = self.prompt(body)
        signed = digest([head, [it for it in read if it[1]["type"] != "thinking"]])
        thought = [it[1]["signature"].split("-")[0] for it in read if it[1]["type"] == "thinking"]
        signature = f"{signed}-{''.join(thought[-1:])}"
        parts = [("thinking", {"thinking": THOUGHT}, {"signature": signature})]
        parts += [("text", {"text": reply.text})] if reply.text else []
        fresh = min(tokens, 3)
        usage = {"input_tokens": fresh, "cache_read_input_tokens": min(cached, tokens - fresh)}
        usage["cache_creation_input_tokens"] = tokens - sum(usage.values())
        events = [{"type": "message_start", "message": {"usage": usage}}]
        starts = [{"type": kind, kind: ""} for kind, *_ in parts]
        for call_id, name, arguments in reply.calls:
            starts.append({"type": "tool_use", "id": f"toolu_{call_id}", "name": name, "input": {}})
            parts.append(("tool_use", {"partial_json": arguments}))
        for index, (start, (_, *deltas)) in enumerate(zip(starts, parts, strict=True)):
            events.append({"type": "content_block_start", "index": index, "content_block": start})
            events += [
                {"type": "content_block_delta", "index": index, "delta": it} for it in deltas
            ]
        end = {"stop_reason": reply.finish or ("tool_use" if reply.calls else "end_turn")}
        end["stop_details"] = reply.body
        events.append({"type": "message_delta", "delta": end, "usage": {"output_tokens": 100}})
        return sse(*events, {"type": "message_stop"})
