"""The providers that speak Chat Completions, each in its own way."""

import json
import re

from tests.providers.stand_ins.base import THOUGHT, StandIn, digest, images_in, rule
from tests.support.model import Seen, history_faults
from tests.support.wires import sse

SKIP = "skip_thought_signature_validator"


def replies(body):
    return [(at, it) for at, it in enumerate(body["messages"]) if it["role"] == "assistant"]


class Chat(StandIn):
    path = "/v1/chat/completions"

    @rule("https://developers.openai.com/api/docs/guides/function-calling")
    def history(self, body):
        yield from history_faults(Seen(body))
        if any(it["role"] == "tool" and images_in(it) for it in body["messages"]):
            yield "Image URLs are only allowed for messages with role 'user'."

    def prompt(self, body):
        return [body.get("tools"), *body["messages"]]

    def visible(self, body):
        return Seen(body).tools

    def thinking(self, body):
        return {}

    def call(self, index, call_id, body):
        return {"index": index, "id": call_id}

    def usage(self, tokens, cached):
        usage = {"prompt_tokens": tokens, "completion_tokens": 100, "total_tokens": tokens + 100}
        return usage | {"prompt_tokens_details": {"cached_tokens": cached}}

    def stream(self, reply, body, tokens, cached):
        deltas = [self.thinking(body), {"content": reply.text}]
        for index, (call_id, name, arguments) in enumerate(reply.calls):
            function = {"type": "function", "function": {"name": name, "arguments": arguments}}
            deltas.append({"tool_calls": [self.call(index, call_id, body) | function]})
        end = {
            "delta": {},
            "finish_reason": reply.finish or ("tool_calls" if reply.calls else "stop"),
        }
        chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
        return sse(*chunks, {"choices": [end], "usage": self.usage(tokens, cached)})


class Gemini(Chat):
    name, models = "gemini", ("gemini-3.8-flash", "gemini-3.1-pro-preview")

    def error(self, words):
        return [{"error": {"code": 400, "message": words, "status": "INVALID_ARGUMENT"}}]

    @rule("https://ai.google.dev/gemini-api/docs/thought-signatures")
    def the_first_call_of_a_step_is_signed(self, body):
        for _, message in replies(body):
            for index, call in enumerate(message.get("tool_calls", ())):
                given = call.get("extra_content", {}).get("google", {}).get("thought_signature")
                if not given and not index:
                    yield "Function call is missing a thought_signature in functionCall parts."
                if given and (index or given not in (SKIP, digest([body["model"], call["id"]]))):
                    yield "Corrupted thought signature."

    @rule("https://ai.google.dev/gemini-api/docs/openai")
    def efforts_and_fields(self, body):
        if body.get("reasoning_effort") not in (None, "low", "medium", "high"):
            yield "Thinking level is not supported for this model."
        for name in {"store", "prompt_cache_key", "cache_control", "reasoning"} & set(body):
            yield f'Invalid JSON payload received. Unknown name "{name}": Cannot find field.'

    def call(self, index, call_id, body):
        """No index, and a signature on the first call only."""
        signed = {
            "extra_content": {"google": {"thought_signature": digest([body["model"], call_id])}}
        }
        return {"id": call_id} | ({} if index else signed)

    def usage(self, tokens, cached):
        return super().usage(tokens, cached) | {"completion_tokens": 30}


class OpenRouter(Chat):
    name, models = "openrouter", ("anthropic/claude-opus-5.6", "openai/gpt-6-astra")

    def listed(self, model):
        entry = {
            "id": model,
            "context_length": 10**6,
            "pricing": {"prompt": "4e-6", "completion": "2e-5"},
        }
        return entry | {"architecture": {"input_modalities": ["text", "image"]}}

    def error(self, words):
        """https://openrouter.ai/docs/api/reference/errors-and-debugging"""
        metadata = {"raw": json.dumps({"type": "error", "error": {"message": words}})}
        return {"error": {"code": 400, "message": "Provider returned error", "metadata": metadata}}

    @rule("https://platform.claude.com/docs/en/build-with-claude/preserved-thinking")
    def claudes_thinking_is_bound_here_too(self, body):
        for at, message in replies(body):
            for detail in message.get("reasoning_details", ()):
                if detail["signature"] != self._signature(body, at):
                    yield f"messages.{at}.content.0: Invalid `signature` in `thinking` block."

    @rule("https://openrouter.ai/docs/guides/best-practices/reasoning-tokens")
    def reasoning_is_mandatory(self, body):
        if body.get("reasoning", {}).get("enabled") is False:
            yield "Reasoning is mandatory for this endpoint and cannot be disabled."

    @rule("https://platform.claude.com/docs/en/build-with-claude/vision")
    def image_sizes(self, body):
        if any(max(image.size) > 8_000 for image in images_in(body)):
            yield "At least one of the image dimensions exceed max allowed size: 8000 pixels"

    def _signature(self, body, at):
        before = [message | {"reasoning_details": None} for message in body["messages"][:at]]
        return digest([body["model"], "claude" in body["model"] and [body.get("tools"), before]])

    def thinking(self, body):
        detail = {
            "type": "reasoning.text",
            "text": THOUGHT,
            "signature": self._signature(body, None),
        }
        return {"reasoning": THOUGHT, "reasoning_details": [detail]}

    def stream(self, reply, body, tokens, cached):
        """https://openrouter.ai/docs/guides/best-practices/prompt-caching"""
        marked = "claude" not in body["model"] or "cache_control" in json.dumps(body)
        return super().stream(reply, body, tokens, cached if marked else 0)

    def usage(self, tokens, cached):
        return super().usage(tokens, cached) | {"cost": 0.0125}


