"""What a written rule means, in our spelling or in Claude Code's."""

import itertools
import re
import shlex
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec import Struct

from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Json
from ferrule.contracts.reach import host_pattern
from ferrule.contracts.setup import WrittenRule, split_list
from ferrule.policy.claude_names import LACKING, OURS
from ferrule.system.disk.files import git_root
from ferrule.system.protected import real
from ferrule.system.tree.globs import PathGlob, path_globs

MOST_CHARACTERS = 20_000

_READS = ("Read", "Glob", "Grep", "LS", "NotebookRead")
_WRITES = ("Edit", "Write", "MultiEdit", "NotebookEdit")
_SUBJECTS = {"task": "subagent_type", "load_skill": "skill"}
_PARAMETER = r"(run_in_background|dangerouslyDisableSandbox|timeout|model|isolation)\s*:\s*(.*)"


class BadRule(FerruleError):
    """The text says why the rule has no effect."""


class CommandRule(Struct, frozen=True):
    words: tuple[str, ...]
    """What a command starts with. In a pattern, the words before the first wildcard."""
    pattern: str = ""
    """For a whole command, with `*` for any text. Empty for a prefix."""

    def fits(self, words: Sequence[str]) -> bool:
        if not self.pattern:
            return tuple(words[: len(self.words)]) == self.words
        return bool(words) and " " not in words[0] and self.fits_text(" ".join(words))

    def fits_reordered(self, words: Sequence[str]) -> bool:
        """For a restriction: the rule's flags, and what follows them, count in any position."""
        head = list(itertools.takewhile(lambda it: not it.startswith("-"), self.words))
        is_prefix = not self.pattern or self.pattern.find("*") == len(self.pattern) - 1
        if not is_prefix or len(head) in (0, len(self.words)):
            return False
        if [it for it in words if not it.startswith("-")][: len(head)] != head:
            return False
        given = {flag for it in words for flag in (it, it.partition("=")[0], *_flags(it, 8))}
        return all(it in given or given >= _flags(it, 3) for it in self.words[len(head) :])

    def fits_text(self, text: str) -> bool:
        return any(
            _fits(pattern, text) or (pattern.endswith(" *") and _fits(pattern[:-2], text))
            for pattern in {self.pattern, " ".join(_words(self.pattern))}
            if pattern
        )


class PathRule(Struct, frozen=True):
    writes: bool
    glob: PathGlob


class HostRule(Struct, frozen=True):
    pattern: str
    any_port: bool

    def fits(self, host: str) -> bool:
        name = re.sub(r":\d+$", "", host) if self.any_port else host
        pattern, labels = self.pattern.split("."), name.lower().rstrip(".").split(".")
        if pattern[0] == "*":
            pattern = ["*"] * max(len(labels) - len(pattern), 0) + pattern
        return len(pattern) == len(labels) and all(map(_fits, pattern, labels))


class NetRule(Struct, frozen=True):
    pattern: str


class ToolRule(Struct, frozen=True):
    name: str
    argument: str = ""
    value: str = ""

    def fits(self, names: Sequence[str], arguments: Json) -> bool:
        if not any(_fits(self.name, name) for name in names):
            return False
        if not self.argument or self.argument not in arguments:
            return not self.argument
        given = str(arguments[self.argument]).lower()
        return any(_fits(self.value.lower(), it) for it in (given, given.rpartition(":")[2]))


Meaning = CommandRule | PathRule | HostRule | NetRule | ToolRule


def meanings(rule: WrittenRule, home: Path) -> list[Meaning]:
    """What a rule covers. Raises `FerruleError` if it can have no effect."""
    text = rule.text.strip()
    if not text or "\0" in text or len(text) > MOST_CHARACTERS:
        raise BadRule(f"it is empty, holds a NUL, or has over {MOST_CHARACTERS:,} characters")
    listed = split_list(text, ", ")
    if len(listed) > 1 and all(_is_claudes(it.partition("(")[0]) for it in listed):
        return [meaning for it in listed for meaning in _claudes(it, rule, home)]
    if _is_claudes(text.partition("(")[0].strip()) or re.fullmatch(r"(?s)[A-Z]\w*\(.*\)", text):
        return list(_claudes(text, rule, home))
    if re.fullmatch(r"(?is)(bash|read|edit|write|webfetch)\(.*\)", text):
        name = next(it for it in OURS if text.lower().startswith(f"{it.lower()}("))
        return list(_claudes(name + text[len(name) :], rule, home))
    if rule.claude_only and rule.verdict == "allow":
        raise BadRule("it names no tool. Write a command as Bash(COMMAND)")
    return list(_ours(text, rule, home))


def _is_claudes(name: str) -> bool:
    return name in OURS or name in LACKING or bool(re.fullmatch(r"mcp__\S+", name))


