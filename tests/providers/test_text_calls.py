import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferrule.contracts.events import ReasoningDelta, Replied, TextDelta
from ferrule.contracts.messages import Reasoning, Usage
from ferrule.providers.text_calls import salvaged
from tests.support.model import Reply
from tests.support.wires import SHELL, Streamed, opened, request, says, stream

ARGS = '{"path":"a.txt"}'
CALL = f'{{"name":"read_file","arguments":{ARGS}}}'
TAGGED = f"<tool_call>{CALL}</tool_call>"
READ_A = ("read_file", {"path": "a.txt"})
RM = '{"name":"run_shell","arguments":{"command":"rm -r build"}}'


async def sift(chunks, stop="stop", sent=None, reasoning=""):
    async def events():
        for chunk in chunks:
            yield TextDelta(chunk)
        thought = [Reasoning(reasoning)] if reasoning else []
        yield Replied(says(*thought, "".join(chunks)), Usage(), stop)

    return Streamed([event async for event in salvaged(events(), sent or request())])


def splits(text):
    return [list(text), *([text[:at], text[at:]] for at in range(len(text)))]


@pytest.mark.parametrize(
    ("written", "prose", "calls"),
    [
        (TAGGED, "", [READ_A]),
        (CALL, "", [READ_A]),
        (f"\n [{CALL}, {CALL}]\n", "", [READ_A] * 2),
        (f"One.\n{TAGGED}\n{TAGGED}\nDone.", "One.\n\nDone.", [READ_A] * 2),
        (f"<tool_call>\n[{CALL}]", "", [READ_A]),
        (f"<tool_call>[{CALL}</tool_call>", "", [READ_A]),
        ("<tool_call>{'name': 'read_file', 'arguments': {'path': 'a.txt',}}", "", [READ_A]),
        ('<tool_call>{"name":"read_file","path":"a.txt"}</tool_call>', "", [READ_A]),
        (json.dumps({"name": "read_file", "arguments": ARGS}, indent=2), "", [READ_A]),
        (f'{{"type":"function","function":{CALL}}}', "", [READ_A]),
        (f"I will read it.\n```json\n{CALL}\n```", "I will read it.", [READ_A]),
        (
            "Looking.\n<function=read_file>\n<parameter=path>\na.txt\n</parameter>\n"
            "<parameter=limit>\n5\n</parameter>\n</function>\n</tool_call>",
            "Looking.",
            [("read_file", {"path": "a.txt", "limit": 5})],
        ),
        (
            "<tool_call>\n<function=run_shell>\n<parameter=command>\n 12\n\n</parameter>\n"
            "</function>\n</tool_call>",
            "",
            [("run_shell", {"command": " 12\n"})],
        ),
        (f"[TOOL_CALLS][{CALL}]", "", [READ_A]),
        (f"[TOOL_CALLS]read_file[ARGS]{ARGS}", "", [READ_A]),
        (f"[TOOL_CALLS]read_file[ARGS]{ARGS}" * 2, "", [READ_A] * 2),
        (f'<|python_tag|>{{"name":"read_file","parameters":{ARGS}}}<|eom_id|>', "", [READ_A]),
        (f"<function=read_file>{ARGS}</function>", "", [READ_A]),
        ('[read_file(path="a.txt")]', "", [READ_A]),
        (f"<|channel|>commentary to=functions.read_file<|message|>{ARGS}<|call|>", "", [READ_A]),
        (f"<|channel|>commentary<|message|>{ARGS}<|call|>", "", [("", READ_A[1])]),
        (
            "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant to=functions.read_file"
            f"<|channel|>commentary <|constrain|>json<|message|>{ARGS}",
            "",
            [READ_A],
        ),
        ("<|channel|>final<|message|>It is 4.<|return|>", "It is 4.", []),
        ('<tool_call>{"name":"nope","arguments":{}}</tool_call>', "", [("nope", {})]),
        (
            '<tool_call>{"name":"run_shell","arguments":{"command":"echo </tool_call> é"}}',
            "",
            [("run_shell", {"command": "echo </tool_call> é"})],
        ),
        (f"<think>Maybe {RM}, or not.</think>\n\n{TAGGED}", "", [READ_A]),
        (f"<think>I should look.\n{TAGGED}</think>", "", [READ_A]),
        ("<think>2 < 4</think>\n\nIt is 4.", "It is 4.", []),
    ],
)
async def test_calls_in_text(written, prose, calls):
    for chunks in splits(written):
        got = await sift(chunks)
        assert (got.calls, got.text, got.shown.strip()) == (calls, prose, prose), chunks


