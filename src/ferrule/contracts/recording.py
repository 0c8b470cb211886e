"""What a feature that runs commands needs from the one that can take their changes back."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Protocol

from ferrule.contracts.effects import RunCommand

StopJob = Callable[[], Awaitable[object]]


class Recorder(Protocol):
    def unrestorable(self) -> tuple[Path, ...]:
        """The writable files and folders of which there is no copy. Ask while a call runs."""

    def mark(self) -> int:
        """This moment, for `take_back_losses`."""

    async def take_back_losses(self, mark: int) -> list[str]:
        """Undoes the changes since a mark if any file lost content, and returns those files."""

    def job(
        self, effect: RunCommand, name: str, stop: StopJob
    ) -> AbstractAsyncContextManager[None]:
        """Records what a background job changes, from its start to its end."""
