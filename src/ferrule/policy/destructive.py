"""The forms of a command that destroy work, which a rule for its usual form does not cover."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from ferrule.policy.bash import Word
from ferrule.policy.git_words import subcommand_at

# For each subcommand of git: the short flags, long flags and words that make it destroy.
_GIT = {
    "branch": "-D -M -C -f --force",
    "checkout": "-f -B -p -m --force --ours --theirs --patch --merge --pathspec-from-file --",
    "checkout-index": "-f --force",
    "fetch": "-f -P --force --prune-tags --update-head-ok",
    "gc": "--prune",
    "merge": "--abort",
    "rebase": "-x --abort --skip --exec",
    "cherry-pick": "--abort --skip",
    "revert": "--abort --skip",
    "am": "--abort --skip",
    "apply": "-R --reverse",
    "mv": "-f --force",
    "notes": "-f --force remove prune",
    "pull": "-f --force",
    "push": "-f -d --force --force-with-lease --delete --mirror --prune",
    "read-tree": "-u --reset",
    "reflog": "expire delete drop",
    "remote": "remove rm",
    "reset": "--hard --merge",
    "rm": "-f --force",
    "stash": "drop clear",
    "submodule": "-f --force deinit foreach",
    "switch": "-f -C --force --force-create --discard-changes",
    "tag": "-d -f --delete --force",
    "worktree": "-f -B --force remove",
}
_GIT_ALWAYS = ("filter-branch", "filter-repo", "prune", "update-ref")
_OTHERS = {
    "docker": "--volumes rm rmi remove prune",
    "gh": "--force --delete-branch --clobber delete delete-asset DELETE -XDELETE --method=DELETE",
    "kubectl": "--force --prune delete drain",
    "npm": "unpublish",
    "pytest": "--basetemp",
    "venv": "--clear",
}


def destroys(command: Sequence[Word], folders: Sequence[Path]) -> bool:
    """`folders` are those in which it may run; none means that they are not known."""
    names = [word.text.rpartition("/")[2] for word in command]
    # It may stand behind assignments and launchers, as in `CI=1 uv run git …`.
    start = next((at for at, name in enumerate(names) if name == "git" or name in _OTHERS), None)
    if start is None:
        return False
    program, arguments = names[start], command[start + 1 :]
    if program == "git":
        return _git_destroys(arguments, folders)
    texts = [word.text for word in arguments]
    if program == "docker" and "down" in texts:
        return _has(texts, "-v --volumes --rmi")
    if program == "gh" and texts[:2] in (["pr", "merge"], ["pr", "close"]) and _has(texts, "-d"):
        return True
    if program == "docker" and texts[:1] in (["run"], ["exec"], ["build"]):
        return False
    return _has(texts, _OTHERS[program])


def _git_destroys(words: Sequence[Word], folders: Sequence[Path]) -> bool:
    if at := subcommand_at([word.text for word in words]):
        words, folders = words[at:], ()
    if not words:
        return False
    action, texts = words[0].text, [word.text for word in words[1:]]
    if action in _GIT_ALWAYS or any(re.match(r"--output(=|$)", it) for it in texts):
        return True
    if action not in (*_GIT, "clean", "restore"):
        return False
    if any(map(_could_be_a_flag, words[1:])) and action not in ("stash", "tag", "notes"):
        return True
    if action == "clean":
        return texts[:1] != ["--dry-run"] and not re.match(r"-[dfxX]*n", "".join(texts[:1]))
    if action == "restore":
        return texts[:1] not in (["--staged"], ["-S"]) or _has(texts, "-W --worktree --no-staged")
    if action == "stash":
        return bool(words[1:]) and (words[1].kind != "literal" or _has(texts[:1], _GIT[action]))
    if action in ("push", "fetch", "pull") and any(it.startswith(("+", ":")) for it in texts):
        return True
    return _has(texts, _GIT[action]) or (action == "checkout" and _names_files(texts, folders))


def _could_be_a_flag(word: Word) -> bool:
    is_branch = re.fullmatch(
        r'"?\$\(git (branch --show-current|rev-parse --abbrev-ref HEAD)\)"?', word.text
    )
    return word.kind == "dynamic" and not is_branch


def _names_files(arguments: list[str], folders: Sequence[Path]) -> bool:
    """`git checkout` takes a branch or files, and overwrites the files."""
    if _has(arguments, "-b --orphan"):
        return False
    operands = [it for it in arguments if not it.startswith("-")]
    return len(operands) > 1 or any(
        not folders
        or re.search(r"^:|[*?\[\\]", name)
        or any(os.path.lexists(folder / name) for folder in folders)
        for name in operands
    )


def _has(arguments: Sequence[str], signs: str) -> bool:
    """Short flags may be joined, and long ones cut short."""
    known = signs.split()
    for word in arguments:
        if word in known:
            return True
        if word.startswith("--") and word != "--":
            if any(sign.startswith(word.partition("=")[0]) for sign in known):
                return True
        elif letters := re.match(r"-([A-Za-z\d]+)", word):
            # After these, the rest of the word is a name or a message.
            flags = re.split(r"(?<=[bcm])(?=..)", letters[1])[0]
            if any(f"-{letter}" in known for letter in flags):
                return True
    return False
