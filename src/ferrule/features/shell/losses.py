"""The plain cases in which a command destroys what `/rewind` cannot bring back."""

import glob
import itertools
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from ferrule.features.shell.git_lines import folders_of, git_commands
from ferrule.policy.bash import Word
from ferrule.policy.destructive import destroys
from ferrule.policy.loose import loosely
from ferrule.system.disk.files import git_root
from ferrule.system.git.own_git import OwnGit
from ferrule.system.protected import real

_REMOVERS = ("rm", "unlink", "shred", "truncate")
_CHANGES_ONLY_FILES = ("apply", "checkout", "checkout-index", "clean", "mv", "restore", "rm")
_MADE_AGAIN = (
    r"(.*/)?(node_modules|__pycache__|\.?venv|build|dist|target|out|coverage|htmlcov|\.coverage|"
    r"\.(tox|nox|next|nuxt|turbo|gradle|hypothesis)|\.[\w-]*cache|[^/]*\.egg-info|\.DS_Store)(/.*)?"
    r"|.*\.(py[co]|o|so|class|log|tmp|tsbuildinfo)"
)
_MOST_MATCHES = 1_000


def loss(line: str, workspace: Path, git: OwnGit, is_recorded: Callable[[Path], bool]) -> str:
    """Why the line has to ask, or nothing. It blocks."""
    for command in git_commands(line, workspace):
        words = [Word(it) for it in ("git", command.action, *command.arguments)]
        if command.action == "clean" and any(re.match(r"-\w*[xX]", it) for it in command.arguments):
            if destroys(words, ()):
                return "git clean would remove ignored files, which a rewind cannot restore"
        elif command.action not in _CHANGES_ONLY_FILES and destroys(words, ()):
            return "it can destroy work in git, which a rewind cannot restore"
    for path, is_meant in _removed(line, workspace):
        if ".git" in path.parts or (is_meant("") and (path / ".git").exists()):
            return "it would delete git's own data, which a rewind cannot restore"
        if not is_recorded(path):
            return f"it would remove {path}, which a rewind cannot restore"
        if name := next(filter(is_meant, _ignored_data(path, git)), None):
            return f"it would remove {name}, which git ignores and a rewind cannot restore"
    return ""


def _removed(line: str, workspace: Path) -> Iterator[tuple[Path, Callable[[str], bool]]]:
    """Each path that exists, with a test of which files below it are meant."""
    for program, *words in loosely(line).commands:
        pattern = "*"
        if program == "find" and not {"-delete", "rm"}.isdisjoint(words):
            names = list(itertools.takewhile(lambda it: it[:1] not in "-(!", words)) or ["."]
            tests = [it for flag, it in itertools.pairwise(words) if flag == "-name"]
            pattern = tests[0] if len(tests) == 1 and {"!", "-not"}.isdisjoint(words) else "*"
        elif program in _REMOVERS or (program == "mv" and len(words) == 2):
            names = words[-1:] if program == "mv" else [it for it in words if it[:1] != "-"]
        else:
            continue
        for folder, name in itertools.product(folders_of(line, workspace), filter(None, names)):
            found = glob.iglob(name, root_dir=folder)  # noqa: PTH207 (as the shell expands it)
            for path in (folder / it for it in itertools.islice(found, _MOST_MATCHES)):
                if not path.is_symlink() and not (program == "mv" and path.is_dir()):
                    yield real(path), _matcher(pattern)


def _matcher(pattern: str) -> Callable[[str], bool]:
    return lambda name: pattern == "*" or bool(name and Path(name).match(pattern))


def _ignored_data(path: Path, git: OwnGit) -> Iterator[str]:
    if top := git_root(path.parent if path.is_file() else path):
        words = ("--literal-pathspecs", "ls-files", "-z", "-oi", "--exclude-standard", "--")
        names = git.names(top, *words, str(path)) or ()
        yield from (name for name in names if not re.fullmatch(_MADE_AGAIN, name, re.DOTALL))
