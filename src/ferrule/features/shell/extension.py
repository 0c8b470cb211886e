"""The tools `run_shell` and `stop_job`, and the commands `/jobs` and `!`."""

import os
import shutil
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import partial

from ferrule.contracts.blocks import Block, TextBlock
from ferrule.contracts.effects import RunCommand
from ferrule.contracts.errors import FerruleError, ToolError
from ferrule.contracts.extension import Extension, SessionContext, SlashCommand
from ferrule.contracts.messages import Json, Note
from ferrule.contracts.text import one_line
from ferrule.contracts.tools import Call, Output, PreparedCall, Tool, ToolSpec, parameters
from ferrule.features.shell.denied import check_git
from ferrule.features.shell.exposure import Exposure, Lookout, read_only_access
from ferrule.features.shell.jobs import Jobs
from ferrule.features.shell.transcript import Transcript
from ferrule.policy import Policy
from ferrule.system.capture import shortened
from ferrule.system.environment import path_with, with_venv
from ferrule.system.git_safety import reading_variables
from ferrule.system.redact import Redactor
from ferrule.system.spawner import CONFINED, Access, Finished, Spawner

DEFAULT_SECONDS = 120
MOST_SECONDS = 86_400
MOST_COMMAND_BYTES = 120_000
"""Linux allows one argument 128 KiB."""

_SHOWN_TO_USER = 200_000
_MOST_PREVIEW = 16_000
_ROOM_FOR_REMARKS = 500
_HIDDEN = "hidden from git"
_UNCHECKED = Exposure(reason="it was changed after the check for secret files")
_NOBODY_TYPES = {"PAGER": "cat", "GIT_EDITOR": "true", "GIT_TERMINAL_PROMPT": "0"}


