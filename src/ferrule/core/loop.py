"""One turn: ask the model, run its calls, and go on until it answers or a limit is met."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing, suppress

from msgspec import Struct
from msgspec.structs import replace

from ferrule.config.settings import Settings
from ferrule.contracts import events as ev
from ferrule.contracts.advice import Fix
from ferrule.contracts.errors import (
    ContextOverflow,
    Declined,
    FerruleError,
    ModelError,
    ModelSetupError,
    OverBudget,
    Refusal,
    StorageError,
    Unavailable,
    in_words,
)
from ferrule.contracts.extension import Extension
from ferrule.contracts.messages import Message, Note, Text, ToolCall, ToolResult, Usage
from ferrule.contracts.models import Request
from ferrule.contracts.text import count, encodable
from ferrule.contracts.tools import Output
from ferrule.core.agent import Agent
from ferrule.core.compaction import SUMMARISING, compact
from ferrule.core.event_log import EventLog
from ferrule.core.inbox import Inbox
from ferrule.core.pipeline import Passage, Pipeline, check_workspace, run_batch
from ferrule.core.prompt import RequestBuilder
from ferrule.core.tool_table import ToolTable

_LABELS = {
    "schedule": "[Scheduled prompt, not typed by the user]\n",
    "heartbeat": "[Heartbeat, not typed by the user]\n",
    "job": "[Background job, not typed by the user]\n",
}
_NUDGE = "You made the same calls three times with the same results. Try another way, or answer."
_CUT_OFF = "Not run: your reply hit the token limit, so this call may be cut off. Send less."
_EMPTY = "Your reply was empty. Call one of the tools, or answer."
_MALFORMED = "Your tool call was malformed, and did not run. Make it again, as its schema says."
_MOST_CONTINUATIONS = 3


class _Stop(Exception):
    def __init__(self, stopped: ev.Stopped, error: str) -> None:
        super().__init__(error)
        self.stopped = stopped


class Loop(Struct, frozen=True, kw_only=True):
    """What every turn of a session works with."""

    log: EventLog
    agent: Agent
    tools: ToolTable
    requests: RequestBuilder
    pipeline: Pipeline
    extensions: Sequence[Extension]
    settings: Settings
    started: Callable[[], Awaitable[None]]
    report_bug: Callable[[Exception], str]

    def is_near_end(self) -> bool:
        window = self.agent.model.window
        return self.requests.tokens() > window - min(window // 5, 32_000)

    async def compact(self, *, forced: bool = False, focus: str | None = None) -> bool:
        """Summarises the history. False if nothing was gained. A `ModelError` changes nothing."""
        for extension in self.extensions:
            await extension.before_compaction(focus)
        log, agent, before = self.log, self.agent, self.requests.tokens()
        used = [call.name for message in log.history.messages for call in message.calls]
        log.emit(SUMMARISING)
        try:
            event = await compact(
                log.history, agent.provider, agent.model, log.emit, forced=forced, focus=focus or ""
            )
        finally:
            log.emit(replace(SUMMARISING, finished=True))
        if event:
            log.emit(event)
            self.tools.drop_unused(used)
            after = self.requests.tokens()
            log.emit(ev.Notice(f"Compacted from about {before:,} to {after:,} tokens."))
            for extension in self.extensions:
                await extension.after_compaction(focus)
        return event is not None


class Turn:
    def __init__(self, loop: Loop, inbox: Inbox, first: ev.Queued) -> None:
        self._loop = loop
        self._log = loop.log
        self._inbox = inbox
        self._first = first
        self._prompt = first.prompt
        self._was_waiting = inbox.is_waiting(first)
        self._delivered = False
        self._text = ""
        self._denied: list[ev.Denial] = []
        self._corrections = 0
        self._continuations = 0
        self._last_round: object = None
        self._repeats = 0
        self._may_compact = True

    async def run(self) -> None:
        """Runs the turn, which always ends in `TurnEnded`. Cancelling it is an interrupt."""
        log, before = self._log, len(self._log.lasting.spent)
        stopped, error = await self._outcome()
        self._loop.tools.foreground, self._loop.agent.stand_in = True, None
        with suppress(StorageError):
            log.keep_streamed("interrupted" if stopped == "interrupted" else "broken off")
            # If the session is closing, a stored prompt waits for the next run.
            still_ours = self._inbox.is_waiting(self._first) and not self._inbox.closed
            if still_ours if self._was_waiting else not self._delivered:
                self._inbox.give_back(self._first)
        usage = sum((spent.usage for spent in log.lasting.spent[before:]), Usage())
        denied = tuple(self._denied)
        end = ev.TurnEnded(stopped, self._text, usage, denied, error, self._prompt.ref)
        for extension in self._loop.extensions:
            end = extension.after_turn(end)
        log.emit(end)

    async def _outcome(self) -> tuple[ev.Stopped, str | None]:
        deadline = asyncio.timeout(self._loop.settings.timeout)
        try:
            async with deadline:
                await self._steps()
        except asyncio.CancelledError:
            return "interrupted", None
        except _Stop as stop:
            return stop.stopped, str(stop)
        except OverBudget as error:
            return "max_cost", str(error)
        except Declined as error:
            self._log.drop_streamed()
            return "error", str(error)
        except (Refusal, ModelSetupError) as error:
            return "blocked", str(error)
        except (FerruleError, OSError) as error:
            if deadline.expired():
                seconds = self._loop.settings.timeout
                return (
                    "timeout",
                    f"Stopped after {seconds:g} s. Raise {Fix('setting', 'timeout')} for "
                    "longer turns.",
                )
            return "error", in_words(error)
        except Exception as error:
            return "error", self._loop.report_bug(error)
        return "finished", None

    async def _steps(self) -> None:
        loop = self._loop
        loop.tools.foreground = self._prompt.source == "user"
        self._log.emit(ev.TurnStarted(self._prompt.source, self._prompt.ref))
        check_workspace(loop.pipeline.workspace)
        await loop.started()
        if self._prompt.source == "user":
            await self._join([it for it in self._inbox.parked() if it is not self._first])
        self._delivered = await self._take(self._first)
        if not self._delivered:
            raise _Stop("interrupted", "The prompt was taken back.")
        for _ in range(loop.settings.max_steps):
            await self._join(self._inbox.steering())
            reply = await self._step()
            self._text = reply.message.text.strip() or self._text
            if reply.message.calls:
                await self._run_calls(reply)
            elif await self._is_final(reply):
                return
        steps = count(loop.settings.max_steps, "step")
        raise _Stop(
            "max_steps",
            f"Stopped after {steps}. Raise {Fix('setting', 'max_steps')}, or {Fix('go_on')}.",
        )

    async def _join(self, waiting: Sequence[ev.Queued]) -> None:
        for queued in waiting:
            try:
                if self._inbox.is_waiting(queued):
                    await self._take(queued)
            except Refusal as refusal:
                self._log.emit(ev.Notice(str(refusal), "warning"))
                self._inbox.give_back(queued)

    async def _take(self, queued: ev.Queued) -> bool:
        """Adds a prompt to the conversation. False if it was withdrawn in the meantime."""
        prompt, after = queued.prompt, self._log.last_id
        must_wait = queued is not self._first or self._was_waiting
        images = list(prompt.images)
        for extension in self._loop.extensions:
            images += await extension.on_input(prompt) or ()
        if must_wait and not self._inbox.is_waiting(queued):
            return False
        text = Text(_LABELS.get(prompt.source, "") + encodable(prompt.text))
        message = Message("user", prompt.source, (text, *images))
        self._log.emit(ev.Prompted(message, queued.prompt_id, prompt.typed, after))
        return True

    async def _step(self) -> ev.Replied:
        extensions = self._loop.extensions
        while True:
            for extension in extensions:
                await extension.before_step()
            try:
                return await self._reply()
            except Unavailable as error:
                if not any([await extension.on_unavailable(error) for extension in extensions]):
                    raise

    async def _reply(self) -> ev.Replied:
        loop = self._loop
        await loop.agent.provider.prepare(self._log.emit)
        request = loop.requests.next_request()
        if self._may_compact and loop.is_near_end():
            try:
                await loop.compact()
            except (ModelError, Refusal) as error:
                self._log.emit(ev.Notice(f"Could not compact the conversation: {error}", "warning"))
            # If that was not enough, summarising again at every step would not be either.
            self._may_compact = not loop.is_near_end()
            request = loop.requests.next_request()
        try:
            return await self._stream(request)
        except ContextOverflow as overflow:
            loop.agent.learn_window(overflow.window)
            if not await loop.compact(forced=True):
                raise
        return await self._stream(loop.requests.next_request())

    async def _stream(self, request: Request) -> ev.Replied:
        provider = self._loop.agent.provider
        led = (extension.lead(request, provider) for extension in self._loop.extensions)
        own = next((it for it in led if it is not None), None)
        async with aclosing(own or provider.stream(request)) as stream:
            async for event in stream:
                self._log.emit(event)
                if isinstance(event, ev.Replied):
                    reply = event
        return reply

    async def _run_calls(self, reply: ev.Replied) -> None:
        calls, caller = reply.message.calls, ev.CALLERS.get(self._prompt.source, "model")
        passages = [Passage(self._loop.pipeline, call, caller) for call in calls]
        if reply.stop == "length":
            for passage in passages:
                passage.finish("error", Output(_CUT_OFF, is_error=True))
            return self._correct("A tool call was cut off by the token limit.")
        running = passages[:1] if self._loop.agent.model.one_tool_per_turn else passages
        for passage in passages[len(running) :]:
            text = "Not run: only the first call of a reply runs. Make one call at a time."
            passage.finish("error", Output(text, is_error=True))
        try:
            await run_batch(running)
        finally:
            self._denied += [denial for passage in running for denial in passage.denied]
        if malformed := next((it.malformed for it in running if it.malformed), ""):
            return self._correct(malformed)
        return self._watch_for_loop(calls)

    def _watch_for_loop(self, calls: tuple[ToolCall, ...]) -> None:
        results = (message.parts[0] for message in self._log.history.messages[-len(calls) :])
        this_round = (
            [(call.name, call.arguments) for call in calls],
            [result.text for result in results if isinstance(result, ToolResult)],
        )
        self._repeats = self._repeats + 1 if this_round == self._last_round else 1
        self._last_round = this_round
        if self._repeats == 3:
            self._log.emit(ev.Noted(Note(_NUDGE)))
        elif self._repeats > 3:
            raise _Stop(
                "loop", "The model is in a loop, repeating the same calls. Try other words."
            )

    def _correct(self, fault: str) -> None:
        settings = self._loop.settings
        self._corrections += 1
        if self._corrections > (settings.tool_retry if settings.aids else 0):
            raise _Stop(
                "error",
                f"The model made no valid tool call or answer in {self._corrections} attempts. "
                f"{fault.splitlines()[0]} Try a stronger model, or raise FERRULE_TOOL_RETRY.",
            )

    async def _is_final(self, reply: ev.Replied) -> bool:
        if reply.stop == "malformed":
            self._correct("The provider refused its last call as malformed.")
            self._log.emit(ev.Noted(Note(_MALFORMED)))
            return False
        if reply.stop == "swallowed" or not reply.message.text.strip():
            self._correct("Its last reply was empty.")
            for extension in self._loop.extensions:
                await extension.on_empty_reply(self._prompt, reply)
            self._log.emit(ev.Noted(Note(_EMPTY)))
            return False
        if reply.stop == "length":
            raise _Stop("error", "The reply was cut off by the token limit. Ask it to go on.")
        if self._inbox.steering():
            return False
        for extension in self._loop.extensions:
            reason = await extension.before_stop(self._text)
            if reason is not None and self._continuations < _MOST_CONTINUATIONS:
                self._continuations += 1
                self._log.emit(ev.Prompted(Message("user", "ferrule", (Text(reason),))))
                return False
        return not self._inbox.steering()
