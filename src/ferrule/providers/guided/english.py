"""What one clause of an English task asks for, as far as its verb and file names tell."""

import re
from collections.abc import Iterator
from typing import Literal

Action = Literal["read", "search", "list", "edit", "append", "write", "run"]

FILE = (
    r"(?<![\w/.:@*-])(?:[\w./-]*\w\.[A-Za-z]\w{0,7}|\.[a-z][\w.-]*\w|[A-Z]\w+file"
    r"|README|LICENSE|CHANGELOG|VERSION(?! (?:is|set|to)\b))(?![\w(@/])"
)
QUOTED = r"""`[^`]*`|"[^"]*"|(?<!\w)'[^']*'(?!\w)"""
COMMAND = rf"\b(?:python3?|bash|sh|node|ruby|perl) {FILE}|\bpython3? -m \w+|(?<!\S)\./[\w./-]*\w"
FOLDER = (
    r"\b(?:in|inside|under|of|list) (?:the |my |our )?"
    r"(?:`?([\w./-]+)`? (?:folder|directory)\b|([\w./-]+/)(?![\w.]))"
)

_VERBS: dict[Action, str] = {
    "read": "read|open|look at|look in|check|view|inspect|see|consult|summari[sz]e|compare",
    "search": "search|find|grep|locate|list|track down|look for|hunt",
    "edit": "change|replace|set|update|fix|correct|edit|modify|rename|remove|delete|insert|append"
    "|add|increase|decrease|raise|lower|bump|switch|turn|enable|disable|swap|drop|strip"
    r"|toggle|uncomment|comment out|get rid of|take\b.* (out|off)|prepend|adjust|reduce"
    r"|make (the|it|sure)\b(?! file\b)|put\b.* at the (top|start|end|bottom)",
    "write": "write|create|save|make|put|store|copy|generate|record|need|want|dump|jot"
    r"|keep\b.* in",
    "run": rf"run|execute|invoke|launch|kick off|rerun|call {FILE}",
}
_GAP = r"(?i)[.?!:;,]\s+|\n|\s(?=(?:and then|then|and)\s)"
_LEAD = (
    r"(?i)^(?:(?:and|then|please|now|first|next|finally|also|always|just|I|we"
    r"|(?:can|could|would) you|so|ok|okay|hey|quickly|go ahead and|go|let's"
    r"|(?:need|want|like) (?:you )?to|use \S+(?: \S+){0,2} to|\d+|[-*])\s+)*"
)
_NO_FILE = r"^(e\.g|i\.e|[ap]\.m|U\.S|(Node|Vue|Next)\.js)$|\.(com|net|io)$"
_FILE_WORD = r"(?i)\b(files?|script|folder|directory|module)\b(?! (extension|format|system|type))"
_WHERE = (
    r"(?i)\b(which|what) (\w+ ){0,2}files?\b(?! (extension|format|system|type))"
    r"|\b(one|any) of (the|these|my|our) (\w+ )?files\b|\bgrep\b|\bsomewhere in\b"
    r"|\bwhere\b.*\b(defined|declared|used|mentioned|called)\b|\b(who|what) (calls|uses) \w+_\w"
)
_AT_THE_END = (
    r"(?i)^append\b|^add\b(?!.*(\b(top|start|beginning|after|before|under|above|section)\b"
    r"|\.(json|html|xml)\b))"
)
_IN_PROJECT = (
    r"(?i)^(search|grep|track)\b(?! (the )?(web|internet))|\b(project|code|repo\w*|where)\b"
)
_BY_NAME = r"(?i)\*\.|\b(files|named|called|extension)\b"
_BY_TEXT = r"(?i)\b(contain|mention|defin|declar|us(e|ing)|import|word|text|string|for\b|ha[sv])"
_PROJECT = r"(?i)\b(project|repo\w*|codebase|here|tests|git|current|installed|my|our)\b|\w_\w|`"
_OUTPUT = r"(?i)\b(output of|the command|shell)\b"
_BY_RUNNING = rf"(?i)\bdoes {FILE} (print|output)\b|\b(checksum|sha\d+|md5)\b.*{FILE}"
_ON_A_FILE = rf"(?i:delete|remove|rename|move|copy|get rid of)\s+(?:the file\s+)?{FILE}(?! from)"
_PROGRAM = (
    r"(?i)\b(use|using|with) `?(git|wc|du|df|ls|sort|uniq|awk|sed|jq|diff|tar|stat|uname"
    r"|\w+\dsum)\b"
)
_ANOTHER = r"(?i)^(open|read|look (at|in)) (that|the) \w|\b(that|the other) file\b"
_NEW_FOLDER = r"(?i)(create|make) (an?|the) (new |empty )?(folder|directory)"
_WISH = (
    r"(?i)\b((should|must|ought to|needs to|has to) (be|say|read|have|return|use|contain)|needs an?"
    r"|typo|misspel\w+|spelling|reflect|(has|have) (moved|changed)|is now|new file)\b"
    r"|(^|[.,] |please )(mark|tick|sort|capitali[sz]e|note down)\b"
    rf"|(^|please )(start|draft|produce|prepare|build|(can|could) I (have|get)) an? .*{FILE}"
)
_DESTINATION = (
    r"(?i:(?:write|save|store|copy|dump|put|create|generate)\b.*"
    r"(?<!similar)(?<!according)(?<!same)(?<!such)(?<!a reply)(?<!a response) (?:to|into|as)"
    r"|(?:save|store)\b.* in|(?:write|create|generate|make|add)(?: an?| the)?(?: new)?"
    r"(?: file)?(?: called| named)?|and\b.* (?:to|into))"
    rf" (?:the file )?[`\"']?({FILE})(?!'s)"
)
_ASKING = (
    r"(?i)\b(what|which|who|whom|when|where|why|how|whether|if|tell|show|give|know|explain)\b"
    r"|(^|[.,] )(is|are|do|does|did|has|was)\b|\bbe (in|inside|under|somewhere|there)\b"
)


