"""Takes apart the words of a git command."""

from collections.abc import Sequence

OPTIONS_WITH_VALUE = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env")
"""Those of git's own options that take the next word."""


def subcommand_at(arguments: Sequence[str]) -> int:
    """Where the subcommand stands among the words after `git`. It may be past their end."""
    at = 0
    while at < len(arguments) and arguments[at].startswith("-"):
        at += 2 if arguments[at] in OPTIONS_WITH_VALUE else 1
    return at
