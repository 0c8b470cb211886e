"""One turn: ask the model, run its calls, and go on until it answers or a limit is met."""

import asyncio
from contextlib import aclosing, suppress
from typing import TYPE_CHECKING

from ferrule.contracts import events as ev
from ferrule.contracts.errors import (
    ContextOverflow,
    FerruleError,
    ModelError,
    ModelSetupError,
    Refusal,
    StorageError,
    in_words,
)
from ferrule.contracts.messages import Message, Note, Text, ToolCall, ToolResult, Usage
from ferrule.contracts.models import Request
from ferrule.contracts.operations import Prompt
from ferrule.contracts.text import count, encodable
from ferrule.contracts.tools import Output
from ferrule.core.compaction import compact, is_near_end
from ferrule.core.pipeline import Batch
from ferrule.core.prompt import next_request

if TYPE_CHECKING:
    from ferrule.core.session import Session

_LABELS = {
    "schedule": "[Scheduled prompt, not typed by the user]\n",
    "heartbeat": "[Heartbeat, not typed by the user]\n",
    "job": "[Background job, not typed by the user]\n",
}
_NUDGE = "You made the same calls three times with the same results. Try another way, or answer."
_CUT_OFF = "Not run: your reply hit the token limit, so this call may be cut off. Send less."
_MOST_CONTINUATIONS = 3


class _Stop(Exception):
    def __init__(self, stopped: ev.Stopped, error: str) -> None:
        super().__init__(error)
        self.stopped = stopped


