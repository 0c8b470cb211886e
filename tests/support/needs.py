"""Tests that need an outside program or a download skip without it, except in CI."""

import asyncio
import os
import shutil
import time
from pathlib import Path

import pytest

TOOLS = Path(__file__).parents[2] / ".tools"
"""Where `.ci/run` installs programs: conda packages in `conda/`, npm ones in `node_modules/`."""


def need(present, reason):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return present


def program(name):
    folders = [TOOLS / "conda/bin", TOOLS / "node_modules/.bin", os.environ["PATH"]]
    found = shutil.which(name, path=os.pathsep.join(map(str, folders)))
    return need(found, f"needs {name}, which .ci/run installs")


def eventually(check, seconds=20):
    """Waits for something that another process does. The limit only bounds a failure."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "the awaited state never came"
        time.sleep(0.02)
    return result


async def eventually_async(check):
    """The same, while a session in this process goes on."""
    return await asyncio.to_thread(eventually, check)
