"""Catalog work that takes a while. A client that accepts an event stream sees it go on."""

import asyncio
import os
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from ferrule.app import Project
from ferrule.catalog.service import Catalog
from ferrule.catalog.types.decisions import YES, Answers, Decision
from ferrule.catalog.types.reports import MissingKeys, NeedsChoice, Option
from ferrule.config import Config
from ferrule.contracts.advice import shown_on
from ferrule.contracts.errors import FerruleError, NotFound
from ferrule.contracts.events import Notice, Progress, Question
from ferrule.contracts.operations import Answer
from ferrule.contracts.text import encodable
from ferrule.server.daemon import Daemon
from ferrule.server.endpoint import Body, Endpoint
from ferrule.server.wire import CODES, EVENT_STREAM, EventStream, failure_of, frame


class Succeeded(Struct, tag="result"):
    """`result` is what the route answers without a stream."""

    result: Any


class Failed(Struct, tag="error", omit_defaults=True):
    """For a collection, `options` are what `only` takes, and `choices` their subdirectories.

    With the code `missing_keys`, store the `keys` that `server` needs, and ask again.
    """

    error: str
    code: str
    choices: tuple[str, ...] = ()
    options: tuple[Option, ...] = ()
    server: str = ""
    keys: tuple[str, ...] = ()


class Login(Struct, tag="login"):
    """The work waits until the user has logged in to a remote server at `url`."""

    server: str
    url: str


class Asking(Struct, tag="question"):
    """The work waits for `POST /api/questions/ID`. It needs `Accept: text/event-stream; asks`."""

    id: str
    question: Question


class Choosing(Body, frozen=True):
    choice: str
    """The `key` of one of the question's choices."""


Report = Progress | Notice | Login | Asking | Succeeded | Failed
Work = Callable[[Catalog, Answers], Awaitable[object]]


def slow_endpoint(
    method: str, path: str, handle: Callable[..., Awaitable[Any]], reply: Any, **more: Any
) -> Endpoint:
    """Its handler's last argument is the `Accept` header, for `slowly`."""
    return Endpoint(method, path, handle, reply, **more, header="Accept", events=Report)


async def slowly(daemon: Daemon, config: Config, accept: str, work: Work) -> object:
    if EVENT_STREAM in accept and "application/json" not in accept:
        return EventStream(_frames(daemon, config, work, asks="; asks" in accept))
    return await _done(Project(config, daemon.own.warn), work, Answers())


async def answer(daemon: Daemon, question_id: str, body: Choosing) -> Choosing:
    """Answers a question of catalog work, such as what a plugin's server may reach."""
    question, chosen = daemon.questions.get(question_id, (None, None))
    if not question or not chosen or chosen.done():
        raise NotFound("That question is no longer open.")
    if body.choice not in (keys := [it.key for it in question.choices]):
        raise FerruleError(f"choice: must be one of {', '.join(keys)}.")
    chosen.set_result(body.choice)
    return body


async def _done(project: Project, work: Work, answers: Answers) -> object:
    try:
        with shown_on("web"):
            return await work(project.catalog, answers)
    finally:
        await project.aclose()


async def _frames(
    daemon: Daemon, config: Config, work: Work, *, asks: bool
) -> AsyncGenerator[bytes, None]:
    """A client that hangs up cancels the work, which leaves the catalog as it was."""
    reports, loop = asyncio.Queue[Report](), asyncio.get_running_loop()

    def tell(report: Report) -> None:
        loop.call_soon_threadsafe(reports.put_nowait, report)

    async def ask(decision: Decision) -> Answer | None:
        if asks and decision.kind in ("plugin_reach", "host"):
            key, chosen = os.urandom(8).hex(), loop.create_future()
            daemon.questions[key] = decision.question, chosen
            tell(Asking(key, decision.question))
            try:
                return Answer(key, await chosen)
            finally:
                daemon.questions.pop(key, None)
        if decision.kind != "login":
            return None
        tell(Login(decision.subject, decision.question.text))
        return YES

    async def run() -> None:
        project = Project(config, lambda text: tell(Notice(encodable(text), "warning")))
        try:
            tell(Succeeded(await _done(project, work, Answers({}, ask, tell, logs_in=True))))
        except NeedsChoice as error:
            choices = tuple(map(encodable, error.choices))
            tell(Failed(encodable(str(error)), error.code, choices, error.options))
        except MissingKeys as error:
            tell(Failed(encodable(str(error)), error.code, server=error.server, keys=error.names))
        except (FerruleError, OSError) as error:
            tell(Failed(*astuple(failure_of(error))))
        except Exception as error:
            tell(Failed(daemon.report_bug(error), CODES[500]))

    task = asyncio.create_task(run())
    try:
        while not isinstance(report := await reports.get(), Succeeded | Failed):
            yield frame(report)
        await asyncio.wait([task])
        yield frame(report)
    finally:
        task.cancel()
        await asyncio.wait([task])


ENDPOINTS = (Endpoint("POST", "/api/questions/{id}", answer, Choosing, body=Choosing),)
