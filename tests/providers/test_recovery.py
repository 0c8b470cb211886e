"""No refusal leaves a session unusable, and none on grounds of policy is worked around."""

import base64
import io
import json
import random

import pytest
from PIL import Image as pillow

from ferrule.contracts import events as ev
from ferrule.contracts.errors import Declined, ModelError, ModelSetupError, Unavailable
from ferrule.contracts.messages import Image, Note
from ferrule.providers import images
from tests.providers.stand_ins import XAI, Anthropic, Gemini, Groq, Mistral, OpenAI, OpenRouter
from tests.providers.stand_ins.base import images_in
from tests.providers.steps import finished, hidden_tools, image, picture, profile, warnings
from tests.support.model import call, say
from tests.support.user import turn
from tests.support.wires import Raw, asks, opened, request, stream


def refuses(text, words):
    return lambda body: text in json.dumps(body) and words


async def two_runs(user, server, *replies):
    """A turn, and another in a new run. Gives the warnings of both."""
    user.write("a.txt", "apples")
    server.script(*(replies or [call("read_file", path="a.txt")]), "One.", "Two.")
    told = []
    for resume in (None, "latest"):
        async with user.session(resume=resume, **server.flags) as session:
            told += warnings(await finished(session, "Go."))
    return told


@pytest.mark.parametrize(
    ("kind", "field", "words"),
    [
        (Groq, "stream_options", "Unrecognized request argument supplied: stream_options"),
        (Groq, "reasoning", "'messages.2' : property 'reasoning' is unsupported"),
        (Anthropic, "cache_control", "system.0.cache_control: Extra inputs are not permitted"),
        (OpenAI, "include", "Unknown parameter: 'include'."),
        (OpenAI, "store", "Unknown parameter: 'store'."),
        (OpenAI, "prompt_cache_key", "Unsupported parameter: prompt_cache_key"),
        (OpenRouter, "reasoning_details", "messages.2.reasoning_details: not permitted"),
    ],
)
async def test_a_refused_field_is_left_out_told_once_and_remembered(user, kind, field, words):
    with kind() as server:
        server.also = refuses(f'"{field}":', words)
        [told] = await two_runs(user, server)
    assert field in told and len(server.refusals) == 1


async def test_several_refusals_in_a_row(user):
    profile(user, temperature=0.2, top_p=0.9, reasoning="on")
    unverified = "Your organization must be verified to generate reasoning summaries."
    with OpenAI() as server:
        error = {"error": {"message": unverified, "param": "reasoning.summary"}}
        server.also = refuses('"summary": "auto"', Raw(error, 400))
        assert len(await two_runs(user, server)) == len(server.refusals) == 3
    assert server.accepted[-1]["reasoning"] == {"effort": "medium"}


async def test_a_remedy_that_did_not_help_is_forgotten(user):
    with Groq() as server:
        server.also = lambda body: "Something is wrong with stream_options"
        async with opened(user, **server.flags) as provider:
            with pytest.raises(ModelError, match="Something is wrong"):
                await stream(provider)
            assert b"stream_options" in provider.encode(request())
    assert len(server.refusals) == 2


@pytest.mark.parametrize(
    ("kind", "mark", "words"),
    [
        (
            Anthropic,
            "defer_loading",
            "tools.9.custom.defer_loading: Extra inputs are not permitted",
        ),
        (Anthropic, "tool_reference", "Input tag 'tool_reference' does not match any expected tag"),
        (OpenAI, "additional_tools", "Cannot determine type of 'item'"),
    ],
)
async def test_a_gateway_that_refuses_deferred_tools_gets_plain_ones(user, kind, mark, words):
    hidden_tools(user, "weather")
    with kind() as server:
        server.also = refuses(mark, words)
        [told] = await two_runs(
            user, server, call("search_tools", query="weather"), call("weather")
        )
    assert "deferred" in told and len(server.refusals) == 1


