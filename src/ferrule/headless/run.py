"""Runs the turn, and turns its end into an exit status."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import aclosing

from msgspec.structs import replace

from ferrule.app import Host, Session
from ferrule.config import Config
from ferrule.contracts.blocks import plain
from ferrule.contracts.events import Shown, Stopped, TurnEnded
from ferrule.contracts.messages import Usage
from ferrule.contracts.operations import Interrupt, Prompt
from ferrule.contracts.setup import LeftOut
from ferrule.contracts.text import encodable
from ferrule.headless.report import Report

_LATE_INPUT = "Input arrived on stdin after the turn had begun without it. `-p -` waits for it."
_STATUS: dict[Stopped, int] = {"finished": 0, "blocked": 2, "interrupted": 130}


async def run_headless(
    config: Config,
    text: str,
    resume: str | None,
    fork: bool,
    has_late_input: Callable[[], bool] | None = None,
) -> int:
    """`has_late_input` is given if a silent stdin was left out of the prompt."""
    report = Report(config.settings.output_format)
    async with Host() as host:
        session = await host.open(config, resume=resume, fork=fork, interactive=False)
        signals: list[int] = []
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, _stop, session, number, signals)
        end = await _turn(session, text, report)
        if has_late_input and has_late_input() and end.stopped == "finished":
            end = replace(end, stopped="error", error=_LATE_INPUT)
        unavailable = _unavailable(session) if config.settings.output_format == "json" else []
        report.finish(end, session.id, unavailable, stdin_left_out=has_late_input is not None)
    return 128 + signals[0] if signals else _STATUS.get(end.stopped, 1)


def _unavailable(session: Session) -> list[LeftOut]:
    found = {it.name: it for each in session.context.extensions for it in each.unavailable()}
    return [replace(it, reason=encodable(it.reason)) for it in found.values()]


def _stop(session: Session, number: int, signals: list[int]) -> None:
    signals.append(number)
    if len(signals) > 1:
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
    if not session.closed:
        session.send(Interrupt())


async def _turn(session: Session, text: str, report: Report) -> TurnEnded:
    events = session.events(after=session.state().resumed_after)
    session.send(Prompt(text, ref="print"))
    async with aclosing(events):
        async for event in events:
            report.show(event)
            if isinstance(event, TurnEnded) and event.ref == "print":
                return event
            if isinstance(event, Shown) and event.ref == "print":
                shown = plain(event.blocks)
                if event.failed:
                    return TurnEnded("blocked", "", Usage(), error=shown)
                return TurnEnded("finished", shown, Usage())
    return TurnEnded("interrupted", "", Usage())
