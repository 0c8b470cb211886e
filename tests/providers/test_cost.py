"""Windows, prices, `/cost` and `--max-cost`."""

import json
import subprocess
import sys
import time
from calendar import timegm
from datetime import UTC, datetime

import genai_prices
import pytest

from ferrule.app import Host, Project
from ferrule.app.jobs import run_job
from ferrule.contracts.messages import Usage
from ferrule.features.schedule.attempt import Attempt
from ferrule.providers.library import look_up
from ferrule.providers.prices import cost_of
from ferrule.providers.services import SERVICES
from tests.providers.stand_ins import XAI, Anthropic, Gemini, OpenAI, OpenRouter
from tests.providers.steps import finished, profile
from tests.support.model import Reply, call
from tests.support.user import command, turn
from tests.support.wires import deltas, opened, stream
from tests.tui.pilot import launch

DOLLAR = {"input": 1_000, "output": 0}
"""For a request of 1,000 tokens."""


def costing_a_dollar(reply):
    reply = Reply(reply) if isinstance(reply, str) else reply
    reply.prompt_tokens = 1_000
    return reply.because("sessions take turns")


@pytest.mark.parametrize(
    ("name", "window", "assumed"),
    [
        ("openai/gpt-6-astra", 922_000, False),
        ("openai/gpt-4o", 128_000, False),
        ("deepseek/deepseek-v4-pro", 1_000_000, False),
        ("xai/grok-4.7", 500_000, False),
        ("anthropic/claude-opus-5-6", 1_000_000, False),
        ("openai-compat/us.anthropic.claude-opus-5-6", 1_000_000, False),
        ("openai/told", 12_345, False),
        ("openai/unheard-of", 128_000, True),
        ("vllm/gpt-oss-120b", 32_768, True),
    ],
)
async def test_windows(user, model, name, window, assumed):
    model.pages["/v1/models"] = {"data": [{"id": "told", "max_input_tokens": 12_345}]}
    async with user.session(model=name) as session:
        shown = await command(session, "/model")
    assert f"window {window:,} tokens" in shown and ("a default" in shown) == assumed


async def test_a_profile_beats_the_library(user):
    profile(user, num_ctx=2_000_000, price={"input": 1, "output": 2, "cache_read": 0.5})
    with OpenAI() as server:
        server.script(Reply("Hi.", prompt_tokens=1_000))
        async with opened(user, **server.flags) as provider:
            assert provider.info.window == 2_000_000
            assert (await stream(provider)).reply.usage.cost_usd == (1_000 + 2 * 586) / 1e6


@pytest.mark.parametrize(
    ("service", "name", "hour"),
    [
        ("anthropic", "claude-opus-5-6", 0),
        ("openai", "gpt-6-astra", 0),
        ("xai", "grok-4.7", 0),
        ("gemini", "gemini-3.1-pro-preview", 0),
        ("groq", "openai/gpt-oss-120b", 0),
        *(("deepseek", "deepseek-v4-pro", hour) for hour in (0, 1, 4, 7)),
    ],
)
def test_cached_prices_agree_with_the_library(tmp_path, service, name, hour):
    moment, service = datetime(2026, 12, 1, hour, tzinfo=UTC), SERVICES[service]
    look_up(service, name, tmp_path)
    price = look_up(service, name, tmp_path).price
    for given in (50_000, 200_000, 200_001, 400_000):
        counts = {"cache_read_tokens": 20_000, "cache_write_tokens": 7_000, "output_tokens": 900}
        wanted = genai_prices.calc_price(
            genai_prices.Usage(input_tokens=given, **counts),
            name,
            provider_id=service.listed_as or service.name,
            genai_request_timestamp=moment,
        )
        ours = cost_of(price, Usage(given, 900, 20_000, 7_000), timegm(moment.timetuple()))
        assert ours == pytest.approx(float(wanted.total_price))


def test_the_library_is_imported_once_and_a_damaged_cache_is_harmless(user, model):
    model.otherwise = costing_a_dollar("Hi.")

    def imports():
        argv = [
            sys.executable,
            "-X",
            "importtime",
            "-m",
            "ferrule",
            "-m",
            "gpt-4o",
            "-p",
            "Hi",
            "--json",
        ]
        done = subprocess.run(
            argv, env=user.env, cwd=user.workspace, capture_output=True, text=True
        )
        assert json.loads(done.stdout)["cost_usd"] == pytest.approx(0.00251)
        return "genai_prices" in done.stderr

    assert (imports(), imports()) == (True, False)
    (user.home / ".cache/ferrule/prices.json").write_text("{")
    assert imports()


