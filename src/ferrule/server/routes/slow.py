"""Catalog work that takes a while. A client that accepts an event stream sees it go on."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from ferrule.app import Project
from ferrule.catalog.reports import InstallCallbacks, NeedsChoice, Option
from ferrule.catalog.service import Catalog
from ferrule.config import Config
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.events import Notice, Progress
from ferrule.contracts.text import encodable
from ferrule.server.daemon import Daemon
from ferrule.server.wire import CODES, EVENT_STREAM, EventStream, failure_of, frame


class Succeeded(Struct, tag="result"):
    """`result` is what the route answers without a stream."""

    result: Any


class Failed(Struct, tag="error", omit_defaults=True):
    """For a collection, `options` are what `only` takes, and `choices` their subdirectories."""

    error: str
    code: str
    choices: tuple[str, ...] = ()
    options: tuple[Option, ...] = ()


Report = Progress | Notice | Succeeded | Failed
Work = Callable[[Catalog, InstallCallbacks], Awaitable[Sequence[object]]]


async def slowly(daemon: Daemon, project_id: str, accept: str, work: Work) -> object:
    if EVENT_STREAM in accept and "application/json" not in accept:
        return EventStream(_frames(daemon, daemon.config_of(project_id), work))
    async with daemon.project(project_id) as project:
        return _answer(await work(project.catalog, InstallCallbacks()))


def _answer(results: Sequence[object]) -> object:
    """As on the command line: a list only for several."""
    return results[0] if len(results) == 1 else results


async def _frames(daemon: Daemon, config: Config, work: Work) -> AsyncGenerator[bytes, None]:
    """A client that hangs up cancels the work, which leaves the catalog as it was."""
    reports, loop = asyncio.Queue[Report](), asyncio.get_running_loop()

    def tell(report: Report) -> None:
        loop.call_soon_threadsafe(reports.put_nowait, report)

    async def run() -> None:
        project = Project(config, lambda text: tell(Notice(encodable(text), "warning")))
        try:
            tell(Succeeded(_answer(await work(project.catalog, InstallCallbacks(tell)))))
        except NeedsChoice as error:
            choices = tuple(map(encodable, error.choices))
            tell(Failed(encodable(str(error)), error.code, choices, error.options))
        except (FerruleError, OSError) as error:
            tell(Failed(*astuple(failure_of(error))))
        except Exception as error:
            tell(Failed(daemon.report_bug(error), CODES[500]))
        finally:
            await project.aclose()

    task = asyncio.create_task(run())
    try:
        while isinstance(report := await reports.get(), Progress | Notice):
            yield frame(report)
        await asyncio.wait([task])
        yield frame(report)
    finally:
        task.cancel()
        await asyncio.wait([task])
