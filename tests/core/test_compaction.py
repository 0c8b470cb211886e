"""Long conversations in small windows."""

import pytest

from ferrule.contracts import events as ev
from ferrule.contracts.messages import Note
from tests.support.model import Reply, call, say
from tests.support.user import command, turn, write

OVERFLOW = Reply(
    status=400,
    body={"error": {"type": "exceed_context_size_error", "message": "exceeds the context size"}},
)


def is_summary(request):
    return not request.tools


@pytest.mark.parametrize("window", [4_096, 32_768])
async def test_a_long_turn_stays_within_the_window(user, model, window):
    write(
        user.config_dir / "model_profiles.json", {"profiles": [{"match": "*", "num_ctx": window}]}
    )
    for index in range(20):
        user.write(f"{index}.txt", f"file {index}\n" * (window // 32))
    reads = [call("read_file", path=f"{index}.txt") for index in range(20)]
    model.otherwise = lambda seen: (
        "THE SUMMARY" if is_summary(seen) else reads.pop(0) if reads else "done"
    )
    async with user.session() as session:
        session.context.note(Note("RULE: tabs only", "skill:style"))
        events = await turn(session, "MY OWN WORDS")
    assert events.end.text == "done" and events.of(ev.Compacted)
    assert max(seen.size for seen in model.requests) < window * 4
    last = model.requests[-1].text
    assert all(text in last for text in ("THE SUMMARY", "MY OWN WORDS", "RULE: tabs only"))
    assert "file 19" in last and "file 0\n" not in last


async def test_an_overflow_compacts_and_tries_again(user, model):
    model.script("a" * 3_000, OVERFLOW, say("SUMMARY").because("a summary"))
    model.script(say("fits").because("compacted"))
    async with user.session() as session:
        await turn(session, "first")
        assert (await turn(session, "second")).end.text == "fits"
    assert "aaa" not in model.requests[-1].text
    assert model.requests[-1].last.endswith("second")


async def test_a_prompt_that_cannot_fit_is_refused_and_not_cut(user, model):
    model.script(OVERFLOW)
    async with user.session() as session:
        assert (await turn(session, "x" * 200_000)).end.stopped == "error"
    assert len(model.requests[0].last) == 200_000


async def test_a_failed_summary_changes_nothing(user, model):
    model.script("reply " * 200, say("").because("a summary"), say("ok").because("after it"))
    async with user.session() as session:
        await turn(session, "first")
        assert "no summary" in await command(session, "/compact")
        await turn(session, "second")
    assert model.requests[2]["messages"][:2] == model.requests[0]["messages"]
    assert "reply reply" in model.requests[2].text


async def test_a_summary_that_was_cut_short_never_replaces_the_history(user, model):
    cut = [say("A frag", finish="length").because("a summary") for _ in range(2)]
    model.script("reply " * 200, *cut, say("ok").because("after it"))
    async with user.session() as session:
        await turn(session, "first")
        assert "cut short" in await command(session, "/compact keep the API names")
        await turn(session, "second")
    assert "keep the API names" in model.requests[1].last
    assert model.requests[2]["max_tokens"] > model.requests[1]["max_tokens"]
    assert "reply reply" in model.requests[3].text and "A frag" not in model.requests[3].text


async def test_a_summary_that_is_no_shorter_is_dropped(user, model):
    model.script("One.", "Two.", say("A longer summary. " * 20).because("a summary"))
    async with user.session() as session:
        await turn(session, "first")
        await turn(session, "second")
        assert "no shorter" in await command(session, "/compact")
        assert len(session.context.messages) == 4


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>{"name": "read_file", "arguments": {"path": "a"}}</tool_call>',
        '{"name": "read_file", "arguments": {"path": "a"}}',
        "Let me look.\n<function=read_file><parameter=path>a</parameter></function>",
        'assistant called read_file {"path": "a"}',
    ],
)
async def test_a_call_written_as_text_is_no_summary(user, model, text):
    model.script("a" * 3_000, "b" * 3_000, say(text).because("a summary"))
    async with user.session() as session:
        await turn(session, "first")
        await turn(session, "second")
        before = list(session.context.messages)
        assert "no summary" in await command(session, "/compact")
        assert session.context.messages == before
