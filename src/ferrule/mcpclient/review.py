"""What the user reads before approving a server. All text that is pinned can be seen here."""

import json
import shlex
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from ferrule.contracts.blocks import Block, TextBlock, diff_block
from ferrule.contracts.text import count
from ferrule.mcpclient.definitions import Definitions, ToolDefinition
from ferrule.mcpclient.entry import ServerEntry, map_text, variables
from ferrule.mcpclient.literals import literal_hider

_MAY_HOLD_KEYS = ("args", "env", "url", "headers_helper")


def describe(definitions: Definitions) -> tuple[Block, ...]:
    """Each item with its whole description, since that is what the model will read."""
    lines = [f"{count(len(definitions.tools), 'tool')}:"]
    for tool in definitions.tools.values():
        properties = tool.schema.get("properties")
        names = ", ".join(properties) if isinstance(properties, dict) else ""
        lines += [f"  {tool.name}({names}){_remark(tool)}", *_indented(tool.description)]
        for name, text in _descriptions(tool.schema, ""):
            lines += _indented(f"{name}: {text}" if name else text)
    if definitions.prompts:
        lines.append(f"{count(len(definitions.prompts), 'prompt')}:")
        for prompt in definitions.prompts.values():
            lines += [f"  {prompt.name}", *_indented(prompt.description)]
    if definitions.skills:
        lines.append(f"{count(len(definitions.skills), 'skill')}, whose files are fetched on need:")
        for name, skill in definitions.skills.items():
            head = f"  {name} ({count(len(skill.files), 'file')})"
            lines += [head, *_indented(skill.frontmatter["description"])]
    if definitions.instructions:
        lines += ["Instructions for the model:", *_indented(definitions.instructions)]
    if definitions.resources:
        lines.append("It also has resources.")
    return (TextBlock(_visible("\n".join(lines)), "text"),)


def describe_changes(before: Definitions, after: Definitions) -> tuple[Block, ...]:
    """A diff for each item that was added, changed or removed."""
    old, new = before.digests(), after.digests()
    return tuple(
        diff_block(_visible(item), _text(before, item), _text(after, item))
        for item in new | old
        if old.get(item) != new.get(item)
    )


def _remark(tool: ToolDefinition) -> str:
    if tool.hidden:
        return ", which is for its own app and is never offered"
    return ", which asks you at each call" if tool.asks else ""


def _text(definitions: Definitions, item: str) -> str:
    kind, _, name = item.partition(" ")
    if kind == "tool" and (tool := definitions.tools.get(name)):
        text = f"{tool.description}\n{_json({'inputSchema': tool.schema, **tool.details})}"
    elif kind == "prompt" and (prompt := definitions.prompts.get(name)):
        text = f"{prompt.description}\n{_json({'arguments': prompt.arguments})}"
    elif kind == "skill" and (skill := definitions.skills.get(name)):
        files = (f"{path} {mark}" for path, (mark, _) in sorted(skill.files.items()))
        text = "\n".join([skill.uri, _json(skill.frontmatter), *files])
    else:
        text = definitions.instructions if kind == "instructions" else ""
    return _visible(text)


def _json(value: object) -> str:
    return json.dumps(value, indent=2, sort_keys=True, ensure_ascii=False)


def _descriptions(schema: Any, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(schema, list):
        for member in schema:
            yield from _descriptions(member, name)
    elif isinstance(schema, dict):
        for key, member in schema.items():
            if key == "description" and isinstance(member, str):
                yield name, member
            else:
                yield from _descriptions(member, name if key in ("items", "anyOf") else key)


def _indented(text: str) -> list[str]:
    return [f"      {line}" for line in text.split("\n") if line.strip()]


def _visible(text: str) -> str:
    """Spells out characters that a model reads and a person cannot see."""
    if text.replace("\n", "").isprintable():
        return text
    return "".join(
        char if char.isprintable() or char in "\n\t" else ascii(char)[1:-1] for char in text
    )


def what_runs(entry: ServerEntry) -> str:
    """With its variables, folder and sandbox, which can change what a program does."""
    given = (f"{name}={shlex.quote(value)}" for name, value in entry.env.items())
    notes = [f"in {entry.cwd}"] if entry.cwd else []
    if entry.env_file:
        notes.append(f"with the variables in {entry.env_file}")
    if entry.headers_helper:
        notes.append(f"with headers from the command: {entry.headers_helper}")
    if sent := variables(ServerEntry(headers=entry.headers, oauth=entry.oauth)).names:
        notes.append(f"is sent {', '.join(sent)}")
    if entry.sandbox is False and entry.reach is None:
        notes.append("with no sandbox")
    return " ".join([*given, entry.target, *(f"({note})" for note in notes)])


def without_literal_keys(entry: ServerEntry) -> ServerEntry:
    """The entry to show or store, if it is from a file, which may have its keys written out."""
    hide = literal_hider(entry)
    shown = {key: map_text(getattr(entry, key), hide) for key in _MAY_HOLD_KEYS}
    return replace(entry, **shown)
