"""Lists and searches files where `rg` is missing, and prints what `rg` would.

A search runs this file as a child process, so that a runaway pattern can be ended.
"""

import codecs
import os
import re
import sys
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


def _grep(pattern: str, root: Path) -> None:
    try:
        expression = re.compile(pattern)
    except re.error as error:
        print(f"regex parse error: {error}", file=sys.stderr)
        raise SystemExit(2) from None
    for path in [root] if root.is_file() else (root / name for name in walk(root)):
        try:
            with path.open("rb") as file:
                if b"\0" in file.peek(8192):
                    continue
                for number, line in enumerate(file, 1):
                    text = line.rstrip(b"\r\n").removeprefix(codecs.BOM_UTF8)
                    if match := expression.search(text.decode(errors="replace")):
                        place = b"\0%d:%d:" % (number, match.start() + 1)
                        sys.stdout.buffer.write(os.fsencode(path) + place + text + b"\n")
        except OSError:
            continue


if __name__ == "__main__":
    _grep(sys.argv[1], Path(sys.argv[2]))
