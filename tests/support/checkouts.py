"""Makes a user's project a git repository with a subfolder and a linked worktree."""

import subprocess

PLACES = ("root", "subfolder", "worktree")


def git(user, *words):
    who = ("-c", "user.name=Test", "-c", "user.email=test@example.org")
    subprocess.run(["git", *who, *words], cwd=user.workspace, env=user.env, check=True)


def checkouts(user):
    """Commits what the project holds now, and gives the folder of each of `PLACES`."""
    user.write("api/README", "A package.")
    tree = user.workspace.with_name("tree")
    for words in ("init -q", "add -A", "commit -qm start"):
        git(user, *words.split())
    git(user, "worktree", "add", "-q", tree)
    return dict(zip(PLACES, (user.workspace, user.workspace / "api", tree), strict=True))
