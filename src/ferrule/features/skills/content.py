"""A skill's body and resources as the model reads them, a page at a time."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from ferrule.config.files import read_text
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.text import encodable
from ferrule.features.skills.snapshot import Skill
from ferrule.search.budget import shortened
from ferrule.skillfile import read_skill

MAX_LISTED_RESOURCES = 100
MAX_RESOURCE_BYTES = 16 << 20
MAX_LINE = 2_000
"""Bytes. A longer line counts as several, so that paging reaches all of it."""

_VARIABLE = (
    r"\$\{CLAUDE_(\w+)(?::-[^}]*)?\}|\$CLAUDE_(\w+)|\$?\{(baseDir)\}"
    r"|\$\{(PLUGIN_ROOT|PLUGIN_DATA|extensionPath)\}"
)
_OTHER_NAMES = {"baseDir": "SKILL_DIR", "extensionPath": "PLUGIN_ROOT"}


def body(skill: Skill) -> str:
    if os.path.realpath(skill.file.path) != skill.file.real:
        raise FerruleError(f"{skill.file.path} has moved. It is looked for again at the next turn.")
    return with_folders(skill, read_skill(Path(skill.file.path)).body or skill.description)


def with_folders(skill: Skill, text: str) -> str:
    """With real paths for the variables that name the skill's and its plugin's folders."""
    folders = {"SKILL_DIR": skill.file.folder}
    if (plugin := skill.file.root.assigned) and plugin.data:
        folders |= {"PLUGIN_ROOT": plugin.tree, "PLUGIN_DATA": plugin.data}

    def folder(use: re.Match[str]) -> str:
        name = use[use.lastindex or 0]
        return encodable(folders.get(_OTHER_NAMES.get(name, name)) or use[0])

    return re.sub(_VARIABLE, folder, text)


def first_page(skill: Skill, size: int) -> str:
    return page(body(skill), size, skill.id)


def instructions(skill: Skill, text: str, size: int) -> str:
    """A page of the body, with the folder and its resources."""
    parts = [f"Follow these instructions of the skill {skill.id}:", text]
    if skill.file.folder:
        where = f"Skill folder: {skill.file.folder}"
        if names := resources(skill):
            listed = shortened(", ".join(names), size // 8)
            where += f"\nIts files (read one with load_skill and its path): {listed}"
        parts.append(where)
    return encodable("\n\n".join(parts))


def resources(skill: Skill) -> list[str]:
    files = (name for name in files_in(skill.file.folder) if name.lower() != "skill.md")
    names = list(islice(files, MAX_LISTED_RESOURCES + 1)) if skill.file.folder else []
    return [*names[:-1], "…"] if len(names) > MAX_LISTED_RESOURCES else names


def resource_path(skill: Skill, name: str) -> Path:
    """The real path of an existing file or folder within the skill's folder, or its plugin's."""
    if not skill.file.folder:
        raise FerruleError(f"The skill {skill.id} is one file, with no resources. Leave out path.")
    path = Path(os.path.realpath(Path(skill.file.folder, name.replace("\0", ""))))
    assigned = skill.file.root.assigned
    if not path.is_relative_to(assigned.tree if assigned else skill.file.folder):
        raise FerruleError(f"{name} is outside the folder of the skill {skill.id}.")
    if not os.path.lexists(path):
        known = ", ".join(resources(skill)) or "none"
        raise FerruleError(f"The skill {skill.id} has no file {name}. Its files: {known}.")
    return path


def resource(path: Path) -> str:
    if path.is_dir():
        return "\n".join(islice(files_in(str(path)), 10_000))
    return read_text(path, MAX_RESOURCE_BYTES)


def page(text: str, size: int, skill_id: str, offset: int = 1, limit: int | None = None) -> str:
    """Lines from `offset`, counted from 1, and how to get the rest."""
    lines = list(_lines(text))
    start = end = max(offset, 1) - 1
    if start and start >= len(lines):
        raise FerruleError(f"offset is {offset}, but the last line is {len(lines)}.")
    for line in lines[start : start + limit if limit else None]:
        size -= len(line.encode(errors="replace"))
        if size < 0 and end > start:
            break
        end += 1
    shown = "".join(lines[start:end])
    if end == len(lines):
        return shown
    return (
        f"{shown.rstrip()}\n[Lines {start + 1} to {end} of {len(lines)}. For the rest, call "
        f"load_skill with id {skill_id} and offset {end + 1}.]"
    )


def _lines(text: str) -> Iterator[str]:
    for line in text.splitlines(keepends=True):
        step = MAX_LINE if line.isascii() else MAX_LINE // 3
        yield from (line[start : start + step] for start in range(0, len(line), step))


def files_in(folder: str) -> Iterator[str]:
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(
            name
            for name in folders
            if name[0] != "." and name not in ("node_modules", "__pycache__")
        )
        for name in sorted(files):
            if name[0] != ".":
                yield encodable(os.path.relpath(f"{parent}/{name}", folder))
