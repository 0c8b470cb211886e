"""Runs one command: shows its output as it comes, guards git, and explains a failure."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from ferrule.contracts.blocks import TextBlock
from ferrule.contracts.events import Denial, Question, ToolOutput
from ferrule.contracts.extension import SessionContext
from ferrule.contracts.messages import Note
from ferrule.contracts.text import encodable, one_line
from ferrule.contracts.tools import Output
from ferrule.features.shell.git_guard import GitGuard
from ferrule.features.shell.transcript import OutputLog
from ferrule.system.git.git_safety import reading_variables
from ferrule.system.git.own_git import OwnGit
from ferrule.system.processes.environment import with_venv
from ferrule.system.sandbox.registries import npm_registries
from ferrule.system.secrets.redact import Redactor
from ferrule.system.spawner import Access, Finished, Spawner

_MOST_PREVIEW = 16_000
_ROOM_FOR_REMARKS = 700
_SHOW_EVERY = 0.2
_NOBODY_TYPES = {"PAGER": "cat", "GIT_EDITOR": "true", "GIT_TERMINAL_PROMPT": "0"}
_FAILED_ANYWAY = r"(?im)^(error|fatal): |^npm (error|ERR!)|^curl: \(\d"
_NO_RETRIES = dict.fromkeys(
    ("PIP_RETRIES", "UV_HTTP_RETRIES", "npm_config_fetch_retries", "CARGO_NET_RETRY"), "0"
)


class CommandRun:
    """`limit` is the bytes of output to keep, if not as many as the model takes."""

    def __init__(
        self,
        session: SessionContext,
        spawner: Spawner,
        redact: Redactor,
        command: str,
        limit: int = 0,
    ) -> None:
        self._session = session
        self._spawner = spawner
        self._redact = redact
        self.command = command
        self.access: Access | None = None
        """Its sandbox, which is set before it starts."""
        self.more_env: Mapping[str, str] = {}
        self.stopped: Callable[[str], str] = lambda output: ""
        """Tells from its output which of its own limits it has met, and how to ask."""
        self._whole = limit or max(session.model.result_bytes - _ROOM_FOR_REMARKS, 400)
        self._preview = limit or min(self._whole, _MOST_PREVIEW)
        path = session.scratch / f"output-{os.urandom(3).hex()}.txt"
        self._transcript = OutputLog(path, redact, self._whole + 1, saved_above=self._whole)

    @property
    def argv(self) -> list[str]:
        return [self._spawner.bash, "-c", "--", self.command]

    @property
    def env(self) -> dict[str, str]:
        reads = self.access and self.access.read_only
        git = reading_variables(self._spawner.env) if reads else {}
        is_offline = self.access and not (
            self.access.network == "open" and self._spawner.spec.network
        )
        quick = _NO_RETRIES if is_offline else {}
        exported = dict(self._spawner.exported)
        if not (self.access and self._spawner.confines()):  # The file tools use that folder too.
            exported["TMPDIR"] = str(self._spawner.sandbox.temporary())
        venv = exported | with_venv({**self._spawner.env, **exported}, self._session.workspace)
        # Without them, private packages would be asked of the public registry.
        hidden = self.access.hidden if self.access and self.access.hosts else ()
        npmrc = self._session.workspace / ".npmrc"
        registries = npm_registries(npmrc) if npmrc in hidden else {}
        return {**_NOBODY_TYPES, **git, **quick, **registries, **venv, **self.more_env}

    def so_far(self) -> str:
        self._transcript.finish()
        return self._transcript.text(self._whole, self._preview).removesuffix("\n")

    async def to_end(
        self,
        call_id: str,
        seconds: float,
        argv: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
    ) -> Output:
        showing = asyncio.create_task(self._show(call_id))
        async with self.watched(f"`{one_line(self.command, 60)}`", may_ask=True):
            try:
                finished = await self._spawner.run(
                    argv or self.argv,
                    timeout=seconds,
                    access=self.access,
                    env=env or self.env,
                    merge_stderr=True,
                    drain=self._transcript.drain,
                )
            finally:
                showing.cancel()
        printed = self.so_far()
        hint = self.hint(printed, finished.code)
        text = "\n".join(filter(None, [printed, *self._remarks(finished, seconds), hint]))
        refused = self.access.hosts.refused if self.access and self.access.hosts else {}
        denied = tuple(Denial("run_shell", str(it), it.fix) for it in refused.values())
        # Behind a pipe, a command that the sandbox stopped still ends with status 0.
        is_error = finished.code != 0 or bool(hint)
        return Output(text or "(no output)", is_error=is_error, denied=denied)

    @asynccontextmanager
    async def watched(self, subject: str, *, may_ask: bool = False) -> AsyncIterator[None]:
        """Tells the user of a registry that the command will miss, and of what it then changes."""
        access, sandbox, session = self.access, self._spawner.sandbox, self._session
        if access and access.read_only:
            yield
            return
        for warning in sandbox.lost_registries(self.command) if access else ():
            session.notify(warning)
        guard = GitGuard(OwnGit(self._spawner.env, self._spawner.spec.repository))

        def vet(changed: list[str]) -> list[str]:
            return guard.vet(changed, sandbox.survey.repositories(), takes_back=access is not None)

        try:
            async with sandbox.watch(lambda it: session.notify(f"{subject} {it}"), vet):
                guard.remember(sandbox.survey.repositories())
                yield
            if guard.undone and may_ask and await self._wants_kept(guard):
                guard.put_back()
                guard.undone.clear()
        finally:
            for undone in guard.undone:
                said = (
                    f"{subject} changed {self._name(undone.path)} so that git could start a "
                    f"program, and that was taken back: {one_line(undone.what, 300)}"
                )
                session.notify(said)
                session.note(Note(f"[{said}. Only the user can make such a change.]"))

    async def _wants_kept(self, guard: GitGuard) -> bool:
        blocks = tuple(
            TextBlock(self._redact(encodable(f"{self._name(it.path)}:\n{it.what[:5_000]}")))
            for it in guard.undone
        )
        title = (
            "Keep this change to git's configuration? It can start a program outside the sandbox"
        )
        answer = await self._session.ask(Question("permission", title, blocks, user_only=True))
        return answer is not None and answer.choice == "y"

    def _name(self, path: Path) -> str:
        return str(path).removeprefix(f"{self._session.workspace}/")

    async def _show(self, call_id: str) -> None:
        shown = ""
        with suppress(asyncio.CancelledError):
            while True:
                await asyncio.sleep(_SHOW_EVERY)
                if (text := self._transcript.last_lines()) not in (shown, ""):
                    self._session.emit(ToolOutput(call_id, shown := text))

    def _remarks(self, finished: Finished, seconds: float) -> list[str]:
        if finished.code is None:
            return [f"[Timed out after {seconds:g} s. Raise timeout_sec, or use background.]"]
        remarks = [f"[Exit status {finished.code}]"] if finished.code else []
        if finished.left_over and "&" in self.command.replace("&&", "").replace(">&", ""):
            remarks.append("[What it left running was ended. Use background to keep a process.]")
        if self.access and re.search(r"(^|[;&\n])[ \t]*cd [^;&|\n]*+\s*\Z", self.command):
            remarks.append("[cd does not last: each command starts in the workspace.]")
        return remarks

    def hint(self, printed: str, code: int | None) -> str:
        """What to tell the model if the sandbox was in the way. It names only an open way out."""
        access, spec = self.access, self._session.spec
        hosts = access.hosts.report() if access and access.hosts else ""
        if stopped := f"{self.stopped(printed)} {hosts}".strip():
            return f"[{stopped}]"
        if access and access.read_only and access.hidden and "Permission denied" in printed:
            return "[Secret files and git's objects are closed to read-only commands.]"
        has_failed = code != 0 or re.search(_FAILED_ANYWAY, printed[-4_000:])
        if not (access and has_failed and (why := self._spawner.sandbox.explain(printed, access))):
            return ""
        self._session.notify(f"`{one_line(self.command, 60)}` failed. {why}")
        may_ask = self._session.interactive or spec.perms == "yolo"
        if spec.may_leave_sandbox and may_ask and not spec.read_only:
            return f"[{why} If it has to run outside the sandbox, call again with unsandboxed.]"
        return f"[{why} If that is in the way, tell the user.]"
