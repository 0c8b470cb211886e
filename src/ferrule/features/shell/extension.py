"""The tools `run_shell` and `stop_job`, and the commands `/jobs` and `!`."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ferrule.contracts.blocks import Block, TextBlock
from ferrule.contracts.effects import Connect, RunCommand
from ferrule.contracts.errors import Denied, FerruleError, ToolError
from ferrule.contracts.events import Contacted
from ferrule.contracts.extension import Extension, SessionContext, SlashCommand
from ferrule.contracts.messages import Json, Note
from ferrule.contracts.reach import Destination
from ferrule.contracts.recording import Recorder
from ferrule.contracts.tools import Call, Output, PreparedCall, Tool, ToolSpec, parameters
from ferrule.features.shell.jobs import BackgroundJobs
from ferrule.features.shell.stops import Stop, Stops
from ferrule.policy import Policy
from ferrule.system.network.gate import HostGate, refusal_in_words
from ferrule.system.processes.capture import shortened
from ferrule.system.secrets.redact import Redactor
from ferrule.system.spawner import CONFINED, Spawner

if TYPE_CHECKING:
    from ferrule.features.shell.review import CommandPlan, Reviewer
    from ferrule.features.shell.runner import CommandRun

DEFAULT_SECONDS = 120
MOST_SECONDS = 86_400
MOST_COMMAND_BYTES = 120_000
"""Linux allows one argument 128 KiB."""

_SHOWN_TO_USER = 200_000
_IN_AUTO_OFFLINE = (
    "[In auto mode, commands run unasked, with no network but loopback and secret files hidden. "
    "Set network: true on one that needs the network, such as an install or a push.]"
)
_MODE = "auto"
_IN_AUTO = (
    "[In auto mode, commands run unasked, with secret files hidden. The user is asked about each "
    "new host that one connects to. network: true asks for the whole network, so avoid it.]"
)


class Shell(Extension):
    def __init__(
        self,
        session: SessionContext,
        spawner: Spawner,
        policy: Policy,
        redact: Redactor,
        recorder: Recorder,
        *,
        at_terminal: bool,
    ) -> None:
        """With `at_terminal`, a `!command` is known to have been typed on this machine."""
        self._session = session
        self._spawner = spawner
        self._policy = policy
        self._redact = redact
        self._recorder = recorder
        self._stops = Stops(session.workspace)
        self._at_terminal = at_terminal
        self._jobs = BackgroundJobs(session, spawner, redact)
        self._reviewed: tuple[str, Json, CommandPlan, Stop] | None = None
        self._tools = (
            Tool(
                "run_shell",
                "Run a bash command, sandboxed, with no stdin. Each starts in the workspace, so cd "
                f"does not last. Time limit: {DEFAULT_SECONDS} s. Use background for servers.",
                parameters(
                    "command",
                    command="string",
                    timeout_sec="number",
                    background="boolean",
                    network="boolean",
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

    async def before_step(self) -> None:
        session = self._session
        is_news = session.spec.perms == "auto" and _MODE not in session.pinned_notes()
        if is_news and await self._reviewer.can_contain():
            is_offline = self._spawner.sandbox.why_not_filtered()
            session.note(Note(_IN_AUTO_OFFLINE if is_offline else _IN_AUTO, _MODE))

    async def before_tool(self, call: Call) -> None:
        """Reviews the command here, because `_prepare` cannot wait for that."""
        if call.tool.name != "run_shell":
            return
        arguments = call.arguments
        _check(arguments["command"], arguments.get("timeout_sec"))
        stop = self._stops.take(arguments["command"])
        self._reviewed = call.id, arguments, await self._reviewer.review(arguments, stop), stop

    def restore(self) -> None:
        self._jobs.remind()

    async def before_stop(self, text: str) -> None:
        if not self._session.interactive:
            for job in self._jobs.running():
                self._session.notify(f"Job {job.id} (`{job.command}`) ends with this session.")

    def has_work(self) -> bool:
        return bool(self._jobs.running())

    async def close(self) -> None:
        await self._jobs.close()

    @cached_property
    def _reviewer(self) -> "Reviewer":
        from ferrule.features.shell.review import Reviewer

        return Reviewer(self._session, self._spawner, self._policy, self._redact)

    def _run(self, command: str, limit: int = 0) -> "CommandRun":
        from ferrule.features.shell.runner import CommandRun

        return CommandRun(self._session, self._spawner, self._redact, command, limit)

    def _prepare(self, arguments: Json) -> PreparedCall:
        if self._reviewed is None or self._reviewed[1] != arguments:
            raise ToolError("The command was changed after it had been checked, and was not run.")
        (call_id, _, review, stop), self._reviewed = self._reviewed, None
        command, seconds = arguments["command"], arguments.get("timeout_sec")
        run = self._run(command)
        run.more_env = review.env

        async def execute() -> Output:
            # Only now, with the snapshot taken, is it known what has no copy.
            frozen = self._recorder.unrestorable() if review.freezes else ()
            if access := review.access:
                access = replace(access, frozen=access.frozen + frozen, pinned=frozen)
                run.access = self._reviewer.with_hosts(
                    access, partial(self._gate, call_id, command)
                )
                run.stopped = lambda output: self._stops.note(
                    command, output, stop, access, frozen, review.history
                )
            if arguments.get("background"):
                return await self._start(run, review.effect, seconds)
            made = [it for it in review.new_folders if not it.exists()]
            try:
                for folder in made:
                    folder.mkdir(parents=True)
                return await run.to_end(call_id, seconds or DEFAULT_SECONDS)
            finally:
                for folder in made:
                    with suppress(OSError):
                        folder.rmdir()  # Only if git has left it empty.

        effects, preview = (review.effect, *review.further), (TextBlock(command, "bash"),)
        return PreparedCall(command, execute, effects, preview, review.effect.read_only, run.so_far)

    def _gate(self, call_id: str, command: str, granted: bool) -> HostGate:
        async def judge(to: Destination) -> None:
            try:
                await self._session.authorize([Connect(to, granted)], [TextBlock(command, "bash")])
            except Denied as denial:
                if not self._session.interactive:
                    self._session.notify(refusal_in_words(to, denial))
                raise

        def record(to: Destination, allowed: bool) -> None:
            self._session.emit(Contacted(to.host, to.port, allowed, call_id))

        return HostGate(judge, record)

    def _prepare_stop(self, arguments: Json) -> PreparedCall:
        async def stop() -> Output:
            return Output(await self._jobs.stop(str(arguments["id"])))

        return PreparedCall(f"job {arguments['id']}", stop)

    async def _start(self, run: "CommandRun", effect: RunCommand, seconds: float | None) -> Output:
        job = await self._jobs.start(run, seconds, partial(self._recorder.job, effect))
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
        survey, env = self._spawner.sandbox.survey, self._spawner.env
        await survey.catch_up()
        await survey.teach(self._redact)
        run = self._run(command, _SHOWN_TO_USER)
        run.access = None if self._at_terminal else CONFINED
        try:
            if self._at_terminal:
                argv = [env["SHELL"], "-c", command] if env.get("SHELL") else ()
                output = await run.to_end("", MOST_SECONDS, argv, env)
            else:
                output = await run.to_end("", DEFAULT_SECONDS)
            text = output.text
        except asyncio.CancelledError:
            text = f"{run.so_far()}\n[Interrupted.]".lstrip()
        await survey.teach(self._redact)
        text = self._redact(text)
        told = shortened(text, min(self._session.model.share(0.1), 20_000))
        self._session.note(Note(f"The user ran `{command}`, which printed:\n{told}"))
        return [TextBlock(text, "text")]


def _check(command: str, seconds: float | None) -> None:
    if not command.strip():
        raise ToolError("The command is empty.")
    if "\0" in command:
        raise ToolError("A command cannot hold a NUL character.")
    if len(command.encode(errors="replace")) > MOST_COMMAND_BYTES:
        raise ToolError(f"A command may have {MOST_COMMAND_BYTES:,} bytes. Write it to a file.")
    if seconds is not None and not 0 <= seconds <= MOST_SECONDS:
        raise ToolError(f"timeout_sec is in seconds, and at most {MOST_SECONDS:,}.")