@pytest.mark.parametrize(
    ("kind", "mark", "words"),
    [
        (Anthropic, '"signature"', "messages.1.content.0: Invalid `signature` in `thinking` block"),
        (OpenAI, '"rs_1"', "The encrypted content for item rs_1 could not be verified."),
        (Mistral, '"thinking"', "messages[2]: unexpected chunk"),
        (Groq, "tool_calls", "messages[2].tool_calls[0]: something that no rule of ours knows"),
    ],
)
async def test_refused_history_is_sent_in_another_form_from_then_on(user, kind, mark, words):
    def only_the_first_reply(body):
        first = body.get("input") or body["messages"]
        return mark in json.dumps(first[:3]) and words

    with kind() as server:
        server.also = only_the_first_reply
        told = await two_runs(user, server)
    assert len(told) == len(server.refusals) <= 2 and "apples" in server.last


async def test_a_wrong_guess_is_not_remembered_with_the_right_one(user):
    hidden_tools(user, "weather")
    with Anthropic() as server:
        server.also = lambda body: (
            "tool_use" in json.dumps(body["messages"][:2]) and "messages.1: no"
        )
        told = await two_runs(user, server, call("search_tools", query="weather"))
    assert (
        "plain text" in told[-1] and "deferred" not in str(told) and "defer_loading" in server.last
    )


async def test_a_server_that_wants_reasoning_content_gets_it(user):
    words = "thinking is enabled but reasoning_content is missing in assistant tool call message"
    with Gemini() as server:
        server.also = lambda body: (
            len(body["messages"]) > 2 and "reasoning_content" not in json.dumps(body) and words
        )
        assert len(await two_runs(user, server)) == len(server.refusals) == 1


async def test_an_image_that_is_refused_becomes_a_note_and_others_stay(user):
    user.write("good.png", picture((60, 40)))
    user.write("bad.png", picture((61, 40)))
    with Anthropic() as server:
        server.also = lambda body: (
            any(it.width == 61 for it in images_in(body)) and "Could not process image"
        )
        [told] = await two_runs(
            user, server, *(call("read_file", path=f"{it}.png") for it in ("good", "bad"))
        )
    assert "image" in told and len(server.refusals) == 1
    assert len(images_in(server.accepted[-1])) == 1 and "provider refused it" in server.last


@pytest.mark.parametrize(
    ("most", "words", "left"),
    [
        (5, "Too many images provided. This model supports up to 5 images", 3),
        (0, "Image input is not supported by this model", 0),
    ],
)
async def test_too_many_images(user, most, words, left):
    with XAI() as server:
        server.also = lambda body: len(images_in(body)) > most and words
        server.script("Fine.")
        async with opened(user, **server.flags) as provider:
            await stream(
                provider, request(asks("?", *(image((9 + n, 9)) for n in range(6))), tools=())
            )
            assert provider.info.images == bool(left)
    assert [it.width for it in images_in(server.accepted[-1])] == [12, 13, 14][:left]


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "WEBP"])
def test_images_are_scaled_in_proportion_and_always_alike(kind):
    fitted = images.fitted(image((600, 9_000), kind), 2_000)
    [opened] = images_in({"data": fitted.data})
    assert opened.size == (133, 2_000) and fitted.media_type == f"image/{opened.format.lower()}"
    assert opened.format in ("PNG", "JPEG") and fitted == images.fitted(
        image((600, 9_000), kind), 2_000
    )


def test_heavy_vast_and_broken_images(monkeypatch):
    noise = pillow.frombytes("RGB", (300, 300), random.Random(1).randbytes(270_000))
    noise.save(file := io.BytesIO(), "PNG")
    heavy, small = Image("image/png", base64.b64encode(file.getvalue()).decode()), image()
    assert images.fitted(small, 2_000) == small
    assert images.fitted(Image("image/png", "AAAA"), 2_000).data == "AAAA"
    monkeypatch.setattr(images, "MOST_BYTES", 20_000)
    assert len(images.fitted(heavy, 2_000).data) <= 20_000
    monkeypatch.setattr(images, "MOST_PIXELS", 1_000)
    assert isinstance(images.fitted(heavy, 100), Note)


