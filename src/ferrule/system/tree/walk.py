"""Lists the files of a project as git sees them."""

import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from pathspec import GitIgnoreSpec

Rules = tuple[tuple[str, GitIgnoreSpec], ...]


def walk(root: Path) -> Iterator[str]:
    """Files below `root` that git does not ignore, shallow ones first. Links are not followed."""
    top = next((up for up in (root, *root.parents) if (up / ".git").exists()), root)
    rules = _with_rules((), top, ".git/info/exclude")
    for above in reversed(root.parents):
        if above.is_relative_to(top):
            rules = _with_rules(rules, above)
    folders = deque([(root, rules)])
    while folders:
        folder, rules = folders.popleft()
        rules = _with_rules(rules, folder)
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError:
            continue
        for entry in entries:
            is_folder = entry.is_dir(follow_symlinks=False)
            if entry.name == ".git" or _is_ignored(entry.path + "/" * is_folder, rules):
                continue
            if is_folder:
                folders.append((Path(entry.path), rules))
            elif entry.is_file(follow_symlinks=False):
                yield entry.path[len(str(root)) :].lstrip("/")


def _with_rules(rules: Rules, folder: Path, name: str = ".gitignore") -> Rules:
    try:
        lines = (folder / name).read_text(encoding="utf-8-sig", errors="replace").splitlines()
        return (*rules, (str(folder).rstrip("/") + "/", GitIgnoreSpec.from_lines(lines)))
    except (OSError, ValueError):
        return rules


def _is_ignored(path: str, rules: Rules) -> bool:
    for base, spec in reversed(rules):
        if (verdict := spec.check_file(path.removeprefix(base)).include) is not None:
            return verdict
    return False
