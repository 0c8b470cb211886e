"""What the Markdown file of a slash command or of a subagent says."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import filterfalse
from pathlib import Path

from msgspec import Struct

from ferrule.config.files import read_text
from ferrule.config.own_links import is_own_link
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.setup import split_list
from ferrule.contracts.text import encodable, one_line
from ferrule.skillfile.skill import SkillFile, read_skill

MOST_FILES = 20_000
"""In one folder, with those below it."""

_REMARKS = ("name", "description", "version", "author", "license", "tags", "category", "color")
_OF_COMMANDS = (*_REMARKS, "argument-hint", "arguments", "disable-model-invocation")
_OF_AGENTS = (
    *_REMARKS,
    "tools",
    "disallowedtools",
    "model",
    "permissionmode",
    "readonly",
    "skills",
)


class CommandFile(Struct, frozen=True):
    description: str
    argument_hint: str
    argument_names: tuple[str, ...]
    body: str
    unsupported: tuple[str, ...]
    """The keys that have no effect."""
    warnings: tuple[str, ...]


class AgentFile(Struct, frozen=True, omit_defaults=True):
    name: str
    """The file's, unless it gives another."""
    description: str = ""
    instructions: str = ""
    tools: tuple[str, ...] | None = None
    """As they are written. None stands for all."""
    disallowed: tuple[str, ...] = ()
    skills: tuple[str, ...] = ()
    """It starts with their bodies."""
    model: str = ""
    read_only: bool = False
    unsupported: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


def markdown_files(paths: Iterable[Path], suffixes: Collection[str] = (".md",)) -> Iterator[Path]:
    """The files among these, and those in the folders at any depth. Links are followed once."""
    seen: set[str] = set()
    for path in paths:
        pending, found = [str(path)], 0
        for name in filterfalse(is_own_link, pending):
            if name.lower().endswith(tuple(suffixes)) and os.path.isfile(name):  # noqa: PTH113
                found += 1
                yield Path(name)
            elif os.path.isdir(name) and (real := os.path.realpath(name)) not in seen:  # noqa: PTH112
                seen.add(real)
                pending += _entries(name) if len(pending) < 2 * MOST_FILES else ()
            if found == MOST_FILES:
                break


def prompt_files(paths: Iterable[Path], kind: str) -> Iterator[Path]:
    """A command may also be Gemini CLI's TOML, unless it is there as Markdown too."""
    for file in markdown_files(paths, (".md", ".toml") if kind == "commands" else (".md",)):
        if file.suffix != ".toml" or not file.with_suffix(".md").exists():
            yield file


def _toml_command(path: Path) -> CommandFile:
    from ferrule.config.other_agents import parse_either

    fields = parse_either(read_text(path), path).value
    if not isinstance(body := fields.get("prompt"), str):
        raise FerruleError(f"{path}: it needs a prompt.")
    body = re.sub(r"@\{([^{}\n]+)\}", r"@\1", body.replace("{{args}}", "$ARGUMENTS"))
    body = re.sub(r"!\{((?:[^{}]|\{[^{}]*\})*+)\}", r"\n```!\n\1\n```\n", body)
    others = tuple(key for key in fields if key not in ("prompt", "description"))
    return CommandFile(
        one_line(str(fields.get("description") or body), 500), "", (), body, others, ()
    )


def read_command(path: Path) -> CommandFile:
    """Raises `FerruleError` for a file that is unreadable, above 1 MiB or not UTF-8."""
    if path.suffix == ".toml":
        return _toml_command(path)
    file = read_skill(path)
    hint, others = file.argument_hint, _unsupported(file, _OF_COMMANDS)
    return CommandFile(
        file.description, hint, argument_names(file), file.body, others, _warnings(file)
    )


def argument_names(file: SkillFile) -> tuple[str, ...]:
    return tuple(re.findall(r"[A-Za-z_][\w-]*", file.text("arguments")))


def read_agent(path: Path) -> AgentFile:
    """Raises like `read_command`."""
    file = read_skill(path)
    fields = {re.sub("[-_]", "", key): value for key, value in file.fields.items()}
    tools = fields.get("tools", fields.get("allowedtools"))
    allowed, refused = _tools(tools), _tools(fields.get("disallowedtools"))
    if isinstance(tools, dict):  # As in `tools: {write: false}`.
        allowed, refused = None, [*(refused or ()), *(it for it in tools if tools[it] == "false")]
    mode = str(fields.get("permissionmode", "")).strip()
    unsupported = _unsupported(file, (*_OF_AGENTS, "allowedtools"))
    if mode not in ("", "default", "manual", "plan"):
        unsupported += (f"permissionMode: {mode[:40]}",)
    return AgentFile(
        name=re.sub(r"[\s:]+", "-", file.name or encodable(path.stem)),
        description=file.description,
        instructions=file.body,
        tools=None if allowed is None or {"*", "all"} & set(allowed) else tuple(allowed),
        disallowed=tuple(refused or ()),
        skills=tuple(_tools(fields.get("skills")) or ()),
        model=file.text("model"),
        read_only=mode == "plan" or file.text("readonly").lower() == "true",
        unsupported=unsupported,
        warnings=_warnings(file),
    )


def _entries(folder: str) -> list[str]:
    try:
        names = sorted(os.listdir(folder))  # noqa: PTH208
    except OSError:
        return []
    wanted = (
        it for it in names if it[0] != "." and it.lower() not in ("readme.md", "node_modules")
    )
    return [f"{folder}/{name}" for name in wanted]


def _tools(value: object) -> list[str] | None:
    if isinstance(value, str) and value.strip():
        value = [value.strip().strip("[]")]
    if not isinstance(value, list):
        return None
    items = (it for text in value if isinstance(text, str) for it in split_list(text, ", "))
    return [encodable(it.strip("\"'")) for it in items]


def _unsupported(file: SkillFile, known: Iterable[str]) -> tuple[str, ...]:
    names = {name.replace("-", "") for name in known}
    keys = (key for key in file.fields if re.sub("[-_]", "", key) not in names)
    return tuple(encodable(key[:40]) for key in keys)


def _warnings(file: SkillFile) -> tuple[str, ...]:
    return tuple(encodable(it.replace("the skill's", "the")) for it in file.warnings)
