"""How far a turn has come, and which tools fit what is left."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from msgspec import Struct
from msgspec.structs import replace

from ferrule.contracts.models import Request
from ferrule.contracts.tools import Tool, ToolSpec
from ferrule.providers.guided.aims import CHANGES, Step, aims_of, is_covered
from ferrule.providers.guided.english import Action, files_in, is_about_the_project
from ferrule.providers.guided.rewrite import WHOLE, Passage, passage_for
from ferrule.providers.guided.turns import FinishedCall, Turn
from ferrule.search.words import Analyser, is_common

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


class Choice(Struct, frozen=True):
    tools: tuple[ToolSpec, ...]
    aim: Step | None = None
    """What the task asks for next. Without one, the model may decline to call any tool."""
    given: tuple[str, str] | None = None
    """The one tool's first argument, where it is plain and the model would not hit on it."""
    passage: Passage | None = None
    """What the model is to write out again, in place of a call."""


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
    if pattern := _wider_search(turn):
        yield Choice(tuple(_named(request, _FOR["search"])), given=("pattern", pattern))
    elif aims := _aims(turn, may_guess=not special):
        aim = next(_unmet(aims, turn), None)
        if aim and (tools := _named(request, _FOR[aim.action])):
            yield from _choices_for(aim, turn, tools, special)
    elif not worked and (special or not turn.skills):
        yield from _free_choices(turn, request, special)


def _choices_for(
    aim: Step, turn: Turn, tools: Sequence[ToolSpec], special: Sequence[ToolSpec]
) -> Iterator[Choice]:
    if special and aim.clause in turn.task[1:] and aim.action == "write":
        yield Choice(tuple(special))
    elif aim.action != "read":
        tools = [*tools, *special]
    tried = any(done.name == "edit_file" and done.result.is_error for done in turn.done)
    if aim.action == "edit" and not tried:
        file = turn.real_name(aim.file)
        if passage := passage_for(turn.task[:_MOST_SCANNED], file, turn.content(file)):
            yield Choice(tuple(tools), aim, passage=passage)
    yield Choice(tuple(tools), aim)


def _wider_search(turn: Turn) -> str:
    """After a first search that found nothing, a pattern for any telling word of the task."""
    searches = [done for done in turn.done if done.name == "grep_files"]
    if len(searches) != 1 or not turn.done[-1].found_nothing:
        return ""
    terms = Analyser().count(re.sub(r"\w*_\w*", "", turn.task[:_MOST_SCANNED]))
    telling = [term for term in terms if term.isalpha() and len(term) > 3 and not is_common(term)]
    names = re.findall(r"\w+_\w+", turn.task[:_MOST_SCANNED])
    return f"(?i){'|'.join((names or telling)[:8])}" if names or telling else ""


def _free_choices(turn: Turn, request: Request, special: Sequence[ToolSpec]) -> Iterator[Choice]:
    """Given a tool, the model tends to use it, so a plain question gets none that cannot help."""
    loader = tuple(_named(request, ["load_skill"]))
    if loader and len(turn.candidates) == 1 and not (turn.done or special):
        yield Choice(loader, given=("id", turn.candidates[0]))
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


def _aims(turn: Turn, may_guess: bool) -> list[Step]:
    task = turn.task[:_MOST_SCANNED]
    meant = turn.files if may_guess and not (turn.skills or turn.candidates) else []
    aims = aims_of(task, meant)
    for skill in turn.skills:
        body = skill.partition("\n\nSkill folder:")[0][:_MOST_SCANNED]
        planned = {aim.action for aim in aims}
        if planned & {"edit", "append"}:
            planned |= {"edit", "append"}
        added = (aim for aim in aims_of(body) if aim.action not in planned)
        aims += [aim for aim in added if not is_covered(aim, aims)][:2]
    return aims


def _unmet(aims: Sequence[Step], turn: Turn) -> Iterator[Step]:
    """Each call meets one aim, in order."""
    rest = list(turn.done)
    searched = False
    for index, aim in enumerate(aims):
        if index and _is_done_with(aim, aims[index - 1], turn):
            continue
        searched |= aim.action == "search"
        if aim.action in ("read", "edit", "append") and not aim.file:
            aim = replace(aim, file=_turned_up(turn))
            if searched and not aim.file:
                continue
        if aim.action in CHANGES and any(_is_absent(call, aim.file) for call in turn.done):
            aim = replace(aim, action="write")
        elif aim.action == "write" and aim.file and turn.has_read(aim.file):
            if not aim.may_replace:
                continue
        elif aim.may_replace and any(it.failed_to_write(aim.file) for it in turn.done):
            yield replace(aim, action="read")  # Only a file that has been read can be replaced.
        met = next((call for call in rest if _meets(call, aim)), None)
        if met:
            rest.remove(met)
        elif not _is_filled(aim, aims, turn):
            yield aim


def _is_filled(aim: Step, aims: Sequence[Step], turn: Turn) -> bool:
    """A file that a command has filled needs no write, nor the look that comes before one."""
    writes = any(it.action == "write" and it.clause == aim.clause for it in aims)
    return writes and any(it.redirected_to(aim.file) for it in turn.done)


def _is_done_with(aim: Step, before: Step, turn: Turn) -> bool:
    """A short file is written out again for all of the task, so two edits in a row are one."""
    reads = (it for it in turn.done if it.arguments.get("path") == turn.real_name(aim.file))
    is_short = any(it.name == "read_file" and len(it.result.text) <= WHOLE for it in reads)
    return is_short and aim.file == before.file and aim.action == before.action == "edit"


def _turned_up(turn: Turn) -> str:
    """The first file that a search found, or the only one that the first file read names."""
    if hits := [hit for done in turn.done for hit in done.hits]:
        return hits[0]
    reads = (it for it in turn.done if it.name == "read_file" and not it.result.is_error)
    named = next((files_in(it.result.text[:_MOST_SCANNED]) for it in reads), [])
    return named[0] if len(named) == 1 else ""


def _meets(call: FinishedCall, aim: Step) -> bool:
    # A command that the user spelled out has been run, however it ended.
    if aim.command and call.arguments.get("command") == aim.command:
        return "No such file" not in call.result.text
    if call.result.is_error:
        return aim.action == "read" and _is_absent(call, aim.file)
    if call.name in (*_GENERAL, *_PREPARING):
        return call.name in _FOR[aim.action]
    return PurePath(aim.file).name in str(call.arguments)


def _is_absent(call: FinishedCall, file: str) -> bool:
    return call.missed(file) and not call.suggestion(file)


def _named(request: Request, names: Sequence[str]) -> list[ToolSpec]:
    sent = {tool.name: tool for tool in request.tools}
    found = (sent.get(name) or request.resolve(name) for name in names)
    return [tool.brief or tool if isinstance(tool, Tool) else tool for tool in found if tool]