def files_in(text: str) -> list[str]:
    return [name for name in dict.fromkeys(re.findall(FILE, text)) if not re.search(_NO_FILE, name)]


def is_about_the_project(task: str) -> bool:
    return bool(re.search(_PROJECT, task) or re.search(_FILE_WORD, task))


def implies_a_change(task: str) -> bool:
    """Whether it says how a file ought to be, and neither asks nor says where to look."""
    task = re.sub(QUOTED, "_", task)
    return bool(re.search(_WISH, task)) and not re.search(_ASKING, task)


def adds_to_its_file(clause: str) -> bool:
    """A clause like "put it in a.txt" should not wipe a file that is there."""
    rest = re.sub(_LEAD, "", clause)
    return bool(re.match(r"(?i)(put|jot|record)\b(?!.*\b(new|called|named|only|just)\b)", rest))


def destination_in(clause: str) -> str:
    """The file that a clause names as the place to write to, and not as its subject."""
    rest = clause if clause.startswith("and ") and not _verb(clause) else re.sub(_LEAD, "", clause)
    return found[1] if (found := re.match(_DESTINATION, rest)) else ""


def clauses_of(task: str) -> list[str]:
    """In "save it, on its own, in a.txt", the verb finds its file two commas later."""
    joined: list[str] = []
    for clause in _pieces(task):
        waiting = joined and _verb(joined[-1]) == "write" and not files_in(joined[-1])
        if waiting and re.match(r"(?i)(in|into|to|as|on|with|without|call|name)\b", clause):
            joined[-1] += f", {clause}"
        else:
            joined.append(clause)
    return joined


def action_of(clause: str, before: Action | None) -> Action | None:
    """`before` is that of the last clause that had one."""
    rest, verb = re.sub(_LEAD, "", clause), _verb(clause)
    on_file = bool(files_in(clause) or re.search(_FILE_WORD, clause))
    if re.match(r"(?i)add an? (new )?(\w+ )?file\b", rest):
        return "write"
    if verb == "run" or re.match(_ON_A_FILE, rest) or re.match(_NEW_FOLDER, rest):
        return "run"
    if verb == "edit":
        return "append" if re.search(_AT_THE_END, rest) else "edit"
    signs = (COMMAND,) if before == "run" else (COMMAND, _PROGRAM, _BY_RUNNING)
    if verb != "write" and any(re.search(sign, clause) for sign in signs):
        return "run"
    if verb in (None, "read") and before == "read" and re.search(_ANOTHER, rest):
        return "read"
    if verb in ("write", "read"):
        return verb if on_file else None
    if re.search(_WHERE, clause) or (
        verb == "search" and (on_file or re.search(_IN_PROJECT, rest))
    ):
        by_name = re.search(_BY_NAME, clause) and not re.search(_BY_TEXT, clause)
        wanted: Action = "list" if by_name and "omewhere" not in clause else "search"
        return None if before in ("search", "list") else wanted
    if re.search(_OUTPUT, clause) and before != "run":
        return "run"
    # "Write one to a.txt and two to b.txt": the second clause borrows the first one's verb.
    borrows = before == "write" and re.match(rf"and\b.*\b(to|in|into) {FILE}", clause)
    return "write" if borrows else None


def _pieces(task: str) -> Iterator[str]:
    masked = re.sub(QUOTED, lambda quoted: "_" * len(quoted[0]), task)
    start = 0
    for gap in (*re.finditer(_GAP, masked), None):
        if clause := task[start : gap.start() if gap else None].strip():
            yield clause
        start = gap.end() if gap else start


def _verb(clause: str) -> Action | None:
    rest = re.sub(_LEAD, "", clause)
    found = (a for a, verbs in _VERBS.items() if re.match(rf"(?i)({verbs})(?![\w(]|\.\w)", rest))
    return next(found, None)