def _ours(text: str, rule: WrittenRule, home: Path) -> Iterator[Meaning]:
    restricts = rule.verdict != "allow"
    kind, _, name = text.partition(":")
    if kind in ("read", "write", "fetch", "net", "tool", "harness", "mcp") and ":" in text:
        if not (name := name.strip()):
            raise BadRule("nothing follows the colon")
        if kind in ("read", "write"):
            yield from _paths(name, kind == "write", Path("/"), rule, home, below=restricts)
        elif kind == "net":
            yield from _net(name, restricts)
        elif kind == "fetch":
            yield _host(name, any_port=restricts)
        else:
            yield ToolRule(f"{kind}:{name}")
            if restricts and kind != "harness":
                yield ToolRule(name if kind == "tool" else f"mcp:{name}:*")
        return
    if not restricts and _words(text) == []:
        raise BadRule("a quote is not closed")
    words = _words(text) or text.split()
    if restricts and "*" in text:
        yield _command(text if text.endswith("*") else f"{text} *")
    else:
        yield CommandRule(tuple(words))
    if restricts and len(words) == 1 and ("_" in text or text == "*" or rule.claude_only):
        yield ToolRule(text)


def _claudes(text: str, rule: WrittenRule, home: Path) -> Iterator[Meaning]:
    restricts = rule.verdict != "allow"
    name, opened, rest = (part.strip() for part in text.partition("("))
    if opened and not rest.endswith(")") and not restricts:
        raise BadRule("its bracket is not closed")
    inner = rest.removesuffix(")").strip()
    if name.startswith("mcp__"):
        yield ToolRule(name)
        yield ToolRule(f"{name}__*")
    elif name in LACKING:
        raise BadRule(f"Ferrule has no {name} tool")
    elif name not in OURS:
        raise BadRule(f"there is no tool {name}")
    elif inner in ("", "*"):
        yield from _whole_tool(name, restricts)
    elif restricts and (parameter := re.fullmatch(_PARAMETER, inner)):
        yield ToolRule(name, parameter[1], parameter[2])
    elif name == "Bash":
        yield _command(inner)
    elif name in _READS or name in _WRITES:
        yield from _paths(inner, name in _WRITES, rule.top, rule, home, below=True)
    elif name == "WebFetch":
        yield _host(inner.removeprefix("domain:").strip(), any_port=True)
    elif subject := _SUBJECTS.get(OURS[name]):
        yield ToolRule(name, subject, re.sub(r"[ :]\*$", "", inner))
    else:
        raise BadRule(f"{name} takes nothing in brackets")


def _whole_tool(name: str, restricts: bool) -> Iterator[Meaning]:
    if name == "Bash":
        yield _command("*")
    elif name == "WebFetch":
        yield HostRule("*", any_port=True)
    if restricts and name in ("Read", "Edit"):
        yield from map(ToolRule, _READS if name == "Read" else _WRITES)
    elif name not in ("LS", "NotebookRead", "MultiEdit", "NotebookEdit"):
        yield ToolRule(name)


def _command(pattern: str) -> CommandRule:
    pattern = re.sub(r"\s*:\*$", " *", pattern).replace("\\(", "(").replace("\\)", ")")
    return CommandRule(tuple(_words(pattern.partition("*")[0])), pattern)


def _host(text: str, *, any_port: bool) -> HostRule:
    host = re.sub(r"^\w+://|/.*", "", text).lower().rstrip(".")
    return HostRule(host, any_port and not re.search(r":\d+$", host))


def _net(text: str, restricts: bool) -> Iterator[Meaning]:
    """A host that is closed to commands is closed to `fetch_url` too."""
    try:
        yield NetRule(host_pattern(text))
    except ValueError as error:
        raise BadRule(str(error)) from None
    if restricts:
        yield _host(re.sub(r":(80|443)$", "", host_pattern(text)), any_port=True)


def _paths(
    text: str, writes: bool, top: Path, rule: WrittenRule, home: Path, *, below: bool
) -> Iterator[PathRule]:
    restricts = rule.verdict != "allow"
    if text.startswith("!"):
        raise BadRule("a path cannot be excepted with !")
    if text.partition("/")[0] == "~":
        anchors, text = [home, real(home)], f"/{text[2:]}"
    elif text.startswith("//"):
        anchors = [Path("/")]
    elif text.startswith("/"):
        # `/home/me/notes` is a common slip for `//home/me/notes`.
        is_slip = restricts and any(text.startswith(f"{it}/") for it in (home, rule.folder))
        anchors = [top, Path("/")] if is_slip else [top]
    else:
        anchors = [rule.folder]
    for anchor in dict.fromkeys(anchors):
        options = {"anchored": text.startswith("/"), "restricts": restricts, "below": below}
        for glob in path_globs(anchor, text, **options):
            yield PathRule(writes, glob)
            if not restricts and (base := _past_own_links(glob.base, rule.folder)) != glob.base:
                yield PathRule(writes, glob.moved_to(base))


def _past_own_links(path: Path, folder: Path) -> Path:
    """Follows the machine's links, such as `/tmp` on macOS. A project's links open nothing."""
    project, found = git_root(folder) or folder, Path("/")
    for name in path.parts[1:]:
        found = found / name if found.is_relative_to(project) else real(found / name)
    return found


def _flags(word: str, most: int) -> set[str]:
    """`-rf` is `-r` and `-f`, if it has at most so many letters."""
    if re.fullmatch(f"-[A-Za-z]{{1,{most}}}", word):
        return {f"-{letter}" for letter in word[1:]}
    return {word}


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        return []


def _fits(pattern: str, text: str) -> bool:
    """Only `*` is special, and `\\*` is a star."""
    return fnmatchcase(text, re.sub(r"\\\*|[?\[]", lambda it: f"[{it[0][-1]}]", pattern))
