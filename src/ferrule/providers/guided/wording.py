"""The prompts. All start with the session's system prompt, so the server's cache holds it."""

import json
import re
from collections.abc import Iterator, Sequence

from ferrule.contracts.messages import Message, Text
from ferrule.contracts.models import Request
from ferrule.providers.guided.aims import CHANGES
from ferrule.providers.guided.progress import Choice
from ferrule.providers.guided.rewrite import FENCE, Passage
from ferrule.providers.guided.turns import FinishedCall, Turn
from ferrule.providers.history import described
from ferrule.providers.http import decode

OPENING = '<tool_call>[{"name": "'

_CALLING = """{system}

You are an expert in composing functions. You have access to the following tools:
<tools>{tools}</tools>

The output MUST strictly adhere to the following format, and NO other text MUST be \
included.{decline}
<tool_call>[{{"name": "func_name", "arguments": {{"argument": "value"}}}}]</tool_call>"""
_DECLINE = " If no function call is needed, please make the tool calls an empty list '[]'."
_LONGEST_CALL = 1_024
_LONGEST_ANSWER = 700
_LONGEST_FLATTENED = 1_500


def start_of_call(choice: Choice, turn: Turn) -> str:
    """The words that are put in the model's mouth, where the task leaves it no choice."""
    if choice.given:
        name, value = map(json.dumps, choice.given)
        return f'{OPENING}{choice.tools[0].name}", "arguments": {{{name}: {value}'
    if choice.aim is None:
        return ""
    if len(choice.tools) > 1:
        return OPENING[:-2]
    start = f'{OPENING}{choice.tools[0].name}", "arguments":'
    file = turn.real_name(choice.aim.file)
    # An edit that names nothing to replace was meant to add something.
    adds = choice.aim.action == "append" or any(
        done.arguments.get("old_string") == "" for done in turn.done
    )
    if adds and choice.tools[0].name == "edit_file" and (tail := _tail(turn.content(file))):
        longer = json.dumps(
            {"path": file, "old_string": tail, "new_string": f"{tail}\n"}, ensure_ascii=False
        )
        return f"{start} {longer[:-2]}"
    if file and choice.aim.action in CHANGES:
        return f'{start} {{"path": {json.dumps(file)},'
    if file and choice.aim.action == "read":
        return f'{start} {{"path": {json.dumps(file)[:-1]}'
    if choice.aim.command and not any(it.result.is_error for it in turn.done):
        return f'{start} {{"command": {json.dumps(choice.aim.command, ensure_ascii=False)[:-1]}'
    # Left alone here, the model may copy the schema in place of filling it in.
    required = choice.tools[0].schema.get("required")
    return f'{start} {{"{required[0]}":' if required else start


def calling(request: Request, turns: Sequence[Turn], choice: Choice, start: str) -> Request:
    tools = json.dumps([described(tool) for tool in choice.tools], ensure_ascii=False)
    decline = "" if choice.aim else _DECLINE
    system = _CALLING.format(system=request.system, tools=tools, decline=decline)
    turn = turns[-1]
    text = _with_results(turn, needs_paths=not (choice.aim and choice.aim.file))
    if (
        choice.aim
        and turn.done
        and choice.aim.clause not in turn.task[: len(choice.aim.clause) + 1]
    ):
        text += f"\nNow: {choice.aim.clause.removeprefix('and ').removeprefix('then ')}"
    messages = [*_earlier(turns[:-1]), _said("user", text)]
    messages += [_said("assistant", start)] if start else []
    return Request(system, tuple(messages), max_tokens=_LONGEST_CALL)


def rewriting(request: Request, turn: Turn, passage: Passage) -> Request:
    others = [done for done in turn.done if done.arguments.get("path") != passage.file]
    shown = f"The content of {passage.file} is:\n{FENCE}\n{passage.text}\n{FENCE}"
    task = f"{shown}\n\n{turn.task}"
    text = _with_results(Turn(task, turn.notes, others)) + "\nReply with the whole updated file."
    start = f"Here is the updated {passage.file}:\n{FENCE}\n"
    messages = (_said("user", text), _said("assistant", start))
    return Request(request.system, messages, max_tokens=_LONGEST_CALL)


