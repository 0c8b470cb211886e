"""The one path that every use of a capability takes, whoever provides it and whoever calls."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ferrule.contracts.advice import Fix
from ferrule.contracts.effects import CallServer, UseSkill
from ferrule.contracts.errors import Blocked, Denied, FerruleError, Refusal, StorageError, in_words
from ferrule.contracts.events import Called, Caller, Denial, ToolFinished, ToolStarted
from ferrule.contracts.extension import Extension
from ferrule.contracts.messages import Message, ToolCall, ToolResult, ToolState
from ferrule.contracts.models import ModelInfo
from ferrule.contracts.text import encodable, map_texts, one_line
from ferrule.contracts.tools import Call, Output, PreparedCall, running_call
from ferrule.core.arguments import CallReader, Malformed, check_arguments
from ferrule.core.event_log import EventLog
from ferrule.core.permissions import Permissions
from ferrule.core.saved_output import save_output

_LARGE_TEXT = 200_000
_debug = logging.getLogger(__name__).debug


class Pipeline(Struct, frozen=True):
    reader: CallReader
    permissions: Permissions
    extensions: Sequence[Extension]
    log: EventLog
    workspace: Path
    redact: Callable[[str], str]
    bound: Callable[[Output], Output]
    """Redacts an output, and makes it fit the model."""


class Passage:
    """One call on its way through the pipeline. It ends in exactly one result and one record."""

    def __init__(self, pipeline: Pipeline, written: ToolCall, caller: Caller) -> None:
        self.result: Output | None = None
        self.denied: list[Denial] = []
        self.malformed = ""
        self._pipeline = pipeline
        self._written = written
        self._caller = caller
        self._label, self._title = written.name, one_line(written.arguments)
        self._prepared: PreparedCall | None = None
        self._started: float | None = None
        self._ignored: list[str] = []

    @property
    def parallel(self) -> bool:
        return self._prepared is not None and self._prepared.parallel

    async def admit(self, call: Call | None = None) -> Call | None:
        """Does all that comes before running. None if the call already has its result."""
        pipeline = self._pipeline
        check_workspace(pipeline.workspace)
        try:
            call = replace(call or pipeline.reader.read(self._written), caller=self._caller)
            self._label = call.label
            pipeline.permissions.check_tool(call)
            self._ignored = check_arguments(call)
            for extension in pipeline.extensions:
                if (rewritten := await extension.before_tool(call)) is not None:
                    call = replace(call, arguments=rewritten)
                    check_arguments(call)
            self._prepared = prepared = call.tool.prepare(call.arguments)
            call = replace(call, effects=prepared.effects)
            self._title = one_line(prepared.title, 200)
            await pipeline.permissions.check_effects(
                call, prepared.effects, prepared.title, prepared.preview
            )
        except Refusal as refusal:
            await self._deny(refusal)
        except Exception as error:
            self.malformed = str(error) if isinstance(error, Malformed) else ""
            self.finish("error", await self._bound(_failure(error)))
        else:
            return call
        return None

    async def execute(self, call: Call) -> None:
        self._show(ToolStarted(call.id, self._label, self._title))
        self._started = time.monotonic()
        running_call.set(call)
        try:
            async with AsyncExitStack() as stack:
                for extension in self._pipeline.extensions:
                    if around := extension.around_tool(call):
                        await stack.enter_async_context(around)
                output = await self._output(call)
        except Refusal as refusal:
            return await self._deny(refusal)
        output = await self._bound(output)
        if ignored := self._ignored:
            told = f"[Ignored, because {call.tool.name} has no such argument: {', '.join(ignored)}]"
            output = replace(output, text=f"{output.text}\n{told}")
        return self.finish("error" if output.is_error else "ok", output)

    def interrupt(self) -> None:
        """Gives the call a result, unless it has one."""
        if self.result is None:
            so_far = self._prepared.so_far() if self._prepared and self._started else ""
            text = f"{so_far}\nThis call was interrupted {'while' if self._started else 'before'}"
            output = Output(f"{text} it ran.".lstrip("\n"), is_error=True)
            self.finish("interrupted", self._pipeline.bound(output))

    def finish(self, state: ToolState, output: Output, denial: Denial | None = None) -> None:
        written, label, title = self._written, self._label, self._title
        seconds = round(time.monotonic() - self._started, 3) if self._started else 0.0
        _debug("%s %s: %s in %.3f s", label, title, state, seconds)
        effects = self._prepared.effects if self._prepared else ()
        record = Called(
            written.id,
            self._caller,
            label,
            one_line(self._pipeline.redact(written.arguments[:8_000]), 500),
            state,
            seconds,
            size=len(output.text) + sum(len(note.text) for note in output.notes),
            skill=next((it.id for it in effects if isinstance(it, UseSkill)), ""),
            server=next((it.server for it in effects if isinstance(it, CallServer)), ""),
            denial=denial,
        )
        result = ToolResult(
            written.id, written.name, output.text, output.is_error, state, output.details
        )
        message = Message("tool", "ferrule", (result, *output.images, *output.notes))
        self._pipeline.log.emit(record)
        self._show(
            ToolFinished(written.id, label, title, state, message, output.blocks, seconds, denial)
        )
        self.result = output

    def _show(self, event: ToolStarted | ToolFinished) -> None:
        self._pipeline.log.emit(event)

    async def _output(self, call: Call) -> Output:
        assert self._prepared
        try:
            output = await self._prepared.run()
        except Refusal:
            raise
        except Exception as error:
            output = _failure(error)
        self.denied += output.denied
        for extension in self._pipeline.extensions:
            output = await extension.after_tool(call, output)
        return output

    async def _deny(self, refusal: Refusal) -> None:
        label, fix = self._label, refusal.fix if isinstance(refusal, Denied) else ""
        denial = Denial(label, self._pipeline.redact(str(refusal)), fix)
        self.denied.append(denial)
        self.finish("denied", await self._bound(Output(f"Denied: {refusal}", True)), denial)
        if isinstance(refusal, Blocked):
            raise refusal
        for extension in self._pipeline.extensions:
            await extension.on_signal("denied", f"{label} {self._title}: {denial.reason}", label)

    async def _bound(self, output: Output) -> Output:
        if len(output.text) > _LARGE_TEXT:
            return await asyncio.to_thread(self._pipeline.bound, output)
        return self._pipeline.bound(output)


class NestedCall(Passage):
    """A call that is no part of the conversation. Only its record is stored."""

    async def output(self, given: Call | None) -> Output:
        try:
            if call := await self.admit(given):
                # In a task of its own, since it may be made from within another running call.
                await asyncio.create_task(self.execute(call))
        finally:
            self.interrupt()
        assert self.result
        return replace(self.result, denied=tuple(self.denied))

    def _show(self, event: ToolStarted | ToolFinished) -> None:
        return None


async def run_batch(passages: Sequence[Passage]) -> None:
    """Runs the calls of one reply. Each is prepared once all earlier changes are made."""
    together: list[asyncio.Task[None]] = []
    try:
        for passage in passages:
            if (call := await passage.admit()) is None:
                continue
            if passage.parallel and len(passages) > 1:
                together.append(asyncio.create_task(passage.execute(call)))
            else:
                await asyncio.gather(*together)
                await passage.execute(call)
        await asyncio.gather(*together)
    finally:
        for task in together:
            task.cancel()
        await asyncio.gather(*together, return_exceptions=True)
        for passage in passages:
            passage.interrupt()


def check_workspace(workspace: Path) -> None:
    if not workspace.is_dir():
        raise FerruleError(
            f"The workspace, {workspace}, has been deleted or moved. The conversation is stored: "
            f"go on in another folder with {Fix('resume')} and this session's id."
        )


def whole_output(output: Output, redact: Callable[[str], str]) -> Output:
    text, data = map_texts(lambda it: redact(encodable(it)), (output.text, output.data))
    return replace(output, text=text, data=data)


def bound_output(
    output: Output, model: ModelInfo, scratch: Path, redact: Callable[[str], str]
) -> Output:
    text = redact(encodable(output.text))
    data = text.encode()
    if len(data) > model.result_bytes:
        text = _preview(data, min(model.result_bytes, 16_000), save_output(data, scratch))
        output = replace(output, details=None)
    if output.images and not model.images:
        text += f"\n[An image is left out, because {model.name} takes no images.]"
        output = replace(output, images=())
    return replace(output, text=text or "(no output)", data=None, original=None)


def _preview(data: bytes, limit: int, saved: str) -> str:
    each = max(limit - len(saved) - 100, 200) // 2
    head, tail = data[:each].decode(errors="ignore"), data[-each:].decode(errors="ignore")
    left_out = f"{len(data) - 2 * each:,} of {len(data):,} bytes are left out"
    return f"{head}\n[… {left_out}. {saved} …]\n{tail}"


def _failure(error: Exception) -> Output:
    """A failing tool costs its own call and not the turn, unless nothing can be stored."""
    if isinstance(error, StorageError):
        raise error
    expected = isinstance(error, FerruleError | OSError)
    return Output(
        in_words(error) if expected else f"{type(error).__name__}: {error}", is_error=True
    )