class Turn:
    def __init__(self, session: "Session", prompt: Prompt) -> None:
        self._session = session
        self._prompt = prompt
        self._text = ""
        self._denied: list[ev.Denial] = []
        self._corrections = 0
        self._continuations = 0
        self._last_round: object = None
        self._repeats = 0
        self._may_compact = True

    async def run(self) -> None:
        """Always ends in `TurnEnded`. Cancelling it is an interrupt."""
        session, before = self._session, self._session.history.usage
        stopped, error = await self._outcome()
        usage, denied = session.history.usage - before, tuple(self._denied)
        session.emit(ev.TurnEnded(stopped, self._text, usage, denied, error, self._prompt.ref))

    async def _outcome(self) -> tuple[ev.Stopped, str | None]:
        deadline = asyncio.timeout(self._session.settings.timeout)
        try:
            async with deadline:
                await self._steps()
        except asyncio.CancelledError:
            return "interrupted", None
        except _Stop as stop:
            return stop.stopped, str(stop)
        except (Refusal, ModelSetupError) as error:
            return "blocked", str(error)
        except (FerruleError, OSError) as error:
            if deadline.expired():
                seconds = self._session.settings.timeout
                return "timeout", f"Stopped after {seconds:g} s. Raise --timeout for longer turns."
            return "error", in_words(error)
        except Exception as error:
            return "error", self._session.report_bug(error)
        return "finished", None

    async def _steps(self) -> None:
        session = self._session
        session.tools.foreground = self._prompt.source == "user"
        session.emit(ev.TurnStarted(self._prompt.source, self._prompt.ref))
        await session.started()
        await self._take(self._prompt)
        for _ in range(session.settings.max_steps):
            for prompt in session.inbox.take_steering():
                try:
                    await self._take(prompt)
                except Refusal as refusal:
                    session.emit(ev.Notice(str(refusal), "warning"))
            for extension in session.extensions:
                await extension.before_step()
            reply = await self._reply()
            self._text = reply.message.text.strip() or self._text
            if reply.message.calls:
                await self._run_calls(reply)
            elif await self._is_final(reply):
                return
        steps = count(session.settings.max_steps, "step")
        raise _Stop("max_steps", f"Stopped after {steps}. Raise --max-steps, or use --continue.")

    async def _take(self, prompt: Prompt) -> None:
        for extension in self._session.extensions:
            await extension.on_input(prompt)
        text = Text(_LABELS.get(prompt.source, "") + encodable(prompt.text))
        self._session.emit(ev.Prompted(Message("user", prompt.source, (text, *prompt.images))))

    async def _reply(self) -> ev.Replied:
        session = self._session
        request = next_request(session)
        if self._may_compact and is_near_end(session):
            try:
                await compact(session)
            except ModelError as error:
                session.notify(f"Could not compact the conversation: {error}")
            # If that was not enough, summarising again at every step would not be either.
            self._may_compact = not is_near_end(session)
            request = next_request(session)
        try:
            return await self._stream(request)
        except ContextOverflow as overflow:
            session.learn_window(overflow.window)
            if not await compact(session, forced=True):
                raise
        return await self._stream(next_request(session))

    async def _stream(self, request: Request) -> ev.Replied:
        session = self._session
        partial: list[str] = []
        try:
            async with aclosing(session.provider.stream(request)) as stream:
                async for event in stream:
                    if isinstance(event, ev.Replied):
                        reply, partial = event, []
                        session.emit(reply)
                        continue
                    session.emit(event)
                    if isinstance(event, ev.TextDelta):
                        partial.append(event.text)
                    elif isinstance(event, ev.StreamReset):
                        partial.clear()
        except asyncio.CancelledError:
            if text := "".join(partial).strip():
                parts = (Text(f"{text}\n\n[interrupted]"),)
                with suppress(StorageError):
                    session.emit(ev.Replied(Message("assistant", "model", parts), Usage()))
            raise
        return reply

    async def _run_calls(self, reply: ev.Replied) -> None:
        session, calls = self._session, reply.message.calls
        batch = Batch(session)
        if reply.stop == "length":
            for call in calls:
                batch.record(call, "error", Output(_CUT_OFF, is_error=True))
            return self._correct("A tool call was cut off by the token limit.")
        running = calls[:1] if session.model.one_tool_per_turn else calls
        for call in calls[len(running) :]:
            text = "Not run: only the first call of a reply runs. Make one call at a time."
            batch.record(call, "error", Output(text, is_error=True))
        try:
            await batch.run(running)
        finally:
            self._denied += batch.denied
        if batch.malformed:
            return self._correct(batch.malformed[0])
        return self._watch_for_loop(calls)

    def _watch_for_loop(self, calls: tuple[ToolCall, ...]) -> None:
        results = (message.parts[0] for message in self._session.messages[-len(calls) :])
        this_round = (
            [(call.name, call.arguments) for call in calls],
            [result.text for result in results if isinstance(result, ToolResult)],
        )
        self._repeats = self._repeats + 1 if this_round == self._last_round else 1
        self._last_round = this_round
        if self._repeats == 3:
            self._session.note(Note(_NUDGE))
        elif self._repeats > 3:
            raise _Stop(
                "loop", "The model is in a loop, repeating the same calls. Try other words."
            )

    def _correct(self, fault: str) -> None:
        settings = self._session.settings
        self._corrections += 1
        if self._corrections > (settings.tool_retry if settings.aids else 0):
            raise _Stop(
                "error",
                f"The model made no valid tool call or answer in {self._corrections} attempts. "
                f"{fault.splitlines()[0]} Try a stronger model, or raise FERRULE_TOOL_RETRY.",
            )

    async def _is_final(self, reply: ev.Replied) -> bool:
        session = self._session
        if reply.stop == "swallowed" or not reply.message.text.strip():
            self._correct("Its last reply was empty.")
            await self._after_empty_reply(reply)
            return False
        if reply.stop == "length":
            raise _Stop("error", "The reply was cut off by the token limit. Ask it to go on.")
        if session.inbox.has_steering:
            return False
        for extension in session.extensions:
            reason = await extension.before_stop(self._text)
            if reason is not None and self._continuations < _MOST_CONTINUATIONS:
                self._continuations += 1
                session.emit(ev.Prompted(Message("user", "ferrule", (Text(reason),))))
                return False
        return True

    async def _after_empty_reply(self, reply: ev.Replied) -> None:
        """Ollama drops a call to a tool that was not offered, so offer the likeliest ones."""
        search = self._session.tools.permitted().get("search_tools")
        if reply.stop == "swallowed" and search:
            await search.prepare({"query": self._prompt.text}).run()
        self._session.note(Note("Your reply was empty. Call one of the tools, or answer."))