class DeepSeek(Chat):
    name, models, sees = "deepseek", ("deepseek-v4-pro", "deepseek-v4-flash"), False

    @rule("https://api-docs.deepseek.com/guides/thinking_mode")
    def reasoning_is_passed_back(self, body):
        thinks = body.get("tools") and body.get("thinking") != {"type": "disabled"}
        if thinks and any("reasoning_content" not in it for _, it in replies(body)):
            yield "The `reasoning_content` in the thinking mode must be passed back to the API."
        if images_in(body):
            yield "Failed to deserialize: messages[1]: unknown variant `image_url`, expected `text`"

    def thinking(self, body):
        return {"reasoning_content": THOUGHT}


class Groq(Chat):
    name, models, sees = "groq", ("openai/gpt-oss-120b", "qwen/qwen3.6-27b"), False

    def listed(self, model):
        return {"id": model, "context_window": 131_072}

    @rule("https://github.com/NousResearch/hermes-agent/issues/11089")
    def messages_have_no_other_fields(self, body):
        for at, message in replies(body):
            for name in set(message) - {"role", "content", "tool_calls", "reasoning"}:
                yield f"'messages.{at}' : property '{name}' is unsupported"

    @rule("https://console.groq.com/docs/reasoning")
    def efforts(self, body):
        known = ("low", "medium", "high") if "gpt-oss" in body["model"] else ("none", "default")
        if body.get("reasoning_effort", known[0]) not in known:
            yield f"`reasoning_effort` must be one of {' or '.join(f'`{it}`' for it in known)}"

    @rule("https://github.com/HunorLaczko/ha-groq-cloud-api/issues/25")
    def tool_count(self, body):
        if len(body.get("tools", ())) > 128:
            yield "'tools' : maximum number of items is 128"

    def thinking(self, body):
        return {"reasoning": THOUGHT}


class Mistral(Chat):
    name, models = "mistral", ("mistral-medium-3-5", "mistral-small-2603")

    def listed(self, model):
        return {"id": model, "max_context_length": 262_144, "capabilities": {"vision": True}}

    def error(self, words):
        return {"object": "error", "message": words, "type": "invalid_request_error"}

    @rule("https://docs.mistral.ai/api", 422)
    def no_other_fields(self, body):
        known = {"model", "messages", "stream", "tools", "max_tokens", "temperature", "top_p"}
        names = set(body) - known - {"parallel_tool_calls", "reasoning_effort"}
        for _, message in replies(body):
            names |= set(message) - {"role", "content", "tool_calls"}
        for name in names:
            yield {"detail": [{"loc": ["body", name], "msg": "Extra inputs are not permitted"}]}

    @rule("https://github.com/mistralai/mistral-common")
    def order_and_ids(self, body):
        roles = " ".join(message["role"] for message in body["messages"])
        if "tool user" in roles:
            yield "Unexpected role 'user' after role 'tool'"
        if roles.endswith("assistant"):
            yield "Expected last role User or Tool (or Assistant with prefix True) for serving"
        for call in (call for _, it in replies(body) for call in it.get("tool_calls", ())):
            if not re.fullmatch(r"[a-zA-Z0-9]{9}", call["id"]):
                yield f"Tool call id was {call['id']} but must be a-z, A-Z, 0-9, of length 9."

    @rule("https://docs.mistral.ai/inference/conversations/reasoning")
    def efforts(self, body):
        if (effort := body.get("reasoning_effort")) not in (None, "none", "high"):
            yield f"reasoning_effort='{effort}' is not supported. Must be one of 'none', 'high'"

    def thinking(self, body):
        return {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": THOUGHT}]}]}