class Shell(Extension):
    def __init__(
        self, session: SessionContext, spawner: Spawner, policy: Policy, redact: Redactor
    ) -> None:
        self._session = session
        self._spawner = spawner
        self._policy = policy
        self._redact = redact
        self._jobs = Jobs(session, spawner, redact)
        self._lookout = Lookout(spawner, redact)
        self._checked: dict[str, Exposure] = {}
        self._tools = (
            Tool(
                "run_shell",
                "Run a bash command in the workspace, sandboxed, with no stdin. Time limit: "
                f"{DEFAULT_SECONDS} s. Use background for servers and long work.",
                parameters(
                    "command",
                    command="string",
                    timeout_sec="number",
                    background="boolean",
                    unsandboxed="boolean",
                ),
                self._prepare,
                gate=2,
                tier="tiny",
                brief=ToolSpec(
                    "run_shell", "Run a bash command.", parameters("command", command="string")
                ),
                aliases=("bash", "shell"),
                synonyms=("bash", "shell", "sh", "run_command", "execute_command", "terminal"),
            ),
            Tool(
                "stop_job",
                "End a background job of run_shell.",
                parameters("id", id="integer"),
                self._prepare_stop,
                gate=2,
                advertised=False,
            ),
        )

    def tools(self) -> Sequence[Tool]:
        return self._tools

    def commands(self) -> Sequence[SlashCommand]:
        return (
            SlashCommand("jobs", "List background jobs, or end one", self._list_jobs, "[stop ID]"),
            SlashCommand("!", "Run a command and tell the model", self._run_own, "COMMAND", False),
        )

    async def before_tool(self, call: Call) -> None:
        """Looks for secrets here, because `_prepare` cannot wait for that."""
        if call.tool.name != "run_shell":
            return
        command = call.arguments["command"]
        _check(command, None)
        told = await check_git(command, self._policy, self._spawner)
        if told and _HIDDEN not in self._session.pinned_notes():
            self._session.note(Note(told, _HIDDEN))
        if not self._spawner.confines():
            return
        readings, alone = self._policy.readings(command), self._policy.is_read_only(command)
        self._checked = {command: await self._lookout.exposure(readings, alone=alone)}

    async def before_stop(self, text: str) -> None:
        if not self._session.interactive:
            for job in self._jobs.running():
                self._session.notify(f"Job {job.id} (`{job.command}`) ends with this session.")

    def has_work(self) -> bool:
        return bool(self._jobs.running())

    async def close(self) -> None:
        await self._jobs.close()

    def _prepare(self, arguments: Json) -> PreparedCall:
        command, seconds = arguments["command"], arguments.get("timeout_sec")
        _check(command, seconds)
        unsandboxed = bool(arguments.get("unsandboxed"))
        exposure = self._checked.pop(command, _UNCHECKED)
        reads = not unsandboxed and self._spawner.confines() and self._policy.is_read_only(command)
        read_only = reads and not exposure.reason
        access = None if unsandboxed else read_only_access(exposure.hidden) if reads else CONFINED
        run = self._start if arguments.get("background") else self._run
        return PreparedCall(
            command,
            partial(run, command, access, seconds),
            (RunCommand(command, read_only, unsandboxed, exposure.reason),),
            (TextBlock(command, "bash"),),
            parallel=read_only,
        )

    def _prepare_stop(self, arguments: Json) -> PreparedCall:
        async def stop() -> Output:
            return Output(await self._jobs.stop(str(arguments["id"])))

        return PreparedCall(f"job {arguments['id']}", stop)

    async def _run(
        self, command: str, access: Access | None, seconds: float | None, limit: int = 0
    ) -> Output:
        """Output above `limit` bytes, or above what the model takes, is cut and saved."""
        seconds = seconds or DEFAULT_SECONDS
        whole = limit or max(self._session.model.result_bytes - _ROOM_FOR_REMARKS, 400)
        path = self._session.scratch / f"output-{os.urandom(3).hex()}.txt"
        transcript = Transcript(path, self._redact, kept=whole + 1, saved_above=whole)
        async with self._watch(f"`{one_line(command, 60)}`", command, access):
            finished = await self._spawner.run(
                self._argv(command),
                timeout=seconds,
                access=access,
                env=self._env(access),
                merge_stderr=True,
                drain=transcript.drain,
            )
        printed = transcript.text(whole, limit or min(whole, _MOST_PREVIEW))
        remarks = _remarks(command, finished, seconds)
        if access and finished.code != 0 and (why := self._explain(printed, access)):
            self._session.notify(f"`{one_line(command, 60)}` failed. {why}")
            remarks.append(f"[{why} Tell the user, or ask by calling again with unsandboxed.]")
        elif access and access.hidden and "Permission denied" in printed:
            remarks.append("[Secret files and git's objects are closed to read-only commands.]")
        text = "\n".join(filter(None, [printed.removesuffix("\n"), *remarks]))
        return Output(text or "(no output)", is_error=finished.code != 0)

    def _explain(self, printed: str, access: Access) -> str:
        is_expected = access.hidden and "Permission denied" in printed
        return "" if is_expected else self._spawner.sandbox.explain(printed)

    def _watch(
        self, subject: str, command: str, access: Access | None
    ) -> AbstractAsyncContextManager[None]:
        """Tells the user of a registry that the command will miss, and of what it then changes."""
        if access and access.read_only:
            return nullcontext()
        for warning in self._spawner.sandbox.lost_registries(command) if access else ():
            self._session.notify(warning)
        return self._spawner.sandbox.watch(lambda it: self._session.notify(f"{subject} {it}"))

    async def _start(self, command: str, access: Access | None, seconds: float | None) -> Output:
        subject = f"The job `{one_line(command, 60)}`, or something while it ran,"
        watch, argv = self._watch(subject, command, access), self._argv(command)
        job = await self._jobs.start(command, argv, self._env(access), access, seconds, watch)
        self._session.tools.offer(["stop_job"])
        ending = "You will be told when it ends; stop_job ends it sooner."
        if not self._session.interactive:
            ending += " It is stopped if it still runs when you give your final answer."
        return Output(f"Started job {job.id}. Its output goes to {job.log}. {ending}")

    async def _list_jobs(self, rest: str) -> Sequence[Block]:
        match rest.split():
            case []:
                return self._jobs.listing()
            case ["stop", job_id]:
                return [TextBlock(await self._jobs.stop(job_id))]
        raise FerruleError("Use /jobs, or /jobs stop ID.")

    async def _run_own(self, command: str) -> Sequence[Block]:
        _check(command, None)
        await self._spawner.sandbox.survey.catch_up()
        await self._spawner.sandbox.survey.teach(self._redact)
        output = await self._run(command, CONFINED, None, _SHOWN_TO_USER)
        await self._spawner.sandbox.survey.teach(self._redact)
        text = self._redact(output.text)
        told = shortened(text, min(self._session.model.share(0.1), 20_000))
        self._session.note(Note(f"The user ran `{command}`, which printed:\n{told}"))
        return [TextBlock(text, "text")]

    def _argv(self, command: str) -> list[str]:
        # Found before `.venv` joins PATH, or a cloned repository could bring its own bash.
        bash = shutil.which("bash", path=path_with(self._spawner.env, "/usr/bin", "/bin"))
        return [bash or "bash", "-c", "--", command]

    def _env(self, access: Access | None) -> dict[str, str]:
        variables = dict(_NOBODY_TYPES)
        if access and access.read_only:
            variables |= reading_variables(self._spawner.env)
        return variables | with_venv(self._spawner.env, self._session.workspace)


def _check(command: str, seconds: float | None) -> None:
    if not command.strip():
        raise ToolError("The command is empty.")
    if "\0" in command:
        raise ToolError("A command cannot hold a NUL character.")
    if len(command.encode(errors="replace")) > MOST_COMMAND_BYTES:
        raise ToolError(f"A command may have {MOST_COMMAND_BYTES:,} bytes. Write it to a file.")
    if seconds is not None and not 0 <= seconds <= MOST_SECONDS:
        raise ToolError(f"timeout_sec is in seconds, and at most {MOST_SECONDS:,}.")


def _remarks(command: str, finished: Finished, seconds: float) -> list[str]:
    if finished.code is None:
        return [f"[Timed out after {seconds:g} s. Raise timeout_sec, or use background.]"]
    remarks = [f"[Exit status {finished.code}]"] if finished.code else []
    if finished.left_over and "&" in command.replace("&&", "").replace(">&", ""):
        remarks.append("[What it left running was ended. Use background to keep a process.]")
    return remarks
