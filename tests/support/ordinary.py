"""Runs a program as an ordinary user, where the tests run as root."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.needs import program
from tests.support.user import REPOSITORY

_NOBODY = 65534


def as_ordinary_user(folder):
    """The words to put before a command. The user is given `folder`, and may read our Python."""
    if os.geteuid():
        return []
    subprocess.run(["chown", "-R", f"{_NOBODY}:{_NOBODY}", folder], check=True)
    needed = [Path(it).resolve() for it in (sys.base_prefix, sys.prefix, REPOSITORY, folder)]
    closed = {up for it in needed for up in it.parents if not up.stat().st_mode & 0o001}
    mounts = [word for it in sorted(closed) for word in ("--tmpfs", it)]
    mounts += [word for it in needed for word in ("--dir", it, "--bind", it, it)]
    identity = [f"--reuid={_NOBODY}", f"--regid={_NOBODY}", "--clear-groups"]
    return [program("bwrap"), "--dev-bind", "/", "/", *mounts, program("setpriv"), *identity]
