"""Asks git which files a command would show, since no sandbox can hide a part of its history."""

import itertools
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from ferrule.system.git.git_safety import reading_variables
from ferrule.system.secrets.redact import Redactor
from ferrule.system.spawner import Access, Spawner

_SECONDS = 5
_MOST_BYTES = 16 << 20
_MOST_VERSIONS = 200

_PATCH = r"-[swb]*[pUSG].*|--(patch|unified|word-diff|check)(=.*)?"
_SUMMARY = r"-s|--(stat|numstat|shortstat|name-only|name-status|summary|no-patch|quiet)(=.*)?"
_LOOKS = (
    rf"{_SUMMARY}|-U.*|--(patch|unified|word-diff|check|exit-code|color|oneline|graph|format|"
    r"pretty|abbrev-commit|ignore-all-space)(=.*)?"
)
_TAKES_VALUE = r"-[nSG]|--(author|since|until|after|before|grep|max-count|date|diff-filter)"


class Unknown(Exception):
    """Git did not say, in the time and the space that it has."""


def read_only_access(hidden: Collection[str | Path] = ()) -> Access:
    return Access(read_only=True, network="off", hidden=tuple(map(Path, hidden)))


class GitHistory:
    def __init__(self, spawner: Spawner, access: Access, folder: Path) -> None:
        self._spawner = spawner
        self._access = access
        self._folder = folder

    async def files(self, *options: str) -> list[str]:
        """Relative to the folder, from all of its repository."""
        return (await self._git("ls-files", "-z", *options, "--", ":/")).split("\0")[:-1]

    async def names_bare_object(self, arguments: Sequence[str]) -> bool:
        """Whether a file or a folder is named by its hash or a tag, which hides its name."""
        operands = (it.partition(":")[0] for it in arguments if not it.startswith("-"))
        names = [it.lstrip("^") for word in operands for it in re.split(r"\.{2,3}|\^[!@-]", word)]
        asked = "".join(f"{name}^{{}}\n" for name in names if name)
        if not asked:
            return False
        kinds = await self._git("cat-file", "--batch-check=%(objecttype)", input=asked)
        return not {"blob", "tree"}.isdisjoint(kinds.splitlines())

    async def secrets_shown(
        self, action: str, arguments: Sequence[str], is_secret: Callable[[str], bool]
    ) -> dict[str, list[str]]:
        """Each secret file that the command would show, with git's names for those versions."""
        found = {it: [it] for it in arguments if not it.startswith("-") and is_secret(it)}
        if action == "grep":
            loud = (it for it in arguments if it != "--quiet")
            names = (await self._git("grep", "-lz", *loud)).split("\0")
            return found | {name: [name] for name in names if is_secret(name)}
        if not _shows_patch(action, arguments):
            return found
        form = ["--raw", "-z", "--no-abbrev", *([] if action == "diff" else ["--format="])]
        versions: list[str] = []
        for field in (await self._git(action, *form, *_selecting(arguments))).split("\0"):
            if re.search(r"(?m)^:+\d{6} ", field):
                versions = re.findall(r"\b[\da-f]{40,64}\b", field)
            if is_secret(field):
                found.setdefault(field, []).extend(versions)
        return found

    async def teach(self, redactor: Redactor, secrets: dict[str, list[str]]) -> None:
        """Has the values of those versions redacted, in case the command is allowed."""
        for name, versions in list(secrets.items())[:10]:
            asked = "\n".join(list(dict.fromkeys(versions))[:_MOST_VERSIONS]) + "\n"
            printed = await self._git("cat-file", "--batch=%(objecttype) follows", input=asked)
            for text in printed.split("blob follows\n")[1:]:
                redactor.add_file(re.split("[:/]", name)[-1].lower(), text[: 1 << 20])

    async def _git(self, *words: str, input: str = "") -> str:
        finished = await self._spawner.run(
            ["git", *words],
            timeout=_SECONDS,
            input=input.encode(),
            limit=2 * _MOST_BYTES,
            access=self._access,
            env=reading_variables(self._spawner.env),
            cwd=self._folder,
        )
        # A bad revision, or no repository, will stop the command itself at the same place.
        fails_alike = finished.code == 128 or "ot a git repository" in finished.stderr
        if len(finished.stdout) > _MOST_BYTES or not (finished.code in (0, 1) or fails_alike):
            raise Unknown
        return finished.stdout


def shows_content(action: str, arguments: Sequence[str]) -> bool:
    """`git show` prints a file that it is given, whatever its flags."""
    return action in ("grep", "blame", "show") or _shows_patch(action, arguments)


def _shows_patch(action: str, arguments: Sequence[str]) -> bool:
    if action not in ("diff", "show", "log"):
        return False
    if any(re.fullmatch(_PATCH, it, re.DOTALL) for it in arguments):
        return True
    flags = ["", *itertools.takewhile(lambda it: it != "--", arguments)]
    return action != "log" and not any(
        re.fullmatch(_SUMMARY, flag) and not re.fullmatch(_TAKES_VALUE, before)
        for before, flag in itertools.pairwise(flags)
    )


def _selecting(arguments: Sequence[str]) -> Iterator[str]:
    """The arguments that choose commits and files, without those that choose their look."""
    words = iter(arguments)
    for word in words:
        if word == "--":
            yield from (word, *words)
            return
        word = re.sub(r"^-[pswb]+", "-", word)
        if re.fullmatch(_TAKES_VALUE, word):
            yield from (word, next(words, ""))
        elif word != "-" and not re.fullmatch(_LOOKS, word, re.DOTALL):
            yield word
