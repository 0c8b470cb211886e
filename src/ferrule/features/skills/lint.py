"""Checks one skill's files for what its author would want to mend."""

import os
import re
import stat
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

from msgspec import Struct

from ferrule.catalog.folders.tree import walk
from ferrule.config.files import MAX_BYTES, closest, decode_text, read_text
from ferrule.contracts.models import BYTES_PER_TOKEN
from ferrule.skillfile.hidden import first_hidden
from ferrule.skillfile.skill import SkillFile, parse_skill
from ferrule.skillfile.standard import breaches
from ferrule.system.secrets.redact import Redactor

MOST_TOKENS = 5_000
"""The specification advises a body below this."""
MOST_FILES = 500
KEYS = (
    *("name", "description", "license", "compatibility", "metadata", "allowed-tools", "paths"),
    *("disable-model-invocation", "user-invocable", "argument-hint", "arguments", "when_to_use"),
    *("triggers", "keywords", "tags", "model", "context", "agent", "hooks", "effort", "version"),
)
"""Those that the specification, Ferrule or Claude Code reads."""

_HOME = r"(?:(?<![\w.}/])/(?:home|Users)/|\b[A-Z]:\\+Users\\+)([\w.-]+)[/\\]"
_NOBODY = (
    r"(?i)(user|your|my|example|some|me$|you$|name|foo|dev$|shared|runner|vscode|node|\.\.\.).*"
)
_MADE_UP = r"(?i)example|your|xxx|\.\.\.|1234|abcd|pass|secret|token|[<{$*]|test|dummy|here|key"
_LINK = r"\]\(<?(?![a-zA-Z][\w+.-]*:|[#/~])([^\s)#>?]+\.\w{1,5})(?:[#?][^)]*)?>?(?: \"[^\"]*\")?\)"
_OWN_PATH = (
    r"(?:(\{baseDir\}|\$\{?CLAUDE_SKILL_DIR\}?)/|(?<![\w/.}>~$-])(?:\./)?"
    r"(?=(?:references?|scripts|assets)/))([\w./-]+\.[A-Za-z]\w{0,4})(?![\w*{<\[/-]|\.\w)"
)
_BREAK = r"[\s\"'`=:@/,;()&?]"
_KEY_BODY = r"PRIVATE KEY-----\s+[\w+/]{40}"


class Flaw(Struct, frozen=True):
    rule: str
    path: str
    line: int
    problem: str
    fix: str


def tokens_of(text: str) -> int:
    return round(len(text.encode(errors="replace")) / BYTES_PER_TOKEN)


def plain_files(folder: Path) -> list[str]:
    """The first of those below a folder, hidden ones included, and no links."""
    return sorted(
        islice((name for name, it in walk(folder) if stat.S_ISREG(it.st_mode)), MOST_FILES)
    )


def line_of(key: str, text: str) -> int:
    """Where a key of the frontmatter stands. The first line, if it is absent."""
    found = re.search(rf"""(?im)^[ \t]*["']?{re.escape(key)}["']?[ \t]*:""", text)
    return text.count("\n", 0, found.start()) + 1 if found else 1


def flaws(path: Path, folder: Path | None, bases: list[Path]) -> Iterator[Flaw]:
    """`folder` is None for a flat skill. A file that it names may also lie in one of `bases`."""
    text = read_text(path)
    skill = parse_skill(text, path)
    found = [
        *_of_frontmatter(skill, text, path.parent.name if folder else None),
        *_of_body(skill, text),
    ]
    found += _missing_files(text, folder or path.parent, bases)
    yield from (Flaw(rule, str(path), line, problem, fix) for rule, line, problem, fix in found)
    yield from _of_text(path, text)
    for name in plain_files(folder) if folder else ():
        if name != path.name:
            yield from _of_text(path.parent / name, _text_in(path.parent / name))


def _text_in(path: Path) -> str:
    """Empty for an image, or a file too large for a model. A stray byte hides no secret."""
    try:
        data = path.read_bytes() if path.stat().st_size <= MAX_BYTES else b""
    except OSError:
        return ""
    return "" if b"\0" in data else decode_text(data.decode(errors="replace").encode(), path)


_Found = Iterator[tuple[str, int, str, str]]


