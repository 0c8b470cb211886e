"""What every way of confining a child offers. Supporting another system takes one such class."""

import asyncio
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from ferrule.contracts.errors import ToolError
from ferrule.system.sandbox.view import View

Process = subprocess.Popen[bytes]
Launch = Callable[[Sequence[str], Sequence[int]], Process]
"""Starts the child, given the words that go before its own and the descriptors that they need."""


class Started(NamedTuple):
    process: Process
    release: Callable[[], None] = lambda: None
    """Frees what the sandbox holds for it, once it has ended."""


class SpawnError(ToolError):
    """A child could not be started. The text names the cause and the fix."""


class Backend(Protocol):
    name: str
    hides_files: bool
    """Whether it can hide, replace or freeze a path inside a folder that the child may write."""
    most_hidden: int
    has_own_tmp: bool
    """Whether `/tmp` leads to the child's private folder."""

    def why_not_isolated(self) -> str:
        """Why it cannot give a child a network of its own, or nothing. It may block."""

    def why_not_filtered(self) -> str:
        """Why it cannot hold a child to some hosts, or nothing."""

    def server_gaps(self) -> str:
        """Sentences on what it does not enforce of a server's reach, or nothing."""

    def gaps(self) -> str:
        """A sentence on what it does not stop, or nothing."""

    async def start(self, view: View, cwd: Path, launch: Launch) -> Started: ...

    def sealed_off(self, readable: Sequence[Path]) -> list[str]:
        """Words to put before a program that a library starts. It can only read these paths."""

    def close(self) -> None: ...


async def from_restricted_thread(
    restrict: Callable[[], None], start: Callable[[], Process]
) -> Process:
    """Starts a child from a thread that restricts itself first.

    The thread is gone before the gate opens: a child could trace a thread that shares its rules.
    """
    from concurrent.futures import ThreadPoolExecutor

    thread = ThreadPoolExecutor(1)
    try:
        await asyncio.wrap_future(thread.submit(restrict))
    except Exception as error:
        raise SpawnError(f"The sandbox could not be set up: {error}.") from error
    else:
        with thread:
            return thread.submit(start).result()
    finally:
        thread.shutdown(wait=False)
