"""The one path that every tool call takes, whoever provides the tool."""

import asyncio
import time
from collections.abc import Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ferrule.contracts.blocks import Block, TextBlock
from ferrule.contracts.effects import Effect
from ferrule.contracts.errors import Blocked, Denied, FerruleError, Refusal, StorageError, in_words
from ferrule.contracts.events import Choice, Denial, Question, ToolFinished, ToolStarted, ToolState
from ferrule.contracts.messages import Message, ToolCall, ToolResult
from ferrule.contracts.text import one_line
from ferrule.contracts.tools import Call, Output, PreparedCall
from ferrule.core.arguments import Malformed, read_call, validate
from ferrule.core.results import finish_output

if TYPE_CHECKING:
    from ferrule.core.session import Session

_running: ContextVar[Call] = ContextVar("running_call")
_LARGE_TEXT = 200_000


class Batch:
    """The calls of one reply. Each gets exactly one result, whatever happens."""

    def __init__(self, session: "Session") -> None:
        self.malformed: list[str] = []
        self.denied: list[Denial] = []
        self._session = session
        self._shown: dict[str, tuple[str, str]] = {}
        self._started: dict[str, float] = {}

    async def run(self, calls: Sequence[ToolCall]) -> None:
        """A call is prepared only once all earlier changes are made, so it sees their outcome."""
        together: list[asyncio.Task[None]] = []
        try:
            for written in calls:
                if (ready := await self._admit(written)) is None:
                    continue
                if ready[1].parallel and len(calls) > 1:
                    together.append(asyncio.create_task(self._execute(written, *ready)))
                else:
                    await asyncio.gather(*together)
                    await self._execute(written, *ready)
            await asyncio.gather(*together)
        finally:
            for task in together:
                task.cancel()
            await asyncio.gather(*together, return_exceptions=True)
            for written in self._session.history.open_calls:
                ran = written.id in self._started
                text = "interrupted while it ran" if ran else "interrupted before it ran"
                self.record(written, "interrupted", Output(f"This call was {text}.", True))

    def record(
        self, written: ToolCall, state: ToolState, output: Output, denial: Denial | None = None
    ) -> None:
        label, title = self._shown.get(written.id) or (written.name, one_line(written.arguments))
        result = ToolResult(written.id, written.name, output.text, output.is_error)
        message = Message("tool", "ferrule", (result, *output.images, *output.notes))
        now = time.monotonic()
        seconds = round(now - self._started.get(written.id, now), 3)
        self._session.emit(
            ToolFinished(written.id, label, title, state, message, output.blocks, seconds, denial)
        )

    async def _admit(self, written: ToolCall) -> tuple[Call, PreparedCall] | None:
        """Everything before running. None if the call already has its result."""
        session = self._session
        try:
            call = read_call(session, written)
            self._shown[call.id] = (call.label, one_line(written.arguments))
            _check_permitted(session, call)
            validate(call)
            for extension in session.extensions:
                if (rewritten := await extension.before_tool(call)) is not None:
                    call = replace(call, arguments=rewritten)
                    validate(call)
            plan = call.tool.prepare(call.arguments)
            call = replace(call, effects=plan.effects)
            self._shown[call.id] = (call.label, one_line(plan.title, 200))
            await authorize(session, plan.effects, call, plan.title, plan.preview)
        except Refusal as refusal:
            await self._deny(written, refusal)
        except Exception as error:
            if isinstance(error, Malformed):
                self.malformed.append(str(error))
            self.record(written, "error", await self._finish(_failure(error)))
        else:
            return call, plan
        return None

    async def _execute(self, written: ToolCall, call: Call, plan: PreparedCall) -> None:
        self._session.emit(ToolStarted(call.id, *self._shown[call.id]))
        self._started[call.id] = time.monotonic()
        _running.set(call)
        try:
            output = await plan.run()
        except Refusal as refusal:
            return await self._deny(written, refusal)
        except Exception as error:
            output = _failure(error)
        self.denied += output.denied
        try:
            for extension in self._session.extensions:
                output = await extension.after_tool(call, output)
        except Refusal as refusal:
            return await self._deny(written, refusal)
        output = await self._finish(output)
        return self.record(written, "error" if output.is_error else "ok", output)

    async def _deny(self, written: ToolCall, refusal: Refusal) -> None:
        label, title = self._shown[written.id]
        fix = refusal.fix if isinstance(refusal, Denied) else ""
        denial = Denial(label, self._session.redact(str(refusal)), fix)
        self.denied.append(denial)
        output = await self._finish(Output(f"Denied: {refusal}", is_error=True))
        self.record(written, "denied", output, denial)
        if isinstance(refusal, Blocked):
            raise refusal
        await self._session.signal("denied", f"{label} {title}: {denial.reason}", label)

    async def _finish(self, output: Output) -> Output:
        session = self._session
        arguments = (output, session.model, session.scratch, session.redact)
        if len(output.text) > _LARGE_TEXT:
            return await asyncio.to_thread(finish_output, *arguments)
        return finish_output(*arguments)


def _failure(error: Exception) -> Output:
    """A failing tool costs its own call and not the turn, unless nothing can be stored."""
    if isinstance(error, StorageError):
        raise error
    expected = isinstance(error, FerruleError | OSError)
    return Output(
        in_words(error) if expected else f"{type(error).__name__}: {error}", is_error=True
    )


def _check_permitted(session: "Session", call: Call) -> None:
    if call.tool.held:
        raise Denied(f"{call.label} is held: {call.tool.held}")
    if call.tool.gate > session.gate:
        reason = f"{call.label} needs gate {call.tool.gate}, and the gate is {session.gate}."
        raise Denied(reason, f"--gate {call.tool.gate}")


async def authorize(
    session: "Session",
    effects: Sequence[Effect],
    call: Call | None = None,
    title: str = "",
    preview: tuple[Block, ...] = (),
) -> None:
    """Returns if the effects are allowed, by the policy, an extension or the user."""
    decision = session.policy.decide(effects)
    if decision.verdict == "allow":
        return
    if decision.verdict == "deny":
        raise Denied(f"{decision.reason}.", decision.fix)
    call = call or _running.get()
    always = [Choice("a", f"Always allow {decision.always}")] if decision.always else []
    question = Question(
        "permission",
        f"{call.label}: {decision.reason}",
        preview or ((TextBlock(title),) if title else ()),
        (Choice("y", "Yes, once"), *always, Choice("n", "No")),
        user_only=decision.user_only,
        call_id=call.id,
    )
    allowed = [await extension.on_ask(call, question) for extension in session.extensions]
    if any(allowed) and not decision.user_only:
        return
    answer = await session.ask(question)
    if answer is None:
        reason = f"{decision.reason}; that needs approval, and nobody can be asked."
        raise Denied(reason, decision.fix)
    if answer.choice == "n":
        raise Denied(f"the user said no{f': {answer.text}' if answer.text else '.'}")
    if answer.choice == "a":
        session.policy.remember(decision)