@pytest.mark.parametrize(
    "text",
    [
        f"A call looks like this:\n```json\n{RM}\n```\nand then the tool runs.",
        f"Here:\n```xml\n<tool_call>{RM}</tool_call>\n```\nThat is all.",
        f"Here:\n```\n# a comment\n<tool_call>{RM}</tool_call>\n```",
        f"For example:\n```json\n{RM}\n```",
        f"Models write <tool_call>{RM}</tool_call> when they act.",
        f"Write `<tool_call>{RM}</tool_call>`",
        f"Sent:\n{RM}\nwhich failed.",
        "The <tool_call> tag opens a call.",
        '{"name": "my-package", "version": "1.0"}',
        '{"name": "read_file", "description": "Reads.", "parameters": {}}',
        '{"name":"nope","arguments":{}}',
        '{"name": "run_shell", "type": "tool"}',
        "a < b, c[0] and {x} [link](url) ``",
    ],
)
async def test_text_that_only_looks_like_a_call(text):
    for chunks in splits(text):
        got = await sift(chunks)
        assert (got.calls, got.text, got.shown) == ([], text, text), chunks


async def test_code_streams_without_waiting_for_the_end():
    lines = ["Use:\n", "```json\n", '{"name": "pkg"}\n', "```\n", "if a < b: [x]\n", "Done."]
    got = await sift(lines)
    assert [event.text for event in got[:-1]][-1] == "Done."


async def test_reasoning_that_ends_in_a_call():
    assert (await sift([""], reasoning=f"I must look.\n{TAGGED}\n")).calls == [READ_A]
    assert (await sift([""], reasoning=f"{TAGGED} No, not that.")).calls == []
    assert (await sift(["It is 4."], reasoning=TAGGED)).calls == []


async def test_think_tags_become_reasoning():
    got = await sift(list("<think>a </t b</think>Yes"))
    assert "".join(e.text for e in got if isinstance(e, ReasoningDelta)) == "a </t b"
    assert got.reply.message.parts[0] == Reasoning("a </t b")


@pytest.mark.parametrize("stop", ["length", "stop"])
async def test_an_unfinished_call_is_never_completed(stop):
    for end in range(len('{"name":"run_shell"'), len(RM) - 1):
        got = await sift([f"<tool_call>{RM[:end]}"], stop)
        [call] = got.reply.message.calls
        assert (call.arguments, got.shown, got.reply.stop) == (RM[:end].strip(), "", stop)


async def test_a_tool_that_was_not_sent_is_recognised():
    sent = request(tools=(SHELL,), resolve=lambda name: SHELL if name == "read_file" else None)
    assert (await sift([CALL], sent=sent)).calls == [READ_A]


PIECES = [*TAGGED.split('"'), '"', "```", "\n", "<function=", "<parameter=", ">", "[TOOL_CALLS]"]
PIECES += ["<|channel|>", "<|message|>", "<think>", "</think>", "[", "(", ")", "]", "x ", CALL]


@given(st.lists(st.sampled_from(PIECES), max_size=14))
async def test_any_text_gives_one_result_however_it_is_split(pieces):
    text = "".join(pieces)
    whole, bytewise = await sift([text]), await sift(list(text))
    assert whole.reply == bytewise.reply
    assert whole.shown.strip() == bytewise.shown.strip() == whole.text.strip()


async def test_through_a_server_and_switched_off(user, model):
    model.otherwise = Reply(TAGGED, chunk=1)
    async with opened(user) as provider:
        got = await stream(provider)
    assert got.calls == [READ_A] and got.shown == "" and got.reply.message.calls[0].id
    async with opened(user, aids=False) as provider:
        assert (await stream(provider)).text == TAGGED