def answering(request: Request, turns: Sequence[Turn]) -> Request:
    messages = (*_earlier(turns[:-1]), _question(turns[-1]))
    return Request(request.system, messages, max_tokens=_LONGEST_ANSWER)


def _question(turn: Turn) -> Message:
    text = _with_results(turn, needs_paths=True)
    if turn.done and turn.done[-1].result.is_error and turn.done[-1].name != "run_shell":
        text += "\nThe last step failed, so this is not done. Say that, and why, in one sentence."
    elif turn.done and turn.done[-1].name in ("write_file", "edit_file"):
        text += "\nThe steps above have been carried out. Say in one sentence how they went."
    elif turn.skills:
        text += "\n\nAnswer in a sentence." if turn.task.endswith("?") else "\n\nKeep it short."
    elif turn.done:
        text += "\nAnswer briefly from the result above."
    return _said("user", text)


def _earlier(turns: Sequence[Turn]) -> Iterator[Message]:
    for turn in turns:
        yield _question(turn)
        yield _said("assistant", turn.answer or "(interrupted)")


def _with_results(turn: Turn, *, needs_paths: bool = False) -> str:
    """Rules are followed far more often when they stand after the task."""
    rules = [f"Follow these rules:\n{body}" for body in turn.skills]
    told = [done for done in turn.done if not _is_preparation(done)]
    # A look that found no file distracts, unless the model must explain it or pick another.
    told = [it for it in told if not it.found_no_file or (needs_paths and it is told[-1])]
    # After a search that found nothing, the model overlooks the hits of the next one.
    told = [it for it in told if not it.found_nothing or not any(done.hits for done in told)]
    return "\n\n".join([*turn.news, *map(_told, told), turn.task, *rules])


def _is_preparation(done: FinishedCall) -> bool:
    loaded = done.name == "load_skill" and done.result.text.startswith("Loaded ")
    return loaded or done.name == "search_tools"


def _told(done: FinishedCall) -> str:
    text, given = done.result.text.strip(), done.arguments
    if done.result.is_error:
        return f"{done.name} {json.dumps(given, ensure_ascii=False)} failed:\n{text}"
    match done.name:
        case "read_file":
            return f"The content of {given.get('path')} is:\n{text}"
        case "run_shell":
            return f"The command `{given.get('command')}` was run. Its output:\n{text}"
        case "grep_files" | "glob_files":
            return f"A search for {given.get('pattern')} found:\n{text}"
        case "write_file" | "edit_file":
            return text
    return f"{done.name} {json.dumps(given, ensure_ascii=False)} returned:\n{_plain(text)}"


def _plain(text: str) -> str:
    """JSON as one line for each value. From nested objects, the model quotes the wrong field."""
    data = decode(text) if len(text) < _LONGEST_FLATTENED else None
    return "\n".join(_values(data, "")) if data and isinstance(data, dict) else text


def _values(data: object, label: str) -> Iterator[str]:
    if isinstance(data, dict):
        for key, value in data.items():
            yield from _values(value, f"{label} {key}".strip())
    else:
        yield f"{label}: {data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)}"


def _tail(content: str) -> str:
    """The fewest last lines that stand in the file only once, if all of it has been read."""
    text = content.rstrip("\n")
    if re.search(r"offset=\d+\.\]\Z", text):
        return ""
    lines = text.split("\n")
    tails = ("\n".join(lines[-count:]) for count in range(1, len(lines) + 1))
    return next((tail for tail in tails if text.find(tail) == text.rfind(tail)), "")


def _said(role: str, text: str) -> Message:
    if role == "user":
        return Message("user", "ferrule", (Text(text),))
    return Message("assistant", "model", (Text(text),))
