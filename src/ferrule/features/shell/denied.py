"""Keeps git from showing a denied file out of its history, or from taking a hidden one for gone."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from ferrule.contracts.errors import Denied
from ferrule.features.shell.history import GitHistory, Unknown, read_only_access, shows_content
from ferrule.policy import Policy
from ferrule.policy.loose import loosely
from ferrule.policy.readonly import reading_of
from ferrule.system.git.git_safety import starts_program
from ferrule.system.spawner import Spawner

_TAKES_ALL = {
    "add": r"-[a-z]*[Au]\w*|--all|--update|\./?|:/|\*",
    "commit": r"-[a-ln-z]*a\w*|--all|\./?",
    "stash": r"push|save|-\w+|--[\w-]+",
}


async def check_git(command: str, policy: Policy, spawner: Spawner) -> str:
    """Raises `Denied`. Otherwise gives what the model should know of git's view, if anything."""
    if not policy.book.globs("deny", writes=False):
        return ""
    lines = [it for it in loosely(command).commands if it[0] == "git" and len(it) > 1]
    if not lines:
        return ""
    history = GitHistory(spawner, read_only_access(), spawner.spec.workspace)
    try:
        for words in lines:
            await _check_shown(words, history, policy, spawner)
        if not spawner.sandbox.hides_files:
            return ""
        skipped = policy.book.skipped_below(spawner.spec.workspace, asking=False)
        tracked = [name for name in await history.files() if skipped(name)]
    except Unknown:
        raise Denied("git could not tell whether it would show a denied file.") from None
    if not tracked:
        return ""
    for _, action, *arguments in lines:
        if takes_in(action, arguments, tracked):
            raise Denied(
                f"a deny rule hides the tracked file {tracked[0]} from commands, so git would "
                "record it as deleted or changed. Name the files that git should take."
            )
    return (
        f"A deny rule hides tracked files such as {tracked[0]} from commands. Git may list them "
        "as deleted or changed, but they are not. Leave them alone."
    )


async def _check_shown(
    words: list[str], history: GitHistory, policy: Policy, spawner: Spawner
) -> None:
    spec, action, arguments = spawner.spec, words[1], words[2:]

    def is_denied(name: str) -> bool:
        names = filter(None, (name, name.partition(":")[2]))
        return any(policy.is_denied(up / it) for it in names for up in (spec.repository, Path()))

    shown = [it for it in arguments if action in ("show", "cat-file") and is_denied(it)]
    if (
        reading_of(words, spec.workspace)
        and shows_content(action, arguments)
        and not starts_program(spec.repository / ".git", overridden=True)
    ):
        # Its first operand is a pattern, and an exclusion names a file in order to leave it out.
        found = await history.secrets_shown(action, arguments, is_denied)
        shown += [it for it in found if it not in arguments or found[it] != [it]]
    if shown:
        raise Denied(
            f"git would show {shown[0]}, which a deny rule closes. Name the files that you need, "
            f"or add -- . {shlex.quote(':!' + shown[0].rpartition(':')[2])}"
        )


def takes_in(action: str, arguments: Sequence[str], tracked: Sequence[str]) -> bool:
    if action not in _TAKES_ALL or any(it.startswith((":!", ":(exclude)")) for it in arguments):
        return False
    if action == "stash":
        return "--" not in arguments and bool(
            re.fullmatch(_TAKES_ALL[action], [*arguments, "push"][0])
        )
    folders = tuple(f"{it.removeprefix('./').rstrip('/')}/" for it in arguments if action == "add")
    return any(re.fullmatch(_TAKES_ALL[action], it) for it in arguments) or any(
        name.startswith(folders) for name in tracked
    )
