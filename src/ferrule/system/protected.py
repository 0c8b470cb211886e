"""The one definition of git and agent configuration.

These are the paths, at any depth of a project, that decide what an agent is told or what runs
later, outside any sandbox. Names are compared in lower case, as macOS does.
"""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

INSTRUCTIONS = frozenset(
    {"agents.md", "agents.override.md", "agent.md", "claude.md", "claude.local.md", "gemini.md"}
    | {"qwen.md", "crush.md", "warp.md", "copilot-instructions.md", ".cursorrules"}
    | {".windsurfrules", ".clinerules", ".roorules", ".goosehints"}
)
"""Branches differ in these, so the sandbox leaves them writable and reports a change."""
SETTINGS = frozenset(
    {".ferrule", ".nullray", ".agents", ".claude", ".claude-plugin", ".codex", ".cursor", ".gemini"}
    | {".opencode", ".pi", ".qwen", ".windsurf", ".roo", ".kiro", ".continue", ".junie", ".amazonq"}
    | {".mcp.json", ".claude.json", ".crush.json", "crush.json", ".aider.conf.yml", ".roomodes"}
    | {"opencode.json", "opencode.jsonc"}
)
_ANYWHERE = INSTRUCTIONS | SETTINGS
_SHARED_FOLDERS = {
    ".github": ("instructions", "prompts", "agents", "chatmodes", "skills", "hooks"),
    ".vscode": ("mcp.json", "settings.json", "tasks.json"),
}
GIT_SETTINGS = frozenset({"hooks", "config", "config.worktree", "commondir"})
"""Entries of a git folder."""

_OUR_OWN = ("todos", "scheduled_tasks.json", ".scheduled_tasks.json", ".gitignore")
_MOST_CONFIG_BYTES = 1 << 20


def real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def names_in(folder: str) -> Collection[str]:
    """The names that are agent configuration in a folder of this name."""
    shared = _SHARED_FOLDERS.get(folder.lower())
    return _ANYWHERE.union(shared) if shared else _ANYWHERE


def is_git_folder(names: Collection[str]) -> bool:
    """Git takes any folder with these entries for a repository, whatever it is called."""
    return "HEAD" in names and ("commondir" in names or ("objects" in names and "refs" in names))


def is_inert(folder: str, name: str) -> bool:
    """Whether an entry in a folder of configuration is a by-product that decides nothing."""
    if folder == "hooks" and name.endswith(".sample"):
        return True  # `git init` writes these, and git never runs them.
    return name == "__pycache__" or (folder == ".ferrule" and name.startswith(_OUR_OWN))


def is_configuration(path: Path, root: Path) -> bool:
    """Whether a path below `root` is configuration by its name or its place. It need not exist.

    All of a git folder counts here. `SensitiveFiles` adds what links and git's settings point to.
    """
    folder = root
    for name in path.relative_to(root).parts:
        if name.lower() == ".git" or name.lower() in names_in(folder.name):
            return True
        if name.lower() in GIT_SETTINGS and os.path.lexists(folder / "HEAD"):
            return True
        if name == "HEAD" and any(os.path.lexists(folder / it) for it in ("objects", "commondir")):
            return True
        folder /= name
    return False


def named_by_git(folder: str) -> Iterator[str]:
    """The hooks folder and the included files that a git folder's configuration names."""
    config = Path(folder, "config")
    try:
        if not config.is_file() or config.stat().st_size > _MOST_CONFIG_BYTES:
            return
        text = os.fsdecode(config.read_bytes())
    except OSError:
        return
    found = re.findall(r'(?im)^[ \t]*(worktree|hookspath|path)[ \t]*=[ \t]*"?([^"\n\0]+)', text)
    values = [(key.lower(), value.strip()) for key, value in found]
    tree = Path(folder, dict(values).get("worktree", ".."))
    for key, value in values:
        if key != "worktree":
            yield os.path.realpath(Path(folder if key == "path" else tree, value))


def other_checkouts(repository: Path) -> list[Path]:
    """The main checkout and the linked worktrees of a repository, without this one."""
    found: list[Path] = []
    for common in git_folders(repository)[-1:]:
        found += [common.parent] * (common.name == ".git")
        for link in sorted(common.glob("worktrees/*/gitdir")):
            with suppress(OSError, ValueError):
                if link.is_file():
                    found.append(real(link.parent / os.fsdecode(link.read_bytes()).strip()).parent)
    return [it for it in found if it != repository]


def git_folders(repository: Path) -> list[Path]:
    """The repository's git folder, and for a worktree also the one that it shares.

    A `.git` file can name any folder, so it is believed only where git's own layout agrees.
    """
    entry = repository / ".git"
    if entry.is_symlink() or not entry.is_file():
        return [entry] if entry.is_dir() and not entry.is_symlink() else []
    try:
        own = real(repository / os.fsdecode(entry.read_bytes()).removeprefix("gitdir:").strip())
        if any(own.is_relative_to(up / ".git/modules") for up in repository.parents):
            return [own]
        back = real(own / os.fsdecode((own / "gitdir").read_bytes()).strip())
    except (OSError, ValueError):
        return []
    return [own, own.parent.parent] if back == entry and own.parent.name == "worktrees" else []
