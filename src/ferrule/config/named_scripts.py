"""Finds the scripts that a configuration file's commands name, so that trust covers them too."""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from ferrule.config.document import Node
from ferrule.config.other_agents import parse_either
from ferrule.contracts.errors import FerruleError
from ferrule.system.disk.files import git_root

_SCRIPT_SUFFIXES = {".sh", ".bash", ".zsh", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl"}
_INTERPRETER = re.compile(r"(ba|z|da)?sh|python[\d.]*|node|deno|bun|ruby|perl|php|source|\.")
_WORKSPACE_PREFIX = re.compile(r"^(\$\{?(\w*PROJECT_DIR|PWD|workspaceFolder)\}?|\{cwd\})/")


def named_scripts(folder: Path, text: str, path: Path) -> list[Path]:
    """The repository's scripts that a file's commands name when they run in this folder."""
    try:
        commands = list(_commands(parse_either(text, path), ""))
    except FerruleError:
        return []
    scripts, top = set(), git_root(folder) or folder
    for cwd, words in commands:
        before = ""
        for word in words:
            relative = _WORKSPACE_PREFIX.sub("", word.rpartition("=")[2])
            names = [relative]
            if before == "-m":
                module = relative.replace(".", "/")
                names = [f"{module}.py", f"{module}/__main__.py"]
            for name in names:
                file = Path(os.path.normpath(folder / cwd / name))
                if file.is_relative_to(top) and _is_script(file, before):
                    scripts.add(file)
            before = word
    return sorted(scripts)


def shell_words(line: str) -> list[str]:
    """A command line's words and operators, roughly as a shell parts them."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return [word.strip("`") for word in lexer]
    except ValueError:
        return line.split()


def _is_script(file: Path, word_before: str) -> bool:
    if ">" in word_before or not os.path.isfile(file):  # noqa: PTH113 (any text may be a word)
        return False
    return (
        file.suffix in _SCRIPT_SUFFIXES
        or os.access(file, os.X_OK)
        or bool(_INTERPRETER.fullmatch(Path(word_before).name or word_before))
    )


def _commands(node: Node, cwd: str) -> Iterator[tuple[str, list[str]]]:
    """Each object's or list's strings as shell words, with the folder that they run in."""
    items = list(node.children)
    if isinstance(node.value, dict):
        own = node.value.get("cwd")
        cwd = _WORKSPACE_PREFIX.sub("", f"{own}/") if isinstance(own, str) else cwd
        items = [item for it in items for item in (it.children if type(it.value) is list else [it])]
    yield cwd, [word for it in items if isinstance(it.value, str) for word in _words(it.value)]
    for item in items:
        yield from _commands(item, cwd)


def _words(line: str) -> list[str]:
    """A command's words. Quoted ones are opened too, since `sh -c '…'` names scripts as well."""
    words = shell_words(line)
    if words == [line]:
        return words
    return [line, *(inner for word in words for inner in _words(word))]