def _of_frontmatter(skill: SkillFile, text: str, folder: str | None) -> _Found:
    misspelt = {}
    for key in skill.fields.keys() - KEYS:
        meant = closest(key.replace("_", "-"), KEYS, 0.84)
        if meant and (meant not in skill.fields or meant == key.replace("_", "-")):
            misspelt[meant] = key
    for meant, key in sorted(misspelt.items()):
        yield (
            "key",
            line_of(key, text),
            f"`{key}` is no key that agents agree on",
            f"Write `{meant}`",
        )
    for key, problem, fix in breaches(skill, folder or skill.name):
        if key not in misspelt and (folder or key != "name"):
            rule = "portability" if key == "name" and not skill.name else "specification"
            yield rule, line_of(key, text), problem, fix


def _of_body(skill: SkillFile, text: str) -> _Found:
    start = text.count("\n", 0, max(text.find(skill.body[:200]), 0)) + 1
    if text.strip() and not re.sub(r"(?s)<!--.*?-->|(?m:^#[^\n]*)", "", skill.body).strip():
        line = text.rstrip().count("\n") + 1
        yield "empty", line, "its body is empty", "Write the instructions below the frontmatter"
    if (tokens := tokens_of(skill.body)) > MOST_TOKENS:
        problem = f"each load costs about {tokens:,} tokens, and {MOST_TOKENS:,} is advised"
        yield "cost", start, problem, "Move details to files in references/"


def _missing_files(text: str, folder: Path, bases: list[Path]) -> _Found:
    """Examples are passed over: links in code, and paths in a folder that the skill lacks."""
    seen, fence = set(), ""
    for number, line in enumerate(text.split("\n"), 1):
        if mark := re.match(r"\s*(```+|~~~+)", line):
            fence = "" if fence and mark[1].startswith(fence) else fence or mark[1]
        names = [] if fence else re.findall(_LINK, re.sub(r"`[^`]*`(?!\])", "", line))
        for anchor, name in re.findall(_OWN_PATH, line):
            top = name.partition("/")[0]
            is_example = re.search(r"(?i)\bexamples?\b|e\.g\.|such as", line)
            # A script that stands in a sentence is most often the user's own, or an example.
            is_run = top != "scripts" or fence or _is_asked_for(line, name)
            if anchor or (is_run and not is_example and (not fence or (folder / top).is_dir())):
                names.append(name)
        for name in names:
            name = re.sub(r"^(\{baseDir\}|\$\{?CLAUDE_SKILL_DIR\}?|\.)/", "", unquote(name))
            if name in seen or re.search(r"[{}$*<\0]", name):
                continue
            seen.add(name)
            if not any(os.path.exists(it / name) for it in (folder, *bases)):  # noqa: PTH110
                near = closest(name, plain_files(folder), 0.8)
                fix = f"Write {near}" if near else "Add the file, or take the reference out"
                yield "reference", number, f"{name} does not exist", fix


def _is_asked_for(line: str, name: str) -> bool:
    verb = r"(?i)(^\W*|\b(run|use|call|see|execute|with|python3?|bash|sh|node)\b\W*(\w+\W+){0,3})"
    return bool(re.search(verb + re.escape(name), line))


def _of_text(path: Path, text: str) -> Iterator[Flaw]:
    def flaw(rule: str, line: int, problem: str, fix: str) -> Flaw:
        return Flaw(rule, str(path), line, problem, fix)

    if hidden := first_hidden(text):
        yield flaw("hidden", hidden[0], f"it holds hidden Unicode ({hidden[1]})", "Delete it")
    for home in re.finditer(_HOME, text):
        if not re.fullmatch(_NOBODY, home[1]):
            number = text.count("\n", 0, home.start()) + 1
            fix = "Use ~, or a path within the skill"
            yield flaw("home", number, f"{home[0]} exists only on one machine", fix)
            break
    redact = Redactor({})
    if redact(text) == text:
        return
    for number, line in enumerate(text.split("\n"), 1):
        hidden_words = set(re.split(_BREAK, line)) - set(re.split(_BREAK, redact(line)))
        is_example = re.match(r"(?i)\W*example\b", line)
        if (any(map(_looks_real, hidden_words)) and not is_example) or _starts_a_key(line, text):
            fix = "Revoke it, and name an environment variable in its place"
            yield flaw("secret", number, "it holds what looks like a secret", fix)


def _looks_real(word: str) -> bool:
    """Manuals are full of made-up keys. One of full length counts, whatever it spells."""
    is_varied = len(set(word)) > 9 and any(map(str.isdigit, word))
    is_whole = len(word) >= 36 and not re.search(r"(?i)example|your|xxxx|\.\.\.|^eyJ|klmnopq", word)
    return is_whole or (is_varied and not re.search(_MADE_UP, word))


def _starts_a_key(line: str, text: str) -> bool:
    return "PRIVATE KEY-----" in line and "BEGIN" in line and bool(re.search(_KEY_BODY, text))
