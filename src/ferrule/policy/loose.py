"""All that a command line may run and redirect, for rules that restrict.

`bash.parse` gives up when in doubt, which suits allowing. This reads any line, and looks through
wrappers and inner shells. It cannot see what a variable or a script will turn out to hold.
"""

import re
import shlex
from collections.abc import Iterator
from functools import lru_cache

from msgspec import Struct
from tree_sitter import Node

from ferrule.policy.bash import parser
from ferrule.policy.git_words import OPTIONS_WITH_VALUE

_MOST_DEPTH = 6
_MOST_WRAPPED = 12
_SHELLS = r"(ba|z|da|k|a)?sh|su|eval|watch|flock|script|trap"
_WRAPPERS = (
    r"sudo|doas|env|xargs|exec|command|builtin|nice|ionice|nohup|setsid|stdbuf|time|timeout|watch|"
    r"busybox|flock|noglob|coproc|strace|parallel|npx|bunx|uvx|do|then|else|if|while|until|!|\{"
)


class PossibleCommands(Struct, frozen=True):
    commands: list[list[str]] = []
    """In the shell's order, each in every form that a rule may mean, such as without `sudo`."""
    read: list[str] = []
    """What input is redirected from."""
    written: list[str] = []


@lru_cache(maxsize=8)
def loosely(line: str) -> PossibleCommands:
    found = PossibleCommands()
    _scan(line, found, 0)
    return found


def _scan(line: str, found: PossibleCommands, depth: int) -> None:
    if depth > _MOST_DEPTH:
        return
    root = parser().parse(line.replace("\\\n", "").encode(errors="replace")).root_node
    commands: list[list[str]] = []
    fed: list[str] = []

    def add(words: list[str]) -> None:
        forms = list(_forms(words, 0))
        commands.extend(forms)
        found.commands.extend(forms)
        for inner in dict.fromkeys(_inner_lines(forms)):
            _scan(inner, found, depth + 1)

    pending = [root]
    while pending:
        node = pending.pop()
        pending += reversed(node.named_children)
        if node.type == "command":
            parts = (it for it in node.named_children if not it.type.endswith("_redirect"))
            add([_unquoted(it.text) for it in parts])
        elif node.type == "file_redirect":
            targets = [_unquoted(it.text) for it in node.children_by_field_name("destination")]
            writes = any(">" in it.type for it in node.children)
            (found.written if writes else found.read).extend(targets[:1])
        elif node.type == "heredoc_body":
            fed.append((node.text or b"").decode(errors="replace"))
            for inner in _backticked(node):
                _scan(inner, found, depth + 1)
        elif node.type == "herestring_redirect":
            fed += [_unquoted(it.text) for it in node.named_children]
    for part in re.split(r"[;&|()`\n]", line) if root.has_error else ():
        add([_unquoted(it) for it in part.split()])
    for inner in dict.fromkeys(_fed_lines(commands, fed)):
        _scan(inner, found, depth + 1)


def _backticked(body: Node) -> list[str]:
    """The commands in a here-document, which the parser misses. A quoted one has none."""
    start = body.parent and next(it for it in body.parent.children if "start" in it.type)
    if not start or re.search(rb"['\"\\]", start.text or b""):
        return []
    return re.findall(r"(?<!\\)`([^`]+)`", (body.text or b"").decode(errors="replace"))


def _fed_lines(commands: list[list[str]], fed: list[str]) -> Iterator[str]:
    """What a shell that has no script may get as its input."""
    shells = (words for words in commands if re.fullmatch(_SHELLS, words[0]))
    if any(all(it.startswith("-") for it in words[1:]) for words in shells):
        yield from fed
        yield from (" ".join(it[1:]) for it in commands if it[0] in ("echo", "printf"))


def _inner_lines(commands: list[list[str]]) -> Iterator[str]:
    for words in (it for it in commands if re.fullmatch(_SHELLS, it[0])):
        if words[0] in ("eval", "watch", "trap"):
            yield " ".join(it for it in words[1:] if it[:1] != "-" or words[0] == "eval")
        flag = next((at for at, it in enumerate(words) if re.fullmatch(r"-\w*c\w*", it)), None)
        if flag is not None:
            yield next((it for it in words[flag:] if not it.startswith("-")), "")


def _forms(words: list[str], depth: int) -> Iterator[list[str]]:
    if not words or depth > _MOST_WRAPPED:
        return
    yield words
    program, rest = words[0], words[1:]
    if re.match(r"\w+\+?=", program):
        first = next(
            (at for at, it in enumerate(words) if not re.match(r"\w+\+?=", it)), len(words)
        )
        yield from _forms(words[first:], depth + 1)
    elif "/" in program:
        yield from _forms([program.rpartition("/")[2], *rest], depth + 1)
    elif program == "git" and rest and rest[0].startswith("-"):
        yield from _forms([program, *rest[2 if rest[0] in OPTIONS_WITH_VALUE else 1 :]], depth + 1)
    elif program == "find":
        for at in [at for at, it in enumerate(rest) if re.fullmatch("-(exec|ok)(dir)?", it)][:4]:
            yield from _forms(rest[at + 1 :], depth + 4)
    elif re.fullmatch(_WRAPPERS, program) and words[:2] not in (
        ["command", "-v"],
        ["command", "-V"],
    ):
        before = program
        for at, word in enumerate(rest[:_MOST_WRAPPED]):
            if not re.match(r"-|\d|\w+=", word):
                yield from _forms(rest[at:], depth + 3)
                # After a flag it may be the flag's value, and the program may follow.
                if not before.startswith("-") and before != "flock":
                    break
            before = word


def _unquoted(word: str | bytes | None) -> str:
    text = word.decode(errors="replace") if isinstance(word, bytes) else word or ""
    if not re.search(r"""['"\\]""", text):
        return text
    try:
        return " ".join(shlex.split(text.removeprefix("$") if text[:2] == "$'" else text))
    except ValueError:
        return text.strip("'\"")