@pytest.mark.parametrize(
    ("kind", "reply", "words"),
    [
        (Anthropic, say("", finish="refusal", body={"explanation": "It is about X."}), "about X"),
        (Anthropic, say("PARTIAL", finish="refusal", body={"category": "cyber"}), "cyber"),
        (OpenAI, say("PARTIAL", finish="content_filter"), "content_filter"),
        (Gemini, say("PARTIAL", finish="content_filter: PROHIBITED_CONTENT"), "PROHIBITED"),
        (
            OpenAI,
            Raw({"error": {"message": "That image, no.", "code": "content_policy_violation"}}, 400),
            "That image",
        ),
        (
            OpenRouter,
            Raw({"error": {"message": "Request blocked by a guardrail"}}, 403),
            "guardrail",
        ),
    ],
)
async def test_a_refusal_on_policy_ends_the_turn_and_is_not_worked_around(user, kind, reply, words):
    with kind() as server:
        server.script(reply, "Gladly.")
        async with user.session(fallback_model=server.models[1], **server.flags) as session:
            end = (await turn(session, "Do it.")).end
            assert (end.stopped, end.text, len(server.accepted)) == ("error", "", 1)
            assert words in end.error and "/model" in end.error and "key" not in end.error
            assert isinstance(reply, Raw) or end.usage.cost_usd > 0
            await finished(session, "Something else.")
    assert "PARTIAL" not in server.last


@pytest.mark.parametrize("kind", [Anthropic, OpenAI, Gemini])
async def test_an_unknown_stop_reason_is_no_success_and_runs_nothing(user, kind):
    reply = call("write_file", path="a", content="x")
    reply.finish = "moon_phase"
    with kind() as server:
        server.script(reply)
        async with user.session(**server.flags) as session:
            end = (await turn(session, "Write.")).end
    assert end.stopped == "error" and "moon_phase" in end.error
    assert not (user.workspace / "a").exists()


async def test_geminis_malformed_call_gets_a_correction(user):
    reason = "function_call_filter: MALFORMED_FUNCTION_CALL"
    with Gemini() as server:
        server.otherwise = say("I will now write the file.", finish=reason)
        server.script(server.otherwise, call("write_file", path="a", content="x"), "Done.")
        async with user.session(**server.flags) as session:
            assert (await finished(session, "Write.")).end.text == "Done."
            assert "was malformed" in server.last
            assert "malformed" in (await turn(session, "Again.")).end.error


@pytest.mark.parametrize(
    ("written", "heard"),
    [
        ('{"name": "readFile", "arguments": {"path": "a.txt"}}', "apples"),
        ('<function=read_file>{"path": "a.txt"}</function>', "apples"),
        ('{"name": "read_file", "arguments": {"limit": 1}}', "path"),
        ("no call at all", "was malformed"),
        ("", "was malformed"),
    ],
)
async def test_groqs_failed_generation_is_mended_or_corrected(user, written, heard):
    user.write("a.txt", "apples")
    error = {"message": "Failed to call a function.", "code": "tool_use_failed"}
    with Groq() as server:
        server.script(Raw({"error": error | {"failed_generation": written}}, 400), "Done.")
        async with user.session(**server.flags) as session:
            await finished(session, "Read.")
    assert heard in server.accepted[-1]["messages"][-1]["content"]


def quota(name, **more):
    details = [{"violations": [{"quotaId": name}]}, more]
    return Raw([{"error": {"code": 429, "message": "Quota exceeded.", "details": details}}], 429)


def error(status, words, headers=None, **more):
    return Raw({"error": {"message": words, **more}}, status, headers or {})


