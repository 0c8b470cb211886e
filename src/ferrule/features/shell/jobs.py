"""Background commands: each writes to a log and reports when it ends."""

import asyncio
import itertools
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ferrule.contracts.blocks import Block, TableBlock, TextBlock
from ferrule.contracts.errors import ToolError
from ferrule.contracts.extension import SessionContext
from ferrule.contracts.messages import Note
from ferrule.contracts.operations import Prompt
from ferrule.contracts.recording import StopJob
from ferrule.contracts.text import one_line
from ferrule.features.shell.transcript import OutputLog
from ferrule.system.disk.files import make_private
from ferrule.system.secrets.redact import Redactor
from ferrule.system.spawner import Child, Spawner

if TYPE_CHECKING:
    from ferrule.features.shell.runner import CommandRun

MOST_RUNNING = 16

Record = Callable[[str, StopJob], AbstractAsyncContextManager[None]]

_NOTE = "running jobs"
_TAIL = 1_500
_KEPT = 1 << 16
"""More than the tail, so that a secret at its start is whole when it is redacted."""


class BackgroundJob:
    task: "asyncio.Task[None]"

    def __init__(self, number: int, command: str, child: Child, log: Path) -> None:
        self.id = number
        self.command = one_line(command, 80)
        self.child = child
        self.log = log
        self.state = "running"


class BackgroundJobs:
    def __init__(self, session: SessionContext, spawner: Spawner, redact: Redactor) -> None:
        self._session = session
        self._spawner = spawner
        self._redact = redact
        self._jobs: dict[str, BackgroundJob] = {}

    async def start(
        self, run: "CommandRun", seconds: float | None, record: Record
    ) -> BackgroundJob:
        if len(self.running()) >= MOST_RUNNING:
            raise ToolError(f"{MOST_RUNNING} jobs are running, which is the limit. Use stop_job.")
        folder = make_private(self._session.scratch)
        # Logs from before a resume keep their numbers.
        number = next(n for n in itertools.count(1) if not (folder / f"job-{n}.log").exists())
        log = folder / f"job-{number}.log"
        log.touch(0o600)
        async with AsyncExitStack() as starting:
            name = f"job {number} (`{one_line(run.command, 60)}`)"
            await starting.enter_async_context(record(name, partial(self.stop, str(number))))
            await starting.enter_async_context(
                run.watched(f"The {name}, or something while it ran,")
            )
            child = await self._spawner.spawn(
                run.argv, access=run.access, env=run.env, stdin=False, merge_stderr=True
            )
            watching = starting.pop_all()
        job = self._jobs[str(number)] = BackgroundJob(number, run.command, child, log)

        async def follow() -> None:
            async with watching:
                report = await self._follow(job, seconds, run)
            self.remind()
            if report:
                self._session.send(Prompt(report, source="job"))

        job.task = asyncio.create_task(follow())
        self.remind()
        return job

    def remind(self) -> None:
        """Keeps a note of the running jobs, which outlasts a compaction."""
        lines = [f"{job.id}: `{job.command}`, with its log in {job.log}" for job in self.running()]
        text = f"[Running jobs: {'; '.join(lines) or 'none'}.]"
        known = self._session.pinned_notes().get(_NOTE)
        if (known.text != text) if known else lines:
            self._session.note(Note(text, _NOTE))

    async def stop(self, job_id: str) -> str:
        job = self._jobs.get(job_id)
        if job is None:
            running = ", ".join(str(job.id) for job in self.running()) or "none"
            raise ToolError(f"There is no job {job_id}. Running: {running}.")
        if job.state != "running":
            return f"Job {job.id} has already {job.state}. Its log is {job.log}."
        job.state = "stopped"
        job.child.stop()
        await asyncio.shield(job.task)
        return f"Stopped job {job.id}. Its log is {job.log}."

    def listing(self) -> list[Block]:
        rows = tuple((key, job.state, job.command, str(job.log)) for key, job in self._jobs.items())
        if not rows:
            return [TextBlock("No background jobs.")]
        return [TableBlock(("id", "state", "command", "log"), rows)]

    async def close(self) -> None:
        await asyncio.gather(*(self.stop(str(job.id)) for job in self.running()))

    def running(self) -> list[BackgroundJob]:
        return [job for job in self._jobs.values() if job.state == "running"]

    async def _follow(self, job: BackgroundJob, seconds: float | None, run: "CommandRun") -> str:
        """Returns what to tell the model once the job has ended, unless it was stopped."""
        transcript = OutputLog(job.log, self._redact, _KEPT)
        draining = asyncio.create_task(transcript.drain(job.child.stdout, at_once=True))
        try:
            async with asyncio.timeout(seconds or None):
                outcome = f"exited with status {await job.child.wait()}"
        except TimeoutError:
            outcome = f"timed out after {seconds:g} s"
        await job.child.end()
        await draining
        if job.state != "running":
            return ""
        job.state = outcome
        tail = self._redact(transcript.ends.text())[-_TAIL:]
        why = run.hint(tail, job.child.returncode)
        lost = f" (cut short: {transcript.fault})" if transcript.fault else ""
        report = f"Job {job.id} (`{job.command}`) {outcome}. Its log is {job.log}{lost}, and ends:"
        return f"{report}\n{tail}\n{why}".strip()
