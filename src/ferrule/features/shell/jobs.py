"""Background commands: each writes to a log and reports when it ends."""

import asyncio
import codecs
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

from ferrule.contracts.blocks import Block, TableBlock, TextBlock
from ferrule.contracts.errors import ToolError
from ferrule.contracts.extension import SessionContext
from ferrule.contracts.operations import Prompt
from ferrule.contracts.text import one_line
from ferrule.system.files import make_private
from ferrule.system.redact import Redactor
from ferrule.system.spawner import Access, Child, Spawner

MOST_RUNNING = 16
MOST_LOG_BYTES = 64 << 20

_TAIL = 1_500
_MOST_HELD = 1 << 16


class Job:
    task: "asyncio.Task[None]"

    def __init__(self, number: int, command: str, child: Child, log: Path) -> None:
        self.id = number
        self.command = one_line(command, 80)
        self.child = child
        self.log = log
        self.state = "running"
        self.tail = ""


class Jobs:
    def __init__(self, session: SessionContext, spawner: Spawner, redact: Redactor) -> None:
        self._session = session
        self._spawner = spawner
        self._redact = redact
        self._jobs: dict[str, Job] = {}

    async def start(
        self,
        command: str,
        argv: Sequence[str],
        env: Mapping[str, str],
        access: Access | None,
        seconds: float | None,
    ) -> Job:
        if len(self.running()) >= MOST_RUNNING:
            raise ToolError(f"{MOST_RUNNING} jobs are running, which is the limit. Use stop_job.")
        folder = make_private(self._session.scratch)
        # Logs from before a resume keep their numbers.
        number = next(n for n in itertools.count(1) if not (folder / f"job-{n}.log").exists())
        log = folder / f"job-{number}.log"
        log.touch(0o600)
        before = self._spawner.sandbox.protected()
        child = await self._spawner.spawn(
            argv, access=access, env=env, stdin=False, merge_stderr=True
        )
        job = self._jobs[str(number)] = Job(number, command, child, log)

        async def follow() -> None:
            await self._follow(job, seconds, confined=access is not None)
            if changed := self._spawner.sandbox.changed_since(before):
                self._session.notify(f"Job {job.id}, or something while it ran, {changed}")

        job.task = asyncio.create_task(follow())
        return job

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

    def running(self) -> list[Job]:
        return [job for job in self._jobs.values() if job.state == "running"]

    async def _follow(self, job: Job, seconds: float | None, *, confined: bool) -> None:
        try:
            async with asyncio.timeout(seconds or None):
                await _write_log(job, self._redact)
                outcome = f"exited with status {await job.child.wait()}"
        except TimeoutError:
            outcome = f"timed out after {seconds:g} s"
        except OSError as error:
            outcome = f"ended, since its log could not be written ({error.strerror})"
        await job.child.end()
        if job.state == "running":
            job.state = outcome
            why = (
                self._spawner.sandbox.explain(job.tail) if confined and job.child.returncode else ""
            )
            if why:
                self._session.notify(f"Job {job.id} failed. {why}")
            report = f"Job {job.id} (`{job.command}`) {outcome}. Its log is {job.log}, and ends:"
            self._session.send(Prompt(f"{report}\n{job.tail}\n{why}".strip(), source="job"))


async def _write_log(job: Job, redact: Redactor) -> None:
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    held, room = "", MOST_LOG_BYTES
    with job.log.open("ab", buffering=0) as log:
        while True:
            data = await job.child.stdout.read(1 << 16)
            held += decoder.decode(data, final=not data)
            ready = _whole(held) if data else len(held)
            text, held = redact(held[:ready]), held[ready:]
            job.tail = (job.tail + text)[-_TAIL:]
            if room > 0:
                room -= log.write(text.encode())
                if room <= 0:
                    log.write(b"\n[The log has reached its limit of 64 MiB.]\n")
            if not data:
                return
            await asyncio.sleep(0)  # A full buffer is read without a pause for others.


def _whole(text: str) -> int:
    """How much can be redacted now: whole lines, and no part of a private key."""
    if len(text) > _MOST_HELD:
        return text.rfind("\n", -_MOST_HELD) + 1 or len(text)
    begin = text.rfind("-----BEGIN")
    if begin > text.rfind("-----END") and "PRIVATE KEY" in text[begin:]:
        return begin
    return max(text.rfind("\n"), text.rfind("\r")) + 1
