"""Tells whether a command line would run `git commit`."""

import re
from collections.abc import Sequence

from ferrule.policy.bash import parse
from ferrule.policy.git_words import subcommand_at

_ONLY_PRINT = ("echo", "printf", "grep", "rg", "man")


def runs_git_commit(command: str) -> bool:
    """In doubt it says yes: a check too many costs less than a commit that was not checked."""
    if "git" not in command and "commit" not in command:
        return False
    line = parse(command)
    if line is None:
        return _mentions(command)
    commands = [[word.text for word in words] for words in line.commands if words]
    fed_to_shell = any(words in (["sh"], ["bash"]) for words in commands)
    return any(_commits(it) for it in commands if fed_to_shell or it[0] not in _ONLY_PRINT)


def _commits(words: Sequence[str]) -> bool:
    for index, word in enumerate(words):
        if word.rpartition("/")[2] == "git":
            arguments = words[index + 1 :]
            return "commit" in arguments[subcommand_at(arguments) :][:1]
    return any(map(_mentions, words))  # As in `bash -c 'git commit'`.


def _mentions(text: str) -> bool:
    git = re.search(r"\bgit\b", text)
    return bool(git and re.search(r"\bcommit\b", text[git.end() :]))
