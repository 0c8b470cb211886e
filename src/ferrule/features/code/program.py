"""Runs one program in a confined worker of Monty, an interpreter with no access of its own."""

import os
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pydantic_monty as monty

from ferrule.contracts.blocks import TextBlock
from ferrule.contracts.extension import SessionContext
from ferrule.contracts.tools import Output, running_call
from ferrule.features.code.calls import MOST_CALLS, Callee, InnerCalls
from ferrule.system.disk.files import write_atomic
from ferrule.system.spawner import Spawner

MOST_SECONDS = 30
"""Of computing. The time that its calls take does not count."""
MOST_MEMORY = 256 << 20
MOST_PRINTED = 1 << 20


class Program:
    def __init__(
        self,
        code: str,
        callees: Mapping[str, Callee],
        session: SessionContext,
        spawner: Spawner,
        redact: Callable[[str], str],
    ) -> None:
        self._code = code
        self._callees = callees
        self._session = session
        self._spawner = spawner
        self._redact = redact
        self._printed: list[str] = []
        self._room = MOST_PRINTED
        self._calls = InnerCalls(session, "", redact)

    async def run(self) -> Output:
        outer, fault, value = running_call.get(), "", ""
        calls = self._calls = InnerCalls(self._session, outer.id, self._redact)
        tools = {name.replace("-", "_"): calls.function(it) for name, it in self._callees.items()}
        try:
            value = _shown(await self._in_worker(tools))
        except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
            fault = error.display()
        except monty.MontyError as error:
            fault = f"The program was stopped: {error}"
        finally:
            await calls.end()
        if calls.refusal:
            raise calls.refusal
        ending = (fault, calls.listing()) if fault else (value, calls.summary())
        text = "\n".join(filter(None, (self._output(), *ending)))
        blocks = (
            TextBlock(self._redact(self._code), "python"),
            TextBlock(self._redact(text[:20_000])),
        )
        notes, denied = tuple(calls.notes), tuple(calls.denied)
        return Output(text, bool(fault), notes=notes, blocks=blocks, denied=denied)

    def so_far(self) -> str:
        return "\n".join(filter(None, (self._output(), self._calls.listing())))

    async def _in_worker(self, tools: dict[str, Any]) -> Any:
        limits = monty.ResourceLimits(
            max_feed_duration_secs=MOST_SECONDS,
            max_memory=MOST_MEMORY,
            max_suspensions=10 * MOST_CALLS,
        )
        # What is left to the host is refused, since it answers nothing.
        policy = monty.OSPolicy(datetime="call_host", sleep="zero")
        async with (
            monty.AsyncMonty(binary_path=self._worker(), max_processes=1) as pool,
            pool.checkout(limits=limits, os_policy=policy) as worker,
        ):
            return await worker.feed_run(
                self._code, external_lookup=tools, print_callback=self._print
            )

    def _worker(self) -> Path:
        """A script that starts the interpreter with nothing in reach but its own libraries."""
        from pydantic_monty._binary import find_monty_binary

        program = Path(find_monty_binary()).resolve()
        words = self._spawner.sandbox.sealed_off(program)
        script = self._session.folder / "code-worker"
        text = f'#!/bin/sh\nexec {shlex.join([*words, str(program)])} "$@"\n'
        if not os.access(script, os.X_OK) or script.read_text() != text:
            write_atomic(script, text.encode(), private=True, synced=False)
            script.chmod(0o700)
        return script

    def _print(self, _: str, text: str) -> None:
        if self._room > 0:
            self._printed.append(text[: self._room])
        self._room -= len(text)

    def _output(self) -> str:
        cut = f"\n[Only the first {MOST_PRINTED:,} characters are kept.]" * (self._room < 0)
        return "".join(self._printed).removesuffix("\n") + cut


def _shown(value: object) -> str:
    try:
        return "" if value is None else value if isinstance(value, str) else repr(value)
    except (RecursionError, ValueError):
        return "[Its last value is too large or too deep to show.]"
