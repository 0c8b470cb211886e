"""Runs the application, and hands the terminal back however it ends."""

import asyncio
import signal
import sys
from contextlib import suppress

from ferrule.app import Host
from ferrule.config import Config
from ferrule.contracts.advice import shown_on
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.text import printable
from ferrule.system.diagnostics import report_bug
from ferrule.tui.app import FerruleApp


def run_tui(config: Config, resume: str | None, fork: bool, prompt: str) -> int:
    """An empty `resume` lets the user choose a session."""
    return asyncio.run(_run(config, resume, fork, prompt))


async def _run(config: Config, resume: str | None, fork: bool, prompt: str) -> int:
    async with Host(at_terminal=True) as host:
        app = FerruleApp(host, config, resume, fork, prompt)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, app.signalled, number)
        with shown_on("terminal_chat"):
            await app.run_async()
        app.chat.editor.keep_draft()
    if isinstance(app.failure, FerruleError):
        raise app.failure
    # After a hang-up there is no terminal to write to.
    with suppress(OSError):
        if app.failure:
            said = report_bug(app.failure, app.config.places.state, app.project.redactor)
            print(f"error: {printable(said)}", file=sys.stderr)
        if app.session and app.session.state().stored:
            print(f"To go on with this session: ferrule --resume {app.session.id}")
    return app.return_code or 0
