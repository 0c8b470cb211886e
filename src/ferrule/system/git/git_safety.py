"""Keeps a repository's own configuration from starting a program when git only reads."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from ferrule.system.protected import real

_MOST_BYTES = 1 << 20
_OVERRIDES = {"core.fsmonitor": "false", "core.hooksPath": os.devnull, "diff.submodule": "short"}

# A key can be neither quoted nor continued, so no spelling gets past these.
_KEY = r"(?im)(?:^|\])[ \t\r]*+"
_PROGRAM = rf"{_KEY}(clean|process|textconv|command|external|program)[ \t]*+=(.*)"
_OVERRIDDEN = rf"{_KEY}(fsmonitor|promisor|partialclone)[ \t]*+=(.*)"
_HARMLESS = r"false|git-lfs clean -- %f|git-lfs filter-process"


def reading_variables(env: Mapping[str, str]) -> dict[str, str]:
    """They turn off the monitor, hooks, and the fetch that a partial clone starts by itself."""
    given = env.get("GIT_CONFIG_COUNT", "")
    first = int(given) if given.isdecimal() else 0
    variables = {"GIT_CONFIG_COUNT": str(first + len(_OVERRIDES))}
    for number, (key, value) in enumerate(_OVERRIDES.items(), first):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables | {"GIT_ALLOW_PROTOCOL": "none", "GIT_OPTIONAL_LOCKS": "0"}


def starts_program(entry: Path, *, overridden: bool) -> Path | None:
    """The configuration file of this git folder or `.git` file that may name a program.

    With `overridden`, git will run with `reading_variables`.
    """
    for file in config_files(entry):
        text = text_of(file)
        found = re.findall(_PROGRAM, text) + ([] if overridden else re.findall(_OVERRIDDEN, text))
        if len(text) >= _MOST_BYTES or re.search(r"(?i)\[include", text):
            return file
        for key, value in found:
            is_built_in = (key.lower(), value.strip()) == ("fsmonitor", "true")
            if not is_built_in and not re.fullmatch(_HARMLESS, value.strip()):
                return file
    return None


def config_files(entry: Path) -> Iterator[Path]:
    with suppress(ValueError):  # Git cannot follow a name with a NUL in it either.
        folder = entry
        if entry.is_file():
            folder = real(entry.parent / _first_name(entry).removeprefix("gitdir: "))
        yield folder / "config.worktree"
        yield folder / "config"
        if common := _first_name(folder / "commondir"):
            yield real(folder / common) / "config"


def text_of(file: Path) -> str:
    """Its first MiB, with each byte kept."""
    with suppress(OSError):
        if file.is_file():
            with file.open("rb") as opened:
                return os.fsdecode(opened.read(_MOST_BYTES))
    return ""


def _first_name(file: Path) -> str:
    return text_of(file).partition("\0")[0].rstrip("\r\n")
