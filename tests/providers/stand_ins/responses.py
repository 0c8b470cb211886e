"""OpenAI and xAI."""

import jsonschema_rs
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

from tests.providers.sdk import conforms
from tests.providers.stand_ins.base import THOUGHT, StandIn, digest, images_in, rule
from tests.support.wires import sse

SDK = "https://github.com/openai/openai-python"
GUIDES = "https://developers.openai.com/api/docs/guides"


class Responses(StandIn):
    path = "/v1/responses"

    @rule(SDK)
    def fields(self, body):
        try:
            conforms(body, ResponseCreateParamsStreaming)
        except jsonschema_rs.ValidationError as error:
            yield f"Unknown parameter: '{error.instance_path}'."

    @rule(f"{GUIDES}/function-calling")
    def calls_and_outputs_pair_up(self, body):
        calls, outputs = (
            [item["call_id"] for item in body["input"] if item.get("type") == kind]
            for kind in ("function_call", "function_call_output")
        )
        for call_id in set(calls) - set(outputs):
            yield f"No tool output found for function call {call_id}."
        for call_id in set(outputs) - set(calls):
            yield f"No tool call found for function call output with call_id {call_id}."

    @rule(f"{GUIDES}/reasoning")
    def reasoning_is_the_models_own_and_leads_to_something(self, body):
        for item, after in zip(body["input"], [*body["input"][1:], {}], strict=True):
            if item.get("type") != "reasoning":
                continue
            if item.get("encrypted_content") != digest([body["model"], item["id"]]):
                yield f"The encrypted content for item {item['id']} could not be verified."
            if after.get("type") != "function_call" and after.get("role") != "assistant":
                yield f"Item '{item['id']}' of type 'reasoning' lacks its required following item."

    def prompt(self, body):
        return [body.get("tools"), body.get("instructions"), *body["input"]]

    def visible(self, body):
        return [tool["name"] for it in (body, *body["input"]) for tool in it.get("tools", ())]

    def usage(self, tokens, cached):
        usage = {"input_tokens": tokens, "input_tokens_details": {"cached_tokens": cached}}
        usage |= {"output_tokens": 586, "output_tokens_details": {"reasoning_tokens": 556}}
        return usage | {"total_tokens": tokens + 586}

    def stream(self, reply, body, tokens, cached):
        name = f"rs_{len(self.accepted)}"
        thought = {"type": "reasoning", "id": name, "summary": []}
        if "reasoning.encrypted_content" in body.get("include", ()):
            thought["encrypted_content"] = digest([body["model"], name])
        events = [
            {"type": "response.reasoning_summary_text.delta", "output_index": 0, "delta": THOUGHT},
            {"type": "response.output_item.done", "output_index": 0, "item": thought},
            {"type": "response.output_text.delta", "output_index": 1, "delta": reply.text},
        ]
        for index, (call_id, tool, arguments) in enumerate(reply.calls, 2):
            item = {
                "type": "function_call",
                "call_id": call_id,
                "name": tool,
                "arguments": arguments,
            }
            events.append(
                {"type": "response.output_item.done", "output_index": index, "item": item}
            )
        response = {
            "usage": self.usage(tokens, cached),
            "incomplete_details": {"reason": reply.finish},
        }
        end = "incomplete" if reply.finish else "completed"
        return sse(*events, {"type": f"response.{end}", "response": response})


class OpenAI(Responses):
    name, models = "openai", ("gpt-6-astra", "gpt-6-sol")

    @rule("https://github.com/UKGovernmentBEIS/inspect_ai/pull/5254")
    def astra_always_reasons(self, body):
        effort = body.get("reasoning", {}).get("effort")
        if "astra" in body["model"] and effort in ("none", "minimal"):
            yield (
                f"Unsupported value: '{effort}' is not supported with the '{body['model']}' model. "
                "Supported values are: 'low', 'medium', 'high', 'xhigh', and 'max'."
            )
        for name in {"temperature", "top_p"} & set(body):
            yield f"Unsupported parameter: '{name}' is not supported with this model."

    @rule(f"{GUIDES}/tools-tool-search")
    def a_tool_is_declared_once(self, body):
        if len(set(names := self.visible(body))) < len(names):
            yield "Invalid 'input': a tool is declared twice."


class XAI(Responses):
    name, models = "xai", ("grok-4.7", "grok-build-0.1")

    @rule("https://docs.x.ai/developers/model-capabilities/text/best-practices")
    def only_its_own_kinds_of_item(self, body):
        if any(item.get("type") == "additional_tools" for item in body["input"]):
            yield "Failed to deserialize the JSON body: no variant of untagged enum ModelInput"
        if body.get("tools") and not body.get("prompt_cache_key"):
            yield "(Only this stand-in refuses it.) The guide asks for a prompt_cache_key."

    @rule("https://github.com/earendil-works/pi/issues/8381")
    def efforts(self, body):
        effort = body.get("reasoning", {}).get("effort")
        if effort and "build" in body["model"]:
            yield f"Model {body['model']} does not support parameter reasoningEffort."
        if effort not in (None, "low", "medium", "high", "xhigh"):
            yield f"This model does not support `reasoning_effort` value `{effort}`."

    @rule("https://docs.x.ai/developers/model-capabilities/images/understanding")
    def image_types(self, body):
        if any(image.format not in ("PNG", "JPEG") for image in images_in(body)):
            yield "Unsupported image format."

    def usage(self, tokens, cached):
        """https://github.com/UKGovernmentBEIS/inspect_ai/issues/5528"""
        return super().usage(tokens, cached) | {"output_tokens": 30}
