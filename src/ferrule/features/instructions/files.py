"""Which files of instructions there are, for the user and in each folder of a project."""

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec import Struct

from ferrule.config import Config
from ferrule.config.places import Places
from ferrule.config.switched_off import excluded_instructions
from ferrule.skillfile.prompts import markdown_files

_FALLBACKS = ("GEMINI.md", ".github/copilot-instructions.md", ".cursorrules")


class InstructionFiles(Struct, frozen=True):
    main: list[Path] = []
    rules: list[Path] = []
    """Their frontmatter says when they apply."""
    unread: dict[Path, Path] = {}
    """Each with the file that takes its place."""


def users_files(config: Config) -> InstructionFiles:
    places = config.places
    if config.settings.bare:
        return InstructionFiles()
    rules = list(markdown_files([places.claude / "rules"]))
    choices = [
        (_existing(places.config, "AGENTS.md"), []),
        (_existing(places.claude, "CLAUDE.md"), rules),
        (_existing(places.codex, "AGENTS.override.md", "AGENTS.md")[:1], []),
    ]
    first, *others = [choice for choice in choices if any(choice)] or [([], [])]
    unread = [path for choice in others for paths in choice for path in paths]
    return InstructionFiles(*first, {path: [*first[0], *first[1]][0] for path in unread})


def folders_files(folder: Path, *, is_home: bool) -> InstructionFiles:
    """What the home folder holds under `.claude` is the user's, and no project's."""
    agents = _existing(folder, "AGENTS.override.md", "AGENTS.md")
    nested = () if is_home else (".claude/CLAUDE.md",)
    main = agents[:1] + _existing(folder, "CLAUDE.md", *nested, "CLAUDE.local.md")
    fallbacks = _existing(folder, *_FALLBACKS)
    main = main or fallbacks[:1]
    unread = {path: main[0] for path in (*agents, *fallbacks) if path not in main}
    return InstructionFiles(main, [] if is_home else list(_rules(folder)), unread)


def without_excluded(files: InstructionFiles, places: Places) -> InstructionFiles:
    """Leaves out those of Claude Code's files that its `claudeMdExcludes` names."""
    paths = (*files.main, *files.rules)
    theirs = [it for it in paths if it.name.startswith("CLAUDE") or ".claude" in it.parts]
    globs = excluded_instructions(places) if theirs else []
    off = {it for it in theirs if any(fnmatchcase(str(it), glob) for glob in globs)}
    main, rules = ([it for it in some if it not in off] for some in (files.main, files.rules))
    return InstructionFiles(main, rules, files.unread)


def _rules(folder: Path) -> Iterator[Path]:
    yield from markdown_files([folder / ".claude/rules"])
    yield from markdown_files([folder / ".cursor/rules"], (".mdc", ".md"))


def _existing(folder: Path, *names: str) -> list[Path]:
    return [folder / name for name in names if os.path.isfile(folder / name)]  # noqa: PTH113
