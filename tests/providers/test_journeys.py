"""One long session against each provider's rules. None of its requests may be refused."""

import json
import threading
from itertools import pairwise

import pytest

from ferrule.contracts import events as ev
from ferrule.contracts.operations import Interrupt, Prompt
from tests.providers import stand_ins
from tests.providers.stand_ins import Anthropic, DeepSeek, OpenAI
from tests.providers.stand_ins.base import THOUGHT, images_in
from tests.providers.steps import finished, hidden_tools, picture, profile, warnings
from tests.support.model import call, say
from tests.support.user import command


async def interrupted(session, server):
    server.script(say("Half of it", hold=(hold := threading.Event())))
    events = session.events(after=None)
    session.send(Prompt("Tell a long story."))
    async for event in events:
        if isinstance(event, ev.TextDelta):
            session.send(Interrupt())
        if isinstance(event, ev.TurnEnded):
            hold.set()
            return event.stopped == "interrupted"
    return False


def thoughts(server):
    """How many replies have their reasoning in the last request."""
    marks = (THOUGHT, 'encrypted_content": ', "thought_signature")
    return max(server.last.count(mark) for mark in marks)


@pytest.mark.parametrize("kind", stand_ins.ALL)
async def test_the_journey(user, model, kind):
    hidden_tools(user, "weather", "harbour")
    user.write("a.txt", "apples " * 3_000)
    user.write("b.txt", "berries")
    user.write("tall.png", picture((600, 9_000)))
    with kind() as server:
        async with user.session(effort="high", **server.flags) as session:
            reads = call("read_file", path="a.txt") + call("read_file", path="b.txt")
            found = (call("search_tools", query="weather"), call("weather"))
            server.script(reads, *found, call("read_file", path="tall.png"), "Seen.")
            first = await finished(session, "Look around.")
            assert [it.state for it in first.of(ev.ToolFinished)] == ["ok"] * 5
            assert "weather" not in server.visible(server.accepted[0])
            assert "berries" in server.last and "weather ran" in server.last
            assert len(images_in(server.accepted[-1])) == server.sees
            assert thoughts(server) >= (2 if kind is stand_ins.OpenRouter else 4)

            assert await interrupted(session, server)
            server.script(call("harbour"), "Calm.")
            await finished(session, "Give the harbour report.")

            server.script("A summary.", call("read_file", path="b.txt"), "Again.")
            await command(session, "/compact")
            await finished(session, "Once more.")
            assert "A summary." in server.last and "apples apples" not in server.last
            assert "Calm." in server.last

            await command(session, "/rewind 4")
            server.script(call("read_file", path="b.txt"), "Anew.")
            await finished(session, "Another way.")
            assert "Again." not in server.last

            await command(session, f"/model {server.name}/{server.models[1]}")
            server.script(call("read_file", path="b.txt"), "Switched.")
            await finished(session, "And you?")
            await command(session, f"/model {server.name}/{server.models[0]}")
            server.script(call("read_file", path="b.txt"), "Back.")
            await finished(session, "And you again?")
            kept = thoughts(server)
        async with user.session(resume="latest", **server.flags) as session:
            server.script("Resumed.")
            assert not warnings(await finished(session, "Still there?"))
            assert "Back." in server.last and thoughts(server) >= kept > 0
        assert not server.refusals and not server.replies


@pytest.mark.parametrize("kind", stand_ins.ALL)
async def test_a_session_moves_in_from_another_provider(user, kind):
    user.write("a.txt", "apples")
    with (DeepSeek if kind is Anthropic else Anthropic)() as other, kind() as server:
        for host in (other, server, other):
            resume = "latest" if other.accepted else None
            async with user.session(resume=resume, **host.flags) as session:
                host.script(call("read_file", path="a.txt") + call("read_file", path="no"), "Done.")
                await finished(session, "Read.")
        assert not other.refusals and not server.refusals


@pytest.mark.parametrize("kind", [Anthropic, OpenAI])
async def test_thirty_steps_and_three_found_tools_keep_the_cache(user, kind):
    hidden_tools(user, "weather", "harbour", "orchard")
    steps = [call("read_file", path=user.write(f"{n}.txt", f"{n} " * 400).name) for n in range(23)]
    for at, name in ((5, "weather"), (14, "harbour"), (24, "orchard")):
        steps[at:at] = [call("search_tools", query=name), call(name)]
    with kind() as server:
        server.script(*steps, "Done.")
        async with user.session(**server.flags) as session:
            usage = (await finished(session, "Work.")).end.usage
        prompts = [server.prompt(body) for body in server.accepted]
    assert len(prompts) == 30 and not server.refusals
    assert all(new[: len(old)] == old for old, new in pairwise(prompts))
    assert usage.cached_tokens / usage.input_tokens >= 0.9


async def test_claude_keeps_its_thinking_when_a_resume_changes_the_gate(user):
    with Anthropic() as server:
        for turns, gate in enumerate((1, 0, 2, 2)):
            server.script("Fine.")
            async with user.session(
                resume="latest" if turns else None, gate=gate, **server.flags
            ) as it:
                await finished(it, "Hello.")
            assert thoughts(server) == turns
    first, lowered, raised, _ = server.accepted
    assert "run_shell" not in server.visible(first) and "run_shell" in server.visible(raised)
    assert "not on offer for now: " in json.dumps(lowered) and not server.refusals


async def test_a_tool_that_stays_declared_still_cannot_run(user):
    with Anthropic() as server:
        server.script("Fine.", call("write_file", path="a", content="x"), "No.")
        async with user.session(**server.flags) as session:
            await finished(session, "Hello.")
            await command(session, "/gate 0")
            await finished(session, "Write.")
    assert not (user.workspace / "a").exists()


async def test_thinking_is_left_out_once_a_tool_changes_or_the_session_is_old(user):
    hidden_tools(user, "weather")
    with Anthropic() as server:

        async def resumed():
            server.script("Fine.")
            async with user.session(resume="latest", **server.flags) as session:
                assert not warnings(await finished(session, "Go on."))
            return thoughts(server)

        server.script(call("weather"), "Dry.")
        async with user.session(**server.flags) as session:
            await finished(session, "Give the weather report.")
        (user.config_dir / "tools/weather.md").write_text("Now something else.")
        assert (await resumed(), await resumed()) == (0, 1)
        [journal] = user.state_dir.glob("sessions/*/*/journal.jsonl")
        records = [json.loads(line) for line in journal.read_text().splitlines()]
        for record in records:
            record.get("message", {}).pop("opaque", None)
        journal.write_text("".join(json.dumps(record) + "\n" for record in records))
        assert (await resumed(), await resumed()) == (0, 1)
    assert not server.refusals


async def test_an_automatic_compaction_leaves_stale_thinking_out(user):
    user.write("a.txt", "apples " * 3_000)
    profile(user, num_ctx=64_000)
    full = call("read_file", path="a.txt", limit=1)
    full.prompt_tokens = 60_000
    with Anthropic() as server:
        server.script(*(call("read_file", path="a.txt", limit=n) for n in range(2, 6)), full)
        server.script("A summary.", "Done.")
        async with user.session(**server.flags) as session:
            seen = await finished(session, "Read.")
    assert seen.of(ev.Compacted)[0].kept and not server.refusals
    assert server.accepted[-2]["max_tokens"] == 16_000