@pytest.mark.parametrize(("kind", "tokens"), [(XAI, 586), (OpenAI, 586), (Gemini, 100)])
async def test_reasoning_is_counted_once(user, kind, tokens):
    with kind() as server:
        server.script("Hi.")
        async with user.session(**server.flags) as session:
            assert (await finished(session, "Hi")).end.usage.output_tokens == tokens


async def test_openrouter_caches_claude_and_says_what_it_billed(user):
    with OpenRouter() as server:
        server.script(call("read_file", path="."), "Hi.")
        async with user.session(**server.flags) as session:
            usage = (await finished(session, "Hi")).end.usage
    assert usage.cached_tokens > 1_000 and usage.cost_usd == 0.025


async def test_a_server_that_counts_nothing_still_costs(user, server):
    server.on("/v1/chat/completions", deltas("Hello."))
    async with opened(user, model="gpt-4o", base_url=server.url) as provider:
        assert (await stream(provider)).reply.usage.cost_usd > 0


async def test_cost_by_model_lasts_through_a_rewind_and_a_resume(user):
    with Anthropic() as server:
        server.script(call("task", prompt="Help.", model=server.models[1]), "Helped.", "Done.")
        async with user.session(**server.flags) as session:
            assert "Nothing" in await command(session, "/cost")
            usage = (await finished(session, "Go.")).end.usage
            await command(session, "/rewind 1")
        async with user.session(resume="latest", **server.flags) as session:
            [table] = json.loads(await command(session, "/cost"))
    labels = ["anthropic/claude-opus-5-6", "anthropic/claude-sonnet-5-6 (subagents)", "Total"]
    assert [row[0] for row in table["rows"]] == labels and usage.cache_write_tokens > 1_000
    counts = (server.tokens, usage.cached_tokens, usage.cache_write_tokens, 300)
    assert table["rows"][-1][1:] == [*(f"{it:,}" for it in counts), f"${usage.cost_usd:.4f}"]


def test_an_unknown_price_is_null_and_refuses_a_limit_only_where_somebody_bills(user, model):
    model.script("Hi.")
    assert user.json("-p", "Hi", "--max-cost", "1")["cost_usd"] is None
    result = user.json("-p", "Hi", "--max-cost", "1", "-m", "groq/unheard-of", code=2)
    assert "model_profiles.json" in result["error"] and len(model.requests) == 1
    assert "above 0" in user.run("-p", "Hi", "--max-cost", "0", code=2).stderr


def test_the_limit_ends_a_turn_and_the_next_has_its_own(user, model):
    profile(user, price=DOLLAR)
    model.script(*(costing_a_dollar(call("read_file", path=str(n))) for n in range(3)))
    result = user.json("-p", "Go", "--max-cost", "2.5", code=1)
    assert (result["stopped"], result["cost_usd"], len(model.requests)) == ("max_cost", 3, 3)
    model.script(costing_a_dollar("Done."))
    assert user.json("-c", "-p", "On", "--max-cost", "2.5")["cost_usd"] == 1


async def test_a_subagent_spends_from_its_parents_limit(user, model):
    profile(user, price=DOLLAR)
    model.script(costing_a_dollar(call("task", prompt="Help.")))
    model.otherwise = lambda seen: costing_a_dollar(
        call("read_file", path=str(len(model.requests)))
    )
    async with user.session(max_cost=2.5) as session:
        end = (await turn(session, "Go.")).end
    assert (end.stopped, end.usage.cost_usd, len(model.requests)) == ("max_cost", 3, 3)


async def test_a_durable_job_keeps_its_limit(user, model):
    profile(user, price=DOLLAR)
    user.run("schedule", "add", "every 1h", "Go.", "--max-cost", "0.5")
    model.script(costing_a_dollar(call("read_file", path="a")))
    [job] = Project(user.config(), print).jobs.read().jobs.values()
    attempt = Attempt(job, time.time(), time.time, print)
    async with Host() as host:
        run = await run_job(host.open_unattended, user.config(), attempt)
    assert run.outcome == "failed" and "--max-cost" in run.text


async def test_the_status_line_shows_cost_and_effort(user, model):
    profile(user, price=DOLLAR)
    model.script(costing_a_dollar("Hello."))
    async with launch(user, effort="high") as ui:
        await ui.send("hi")
        assert "high" in (await ui.sees("$1.00")).strip().splitlines()[-1]
