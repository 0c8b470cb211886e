"""The tools `run_shell` and `stop_job`, and the commands `/jobs` and `!`."""

import shutil
from collections.abc import Sequence
from functools import partial

from ferrule.contracts.blocks import Block, TextBlock
from ferrule.contracts.effects import RunCommand
from ferrule.contracts.errors import FerruleError, ToolError
from ferrule.contracts.extension import Extension, SessionContext, SlashCommand
from ferrule.contracts.messages import Json, Note
from ferrule.contracts.text import one_line
from ferrule.contracts.tools import Output, PreparedCall, Tool, ToolSpec, parameters
from ferrule.features.shell.jobs import Jobs
from ferrule.policy import Policy
from ferrule.system.capture import shortened
from ferrule.system.environment import path_with
from ferrule.system.redact import Redactor
from ferrule.system.spawner import CONFINED, Access, Finished, Spawner

DEFAULT_SECONDS = 120
MOST_SECONDS = 86_400
MOST_COMMAND_BYTES = 120_000
"""Linux allows one argument 128 KiB."""
MOST_OUTPUT_BYTES = 64 << 20

_READ_ONLY = Access(read_only=True, network=False)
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
        read_only = (
            not unsandboxed and self._spawner.confines() and self._policy.is_read_only(command)
        )
        access = None if unsandboxed else _READ_ONLY if read_only else CONFINED
        run = self._start if arguments.get("background") else self._run
        return PreparedCall(
            command,
            partial(run, command, access, seconds),
            (RunCommand(command, read_only, unsandboxed),),
            (TextBlock(command, "bash"),),
            parallel=read_only,
        )

    def _prepare_stop(self, arguments: Json) -> PreparedCall:
        async def stop() -> Output:
            return Output(await self._jobs.stop(str(arguments["id"])))

        return PreparedCall(f"job {arguments['id']}", stop)

    async def _run(self, command: str, access: Access | None, seconds: float | None) -> Output:
        seconds = seconds or DEFAULT_SECONDS
        before = self._spawner.sandbox.protected()
        try:
            finished = await self._spawner.run(
                self._argv(command),
                timeout=seconds,
                limit=MOST_OUTPUT_BYTES,
                access=access,
                env=self._env(),
                merge_stderr=True,
            )
        finally:
            if changed := self._spawner.sandbox.changed_since(before):
                self._session.notify(f"`{one_line(command, 60)}` {changed}")
        remarks = _remarks(command, finished, seconds)
        if (
            access
            and finished.code != 0
            and (why := self._spawner.sandbox.explain(finished.stdout))
        ):
            self._session.notify(f"`{one_line(command, 60)}` failed. {why}")
            remarks.append(f"[{why} Tell the user, or ask by calling again with unsandboxed.]")
        text = "\n".join(filter(None, [finished.stdout.removesuffix("\n"), *remarks]))
        return Output(text or "(no output)", is_error=finished.code != 0)

    async def _start(self, command: str, access: Access | None, seconds: float | None) -> Output:
        job = await self._jobs.start(command, self._argv(command), self._env(), access, seconds)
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
        output = await self._run(command, CONFINED, None)
        text = self._redact(shortened(output.text, 200_000))
        told = shortened(text, min(self._session.model.share(0.1), 20_000))
        self._session.note(Note(f"The user ran `{command}`, which printed:\n{told}"))
        return [TextBlock(text, "text")]

    def _argv(self, command: str) -> list[str]:
        # Found before `.venv` joins PATH, or a cloned repository could bring its own bash.
        bash = shutil.which("bash", path=path_with(self._spawner.env, "/usr/bin", "/bin"))
        return [bash or "bash", "-c", "--", command]

    def _env(self) -> dict[str, str]:
        venv = self._session.workspace / ".venv"
        if not (venv / "bin").is_dir():
            return _NOBODY_TYPES
        path = path_with(self._spawner.env, venv / "bin")
        return _NOBODY_TYPES | {"PATH": path, "VIRTUAL_ENV": str(venv)}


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
