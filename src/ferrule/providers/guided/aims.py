"""What an English task asks for, as far as its verbs and file names tell."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct

Action = Literal["read", "search", "list", "edit", "append", "write", "run"]

CHANGES = ("edit", "append", "write")
INTERPRETERS = {"py": "python3", "sh": "bash", "js": "node"}

_VERBS: dict[Action, str] = {
    "read": "read|open|look at|look in|check|view|inspect|see|consult|summari[sz]e|compare",
    "search": "search|find|grep|locate|list",
    "edit": "change|replace|set|update|fix|correct|edit|modify|rename|remove|delete|insert|append"
    "|add|increase|decrease|raise|lower|bump|switch|turn|enable|disable|swap|drop|strip"
    r"|toggle|uncomment|comment out|get rid of|take\b.* (out|off)|prepend|adjust|reduce",
    "write": "write|create|save|make|put|store|copy|generate|record|need|want|dump|jot",
    "run": "run|execute|invoke|launch|kick off|rerun",
}
_CLAUSE = r"(?i)[.?!:;,]\s+|\n|\s(?=(?:and then|then|and)\s)"
_LEAD = (
    r"(?:(?:and|then|please|now|first|next|finally|also|always|just|I|we|(?:can|could|would) you"
    r"|so|ok|okay|hey|quickly|go ahead and|go|let's|(?:need|want|like) (?:you )?to"
    r"|use \S+(?: \S+){0,2} to|\d+|[-*])\s+)*"
)
_FILE = (
    r"(?<![\w/.:@*-])(?:[\w./-]*\w\.[A-Za-z]\w{0,7}|\.[a-z][\w.-]*\w|[A-Z]\w+file"
    r"|README|LICENSE|CHANGELOG)(?![\w(@/])"
)
_NO_FILE = r"^(e\.g|i\.e|[ap]\.m|U\.S|(Node|Vue|Next)\.js)$|\.(com|net|io)$"
_QUOTED = r"""`[^`]*`|"[^"]*"|(?<!\w)'[^']*'(?!\w)"""
_FILE_WORD = r"(?i)\b(files?|script|folder|directory|module)\b"
_WHERE = (
    r"(?i)\b(which|what) (\w+ ){0,2}files?\b|\bone of the (\w+ )?files\b|\bgrep\b"
    r"|\bwhere\b.*\b(defined|declared|used|mentioned)\b"
)
_AT_THE_END = r"(?i)^append\b|^add\b.*\b(line|end|bottom|entry|item|row)\b"
_IN_PROJECT = r"(?i)^(search|grep)\b(?! (the )?(web|internet))|\b(project|code|repo\w*|where)\b"
_BY_NAME = r"(?i)\*\.|\b(files|named|called|extension)\b"
_BY_TEXT = r"(?i)\b(contain|mention|defin|declar|us(e|ing)|import|word|text|string|for\b|ha[sv])"
_PROJECT = r"(?i)\b(project|repo\w*|codebase|here|tests|git|current|installed|my|our)\b|\w_\w|`"
_OUTPUT = r"(?i)\b(output of|the command|shell)\b"
_ON_A_FILE = rf"(?i:delete|remove|rename|move|copy)\s+(?:the file\s+)?{_FILE}"
_COMMAND = rf"\b(?:python3?|bash|sh|node|ruby|perl) {_FILE}|(?<!\S)\./[\w./-]*\w"
_PROGRAM = (
    r"(?i)\b(use|using) `?(git|wc|du|df|ls|sort|uniq|awk|sed|jq|diff|tar|stat|uname|\w+\dsum)\b"
)
_ANOTHER = r"(?i)^(open|read|look (at|in)) (that|the) \w"
_NEW_FOLDER = r"(?i)(create|make) (an?|the) (new |empty )?(folder|directory)"


class Aim(Struct, frozen=True):
    action: Action
    clause: str
    file: str = ""
    command: str = ""


def files_in(text: str) -> list[str]:
    return [
        name for name in dict.fromkeys(re.findall(_FILE, text)) if not re.search(_NO_FILE, name)
    ]


def is_about_the_project(task: str) -> bool:
    return bool(re.search(_PROJECT, task) or re.search(_FILE_WORD, task))


