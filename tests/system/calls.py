"""Helpers for tests that have the scripted model call tools through the real command."""

import os
import subprocess
from pathlib import Path

from ferrule.contracts.events import Notice
from tests.support.model import call
from tests.support.needs import need
from tests.support.user import turn


def act(user, *replies, flags=("--perms", "allow"), last="Done.", **options):
    """One `-p` turn of these replies. Gives the tools' results and the command's stderr."""
    user.model.script(*replies, last)
    done = user.run("-p", "Go.", *flags, **options)
    return user.model.requests[-1].results, done.stderr


async def play(user, *calls, **flags):
    """One turn in this process, with nobody to ask. Gives the results and the notices."""
    user.model.script(*calls, "Done.")
    async with user.session(interactive=False, **flags) as session:
        events = await turn(session, "Go.")
    return user.model.requests[-1].results, "\n".join(it.text for it in events.of(Notice))


def need_sandbox(user):
    need(spawner_in(user.home.parent).confines(), "needs bubblewrap or Landlock")


def sh(command, **arguments):
    return call("run_shell", command=command, **arguments)


def git(folder, *words):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull}
    done = subprocess.run(
        ["git", *identity, *words], cwd=folder, env=env, capture_output=True, text=True, check=True
    )
    return done.stdout


def processes(mark):
    """The live processes that have this text in their command line."""
    listing = subprocess.run(["ps", "-axww", "-o", "args="], capture_output=True, text=True).stdout
    return [line for line in listing.splitlines() if mark in line]


def marked_sleep():
    """A long `sleep` that no other process's command line holds."""
    return f"sleep 300.{int.from_bytes(os.urandom(5))}"


def spawner_in(root: Path, **spec):
    from ferrule.system.sandbox.view import SandboxSpec
    from ferrule.system.spawner import Spawner

    home, workspace = root / "home", root / "project"
    for folder in (home, workspace):
        folder.mkdir(parents=True, exist_ok=True)
    places = {name: home / name for name in ("config", "state", "data", "cache")}
    places |= {"workspace": workspace, "repository": workspace, "home": home}
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "TMPDIR": str(root)}
    return Spawner(SandboxSpec(**places | spec), env | {"OPENAI_API_KEY": "k", "OTHER": "o"}, print)
