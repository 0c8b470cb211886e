"""The paths that a command line names, so that path rules hold where no sandbox hides them."""

import glob
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from ferrule.policy.loose import loosely

_MOST_FOLDERS = 8
_MOST_MATCHES = 2_000
_OPEN_NOTHING = ("echo", "printf", "which", "basename", "dirname")
_PATTERN_FIRST = ("grep", "egrep", "rg", "sed", "awk", "jq")
_BEFORE_TEXT = r"-m|-e|-g|-k|-i?(name|path)|--(message|exclude|ignore|glob|grep)[\w-]*"
_CHANGE_ALL = ("rm", "rmdir", "mv", "tee", "touch", "truncate", "mkdir", "chmod", "unlink", "shred")
_CHANGE_LAST = ("cp", "ln", "install", "rsync")


def named_paths(line: str, workspace: Path, home: Path) -> Iterator[tuple[Path, bool]]:
    """Each with whether it would be changed."""
    loose, folders = loosely(line), [workspace]

    def places(word: str) -> Iterator[Path]:
        word = re.sub(r"^(~|\$HOME|\$\{HOME\})(?=/|$)", lambda _: str(home), word)
        word = re.sub(r"^\$(PWD|\{PWD\})(?=/)", ".", word)
        for folder in folders if word and "\0" not in word and len(word) < 4_096 else ():
            yield folder / word
            if 0 < len(re.findall(r"[*?\[]", word)) <= 4 and not word.startswith("/*"):
                found = glob.iglob(word, root_dir=folder)  # noqa: PTH207 (it skips dotfiles)
                yield from (folder / it for it in itertools.islice(found, _MOST_MATCHES))

    for program, *rest in loose.commands:
        if program in ("cd", "pushd") and rest:
            # The newest are kept, since they are where a row of `cd`s that all work has led.
            later = [*folders[1:], *places(rest[-1])][-_MOST_FOLDERS:]
            folders = list(dict.fromkeys([workspace, *later]))
    yield from ((path, False) for word in loose.read for path in places(word))
    yield from ((path, True) for word in loose.written for path in places(word))
    for program, *rest in loose.commands:
        for word, changes in _operands(program, rest):
            yield from ((it, changes) for it in places(word) if changes or os.path.lexists(it))


def _operands(program: str, rest: list[str]) -> Iterator[tuple[str, bool]]:
    if program in _OPEN_NOTHING:
        return
    words = [
        word.partition("=")[2] if word.startswith("-") or program == "dd" else word
        for before, word in itertools.pairwise(["", *rest])
        if not re.fullmatch(_BEFORE_TEXT, before) and not re.match(f"({_BEFORE_TEXT})=", word)
        if not word.startswith("-") or "=" in word
    ]
    if program in _PATTERN_FIRST and not {"-e", "-f", "--files"} & set(rest):
        words = words[1:]
    in_place = program in ("sed", "perl") and any(re.match(r"-\w*i|--in-place", it) for it in rest)
    for at, word in enumerate(words, 1):
        is_target = program in _CHANGE_LAST and at == len(words)
        yield word, in_place or is_target or program in _CHANGE_ALL