def aims_of(task: str) -> list[Aim]:
    """In the task's order. A change is preceded by a look at its file."""
    aims: list[Aim] = []
    known = files_in(task)
    for clause in _joined(_clauses(task)):
        named = files_in(clause)
        action = _action(clause, aims[-1] if aims else None, bool(known))
        earlier = [name for name in known if task.find(name) < task.find(clause)]
        if action in ("edit", "append"):
            file = (named or earlier[-1:] or known)[0]
            aims += [Aim("read", clause, file), Aim(action, clause, file)]
        elif action == "write":
            target = (re.findall(rf"\b(?:to|into|as)\s+({_FILE})", clause) or named or [""])[0]
            sources = [name for name in files_in(re.sub(_QUOTED, "", clause)) if name != target]
            aims += [*(Aim("read", clause, name) for name in sources), Aim("write", clause, target)]
        elif action == "read" or (action in (None, "search") and named):
            aims += [Aim("read", clause, name) for name in named or [""]]
        elif action == "run":
            script = _bare_script(clause, aims)
            aims.append(Aim(action, clause, script, _command(clause, script)))
        elif action:
            aims.append(Aim(action, clause))
    if not aims and (loose := re.search(r"\b(?:the|my|our) ([\w-]+) file\b", task)):
        return [Aim("read", task, loose[1])]
    return [
        aim
        for index, aim in enumerate(aims)
        if not (is_covered(aim, aims[:index]) or _is_mental(aim, aims[index + 1 :]))
    ]


def is_covered(aim: Aim, earlier: list[Aim]) -> bool:
    """A known file needs no further look, and "create a.ini with x, set to 1" is one write."""
    same = [other.action for other in earlier if aim.file == other.file != ""]
    if aim.action in ("edit", "append"):
        return "write" in same and not re.match(r"(?i)(and )?then\b", aim.clause)
    return aim.action == "read" and bool(same)


def _bare_script(clause: str, earlier: list[Aim]) -> str:
    """A script that is to be run, where the task does not spell out the command."""
    if "`" in clause or re.search(r"\b(python3?|bash|sh|node|pytest|ruby)\s|\s-\w", clause):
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
    return spelled[0] if (spelled := re.search(_COMMAND, clause)) else ""


def _is_mental(aim: Aim, later: list[Aim]) -> bool:
    """In "add 1 to it and write that to b.txt", a value changes, and not its file."""
    elsewhere = any(other.action == "write" and other.file != aim.file for other in later)
    return aim.action in ("edit", "append") and elsewhere and not files_in(aim.clause)


def _clauses(task: str) -> Iterator[str]:
    masked = re.sub(_QUOTED, lambda quoted: "_" * len(quoted[0]), task)
    start = 0
    for gap in (*re.finditer(_CLAUSE, masked), None):
        if clause := task[start : gap.start() if gap else None].strip():
            yield clause
        start = gap.end() if gap else start


def _joined(clauses: Iterable[str]) -> list[str]:
    """In "save it, on its own, in a.txt", the verb finds its file two commas later."""
    joined: list[str] = []
    for clause in clauses:
        waiting = joined and _verb(joined[-1]) == "write" and not files_in(joined[-1])
        if waiting and re.match(r"(?i)(in|into|to|as|on|with|without|call|name)\b", clause):
            joined[-1] += f", {clause}"
        else:
            joined.append(clause)
    return joined


def _verb(clause: str) -> Action | None:
    rest = re.sub(f"(?i)^{_LEAD}", "", clause)
    return next((a for a, verbs in _VERBS.items() if re.match(rf"(?i)({verbs})\b", rest)), None)


def _action(clause: str, before: Aim | None, has_files: bool) -> Action | None:
    rest, verb = re.sub(f"(?i)^{_LEAD}", "", clause), _verb(clause)
    on_file = bool(files_in(clause) or re.search(_FILE_WORD, clause))
    if re.match(r"(?i)add an? (new )?(\w+ )?file\b", rest):
        return "write"
    if verb == "run" or re.match(_ON_A_FILE, rest) or re.match(_NEW_FOLDER, rest):
        return "run"
    if verb == "edit":
        return ("append" if re.search(_AT_THE_END, rest) else "edit") if has_files else None
    if verb != "write" and (re.search(_COMMAND, clause) or re.search(_PROGRAM, clause)):
        return "run"
    if verb in ("write", "read"):
        follows = before and before.action == verb == "read" and re.search(_ANOTHER, rest)
        return verb if on_file or follows else None
    if re.search(_WHERE, clause) or (
        verb == "search" and (on_file or re.search(_IN_PROJECT, rest))
    ):
        if before and before.action in ("search", "list"):
            return None
        return (
            "list" if re.search(_BY_NAME, clause) and not re.search(_BY_TEXT, clause) else "search"
        )
    if re.search(_OUTPUT, clause) and not (before and before.action == "run"):
        return "run"
    # "Write one to a.txt and two to b.txt": the second clause borrows the first one's verb.
    if before and before.action == "write" and re.search(rf"\b(to|in|into) {_FILE}", clause):
        return "write" if clause.startswith("and") else None
    return None
