"""The steps that a task asks for, in order."""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from ferrule.providers.guided.english import (
    COMMAND,
    FILE,
    FOLDER,
    QUOTED,
    Action,
    action_of,
    adds_to_its_file,
    clauses_of,
    destination_in,
    files_in,
    implies_a_change,
)

CHANGES = ("edit", "append", "write")
INTERPRETERS = {"py": "python3", "sh": "bash", "js": "node"}


class Step(Struct, frozen=True):
    action: Action
    clause: str
    file: str = ""
    """A read or an edit that has none is meant for the file that an earlier step turns up."""
    command: str = ""
    may_replace: bool = False
    """The task names the file as the destination of this write."""


def aims_of(task: str, meant: Sequence[str] = ()) -> list[Step]:
    """A change is preceded by a look at its file. `meant` are paths that it speaks of in words."""
    aims: list[Step] = []
    known, clauses = files_in(task), clauses_of(task)
    likely = [name for name in meant if not name.endswith("/")]
    for clause in clauses:
        earlier = [name for name in known if task.find(name) < task.find(clause)]
        aims += _aims_in(clause, aims, earlier[-1:] or known or likely)
    if not aims and (loose := re.search(r"\b(?:the|my|our) ([\w-]+) file\b", task)):
        return [Step("read", task, loose[1])]
    if not aims and meant:
        return [Step("read", task, name) for name in likely] or [Step("search", task)]
    if known and implies_a_change(task) and not any(action_of(it, "read") for it in clauses):
        aims.append(Step("edit", task, known[-1]))
    return [
        aim
        for index, aim in enumerate(aims)
        if not (is_covered(aim, aims[:index]) or _is_mental(aim, aims[index + 1 :]))
    ]


def is_covered(aim: Step, earlier: list[Step]) -> bool:
    """A known file needs no further look, and "create a.ini with x, set to 1" is one write."""
    same = [other.action for other in earlier if aim.file == other.file != ""]
    if aim.action in ("edit", "append"):
        return "write" in same and not re.match(r"(?i)(and )?then\b", aim.clause)
    return aim.action == "read" and bool(same)


def _aims_in(clause: str, before: list[Step], implied: list[str]) -> list[Step]:
    """`implied` holds the file that is meant if the clause names none."""
    named, last = files_in(clause), before[-1].action if before else None
    action = action_of(clause, last)
    if action in ("edit", "append"):
        return list(_change(Step(action, clause, (named or implied or [""])[0]), last))
    if action == "write":
        destination = destination_in(clause)
        guesses = re.findall(rf"\b(?:to|into|as)\s+({FILE})", clause) or named or [""]
        target = destination or guesses[0]
        sources = [name for name in files_in(re.sub(QUOTED, "", clause)) if name != target]
        if target and "/" not in target and (folder := _folder(clause)):
            target = f"{folder}/{target}"
        adds = bool(target) and adds_to_its_file(clause)
        if target and (adds or not destination):
            sources.append(target)
        write = Step("append" if adds else "write", clause, target, may_replace=bool(destination))
        return [*(Step("read", clause, name) for name in sources), write]
    if action == "read" or (action in (None, "search") and named):
        return [Step("read", clause, name) for name in named or [_folder(clause)]]
    if action == "run":
        script = _bare_script(clause, before)
        return [Step(action, clause, script, _command(clause, script))]
    if action == "list" and (folder := _folder(clause)):
        return [Step("read", clause, folder)]
    return [Step(action, clause)] if action else []


def _change(aim: Step, last: Action | None) -> Iterator[Step]:
    """With no file, it is one only if a search can find it: "add 2 and 3" is none."""
    if not aim.file and last != "search":
        if not re.search(r"\b[A-Z]+_[A-Z_]+\b", aim.clause):
            return
        yield Step("search", aim.clause)
    yield Step("read", aim.clause, aim.file)
    yield aim


def _folder(clause: str) -> str:
    name = "".join(next(iter(re.findall(FOLDER, clause)), ())).rstrip("/")
    return "" if name in ("the", "this", "current", "project", "root", "same", "working") else name


def _bare_script(clause: str, earlier: list[Step]) -> str:
    """A script that is to be run, where the task does not spell out the command."""
    if re.search(r"`|\b(python3?|bash|sh|node|pytest|ruby)\s|\s-\w", re.sub(FILE, "", clause)):
        return ""
    written = [aim.file for aim in earlier if aim.action in CHANGES]
    meant = files_in(clause) or (written[-1:] if re.search(r"\b(it|script)\b", clause) else [])
    return meant[0] if meant and meant[0].rpartition(".")[2] in INTERPRETERS else ""


def _command(clause: str, script: str) -> str:
    """How the command begins, as far as the task says."""
    if script:
        return f"{INTERPRETERS[script.rpartition('.')[2]]} {script}"
    if quoted := re.search(r"`([^`]+)`", clause):
        return quoted[1] if " " in quoted[1] else ""
    return spelled[0] if (spelled := re.search(COMMAND, clause)) else ""


def _is_mental(aim: Step, later: list[Step]) -> bool:
    """In "add 1 to it and write that to b.txt", a value changes, and not its file."""
    elsewhere = any(
        other.action in ("write", "append") and other.file != aim.file for other in later
    )
    return aim.action in ("edit", "append") and elsewhere and not files_in(aim.clause)