@pytest.mark.parametrize(
    ("reply", "pause"),
    [
        (quota("GenerateRequestsPerMinutePerProject", retryDelay="38s"), 38),
        (error(429, "Rate limit reached on tokens per minute. Please try again in 1m4.5s."), 64.5),
        (error(429, "Please try again in 250ms"), 0.25),
        (error(429, "Later", {"retry-after-ms": "1500", "retry-after": "2"}), 1.5),
        (error(400, "Odd", {"x-should-retry": "true", "retry-after": "3"}), 3),
    ],
)
async def test_a_pause_that_the_provider_names_is_kept(user, waits, reply, pause):
    with Gemini() as server:
        server.script(reply, "Fine.")
        async with opened(user, **server.flags) as provider:
            assert (await stream(provider)).text == "Fine."
    assert waits == [pause]


@pytest.mark.parametrize(
    ("reply", "kind", "words"),
    [
        (quota("GenerateRequestsPerDayPerProject", retryDelay="38s"), Unavailable, "daily quota"),
        (
            error(429, "No.", details={"error_code": "enforced_spend_limit_reached"}),
            Unavailable,
            "spend limit",
        ),
        (
            error(400, "You have reached your specified API usage limits."),
            Unavailable,
            "spend limit",
        ),
        (error(500, "Broken", {"x-should-retry": "false"}), Unavailable, "would not help"),
        (error(402, "You can only afford 12."), ModelSetupError, "too little credit"),
        (
            error(400, "Provider returned error", metadata={"raw": '{"error": "The cause"}'}),
            ModelError,
            "The cause",
        ),
        (error(403, "Not in your region"), ModelSetupError, "does not allow.*region"),
        (error(403, "This API key is disabled"), ModelSetupError, "refused the key"),
        (error(403, "Needs moderation", metadata={"reasons": ["violence"]}), Declined, "violence"),
    ],
)
async def test_what_waiting_cannot_mend_is_tried_once_and_named(user, waits, reply, kind, words):
    with OpenRouter() as server:
        server.otherwise = reply
        async with opened(user, **server.flags) as provider:
            with pytest.raises(kind, match=words):
                await stream(provider)
    assert len(server.accepted) == 1


async def test_a_low_balance_shortens_replies(user):
    words = "Use fewer max_tokens. You requested up to 65536 tokens, but can only afford 30104."
    with OpenRouter() as server:
        server.also = lambda body: body.get("max_tokens", 65_536) > 30_104 and error(402, words)
        [told] = await two_runs(user, server)
    assert "balance" in told and len(server.refusals) == 1


async def test_a_reply_limit_that_the_server_names(user):
    with Anthropic() as server:
        words = "max_tokens: 32000 > 8192, which is the maximum allowed number of output tokens"
        server.also = lambda body: body["max_tokens"] > 8_192 and words
        await two_runs(user, server)
    assert server.accepted[-1]["max_tokens"] == 8_192 and len(server.refusals) == 1


def plan_of(limit):
    def check(body):
        asked = len(json.dumps(body)) // 4 + body.get("max_tokens", 0)
        words = f"Request too large on tokens per minute (TPM): Limit {limit}, Requested {asked}"
        return asked > limit and error(413, words, code="rate_limit_exceeded")

    return check


async def test_requests_are_kept_under_a_plans_limit(user):
    reads = [call("read_file", path=user.write(f"{n}.txt", f"{n} " * 3_000).name) for n in range(9)]
    with Groq() as server:
        server.also = plan_of(8_000)
        server.otherwise = lambda body: reads.pop() if reads and "tools" in body else "Done."
        async with user.session(**server.flags) as session:
            seen = await finished(session, "Read.")
    [told] = warnings(seen)
    assert "8,000 tokens a minute in your plan" in told
    assert seen.of(ev.Compacted) and not reads and len(server.refusals) <= 2


async def test_a_plan_that_no_request_fits_is_named(user):
    with Groq() as server:
        server.also = plan_of(500)
        async with user.session(**server.flags) as session:
            error = (await turn(session, "Hi.")).end.error
    assert "plan allows 500 tokens a minute" in error and "window" not in error
