"""How far a turn has come, and which tools fit what is left."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from msgspec import Struct

from ferrule.contracts.messages import Json, Message, Note, ToolCall, ToolResult
from ferrule.contracts.models import Request
from ferrule.contracts.tools import Tool, ToolSpec
from ferrule.providers.guided.aims import (
    CHANGES,
    Action,
    Aim,
    aims_of,
    is_about_the_project,
    is_covered,
)
from ferrule.providers.http import decode

_FOR: dict[Action, tuple[str, ...]] = {
    "read": ("read_file",),
    "search": ("grep_files",),
    "list": ("glob_files",),
    "edit": ("edit_file",),
    "append": ("edit_file",),
    "write": ("write_file",),
    "run": ("run_shell",),
}
_GENERAL = {name for names in _FOR.values() for name in names}
_PREPARING = ("search_tools", "load_skill", "list_skills")
_MOST_FAILURES = 2
_MOST_CALLS = 10
_MOST_SCANNED = 2_000


class Done(Struct, frozen=True):
    name: str
    arguments: Json
    result: ToolResult

    def missed(self, file: str) -> bool:
        gone = self.result.is_error and "does not exist" in self.result.text
        return gone and self.name == "read_file" and self.arguments.get("path") == file

    def suggestion(self, file: str) -> str:
        """The path offered for a missing file, if only its folder, case or suffix differs."""
        offered = self.result.text.partition("Did you mean: ")[2].split(", ")
        name = PurePath(file).name.lower()
        same = (it for it in offered if name in ((p := PurePath(it.lower())).name, p.stem))
        return next(same, "") if file and self.missed(file) else ""


class Turn(Struct):
    task: str
    notes: list[Note] = []
    done: list[Done] = []
    answer: str = ""

    @property
    def skills(self) -> list[str]:
        """Their bodies. A folder matters only if it has files, and is apt to be talked about."""
        texts = (note.text for note in self.notes if note.key.startswith("skill:"))
        return [re.sub(r"\n\nSkill folder: .*\Z", "", it.partition("\n\n")[2]) for it in texts]

    @property
    def candidates(self) -> list[str]:
        """The ids of skills that may fit."""
        return [name for note in self.notes for name in _hinted(note)]

    @property
    def news(self) -> list[str]:
        """The other notes. Once a skill is loaded, further candidates only distract."""
        others = (note for note in self.notes if not note.key.startswith("skill:"))
        return [note.text for note in others if not (self.skills and _hinted(note))]


class Choice(Struct, frozen=True):
    tools: tuple[ToolSpec, ...]
    aim: Aim | None = None
    """What the task asks for next. Without one, the model may decline to call any tool."""
    skill: str = ""
    """The one skill that may fit. Left to decide, the model would not load it."""


def turns_of(messages: Sequence[Message]) -> list[Turn]:
    turns: list[Turn] = []
    calls: dict[str, ToolCall] = {}
    for message in messages:
        if message.role == "user" or not turns:
            turns.append(Turn(message.text))
        elif message.role == "assistant":
            calls.update((call.id, call) for call in message.calls)
            turns[-1].answer = message.text
        for part in message.parts:
            if isinstance(part, Note):
                turns[-1].notes.append(part)
            elif isinstance(part, ToolResult) and (call := calls.get(part.call_id)):
                turns[-1].done.append(Done(call.name, decode(call.arguments) or {}, part))
    return turns


def next_choices(turn: Turn, request: Request) -> Iterator[Choice]:
    """To be put to the model until it makes a call. After the last, it is time to answer."""
    failures = [done for done in turn.done if done.result.is_error]
    denied = any(done.result.text.startswith("Denied:") for done in failures)
    stuck = len(failures) > 1 and failures[-1].arguments == failures[-2].arguments
    if denied or stuck or len(failures) > _MOST_FAILURES or len(turn.done) >= _MOST_CALLS:
        return
    worked = [d for d in turn.done if not d.result.is_error and d.name not in _PREPARING]
    # A tool that was added for this very task may be what the user means.
    special = [t for t in request.tools if t.name not in (*_GENERAL, *_PREPARING) and not worked]
    if aims := _aims(turn):
        aim = next(_unmet(aims, turn.done), None)
        if aim and (tools := _named(request, _FOR[aim.action])):
            if special and aim.clause in turn.task[1:] and aim.action == "write":
                yield Choice(tuple(special))
            elif aim.action != "read":
                tools += special
            yield Choice(tuple(tools), aim)
    elif not worked and (special or not turn.skills):
        yield from _free_choices(turn, request, special)


def _hinted(note: Note) -> list[str]:
    is_hint = not note.key and "load_skill" in note.text.partition("\n")[0]
    return re.findall(r"(?m)^- (\S+?)(?:: |$)", note.text) if is_hint else []


def _free_choices(turn: Turn, request: Request, special: Sequence[ToolSpec]) -> Iterator[Choice]:
    """Given a tool, the model tends to use it, so a plain question gets none that cannot help."""
    loader = tuple(_named(request, ["load_skill"]))
    if loader and len(turn.candidates) == 1 and not (turn.done or special):
        yield Choice(loader, skill=turn.candidates[0])
    if 0 < len(closest := _closest(special, turn.task)) < len(special):
        yield Choice(closest)
    names = ["run_shell", "grep_files"] if is_about_the_project(turn.task[:_MOST_SCANNED]) else []
    if not turn.done:
        names += ["load_skill"] * bool(turn.candidates)
        names += ["search_tools"] * (not special and request.has_unsent())
    if tools := (*special, *_named(request, names)):
        yield Choice(tools)


def _closest(tools: Sequence[ToolSpec], task: str) -> tuple[ToolSpec, ...]:
    """Those whose names share the most words with the task. Among kin, the model takes any."""
    words = set(re.findall(r"[a-z]{4,}", task[:_MOST_SCANNED].lower()))
    names = (tool.name.rpartition("__")[2].lower() for tool in tools)
    shared = [len(words.intersection(re.findall(r"[a-z]+", name))) for name in names]
    return tuple(tool for tool, count in zip(tools, shared, strict=True) if count == max(shared))


def _aims(turn: Turn) -> list[Aim]:
    aims = aims_of(turn.task[:_MOST_SCANNED])
    for skill in turn.skills:
        body = skill.partition("\n\nSkill folder:")[0]
        planned = {aim.action for aim in aims}
        if planned & {"edit", "append"}:
            planned |= {"edit", "append"}
        added = (aim for aim in aims_of(body[:_MOST_SCANNED]) if aim.action not in planned)
        aims += [aim for aim in added if not is_covered(aim, aims)][:2]
    return aims


def _unmet(aims: Sequence[Aim], done: Sequence[Done]) -> Iterator[Aim]:
    """Each call meets one aim, in order."""
    rest = list(done)
    for aim in aims:
        if aim.action in CHANGES and any(_is_absent(call, aim.file) for call in done):
            aim = Aim("write", aim.clause, aim.file)
        met = next((call for call in rest if _meets(call, aim)), None)
        if met is None:
            yield aim
        else:
            rest.remove(met)


def _meets(call: Done, aim: Aim) -> bool:
    # A command that the user spelled out has been run, however it ended.
    if aim.command and call.arguments.get("command") == aim.command:
        return "No such file" not in call.result.text
    if call.result.is_error:
        return aim.action == "read" and _is_absent(call, aim.file)
    if call.name in (*_GENERAL, *_PREPARING):
        return call.name in _FOR[aim.action]
    return PurePath(aim.file).name in str(call.arguments)


def _is_absent(call: Done, file: str) -> bool:
    return call.missed(file) and not call.suggestion(file)


def _named(request: Request, names: Sequence[str]) -> list[ToolSpec]:
    sent = {tool.name: tool for tool in request.tools}
    found = (sent.get(name) or request.resolve(name) for name in names)
    return [tool.brief or tool if isinstance(tool, Tool) else tool for tool in found if tool]
