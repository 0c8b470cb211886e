"""The one path that every tool call takes, whoever provides the tool."""

import asyncio
import logging
import os
import time
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from contextvars import ContextVar
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ferrule.contracts.errors import Blocked, Denied, FerruleError, Refusal, StorageError, in_words
from ferrule.contracts.events import Denial, ToolFinished, ToolStarted
from ferrule.contracts.extension import Extension
from ferrule.contracts.messages import Message, ToolCall, ToolResult, ToolState
from ferrule.contracts.models import ModelInfo
from ferrule.contracts.text import encodable, one_line
from ferrule.contracts.tools import Call, Output, PreparedCall
from ferrule.core.arguments import CallReader, Malformed, check_arguments
from ferrule.core.event_log import EventLog
from ferrule.core.permissions import Permissions
from ferrule.system.disk.files import write_atomic

MOST_SAVED = 64 << 20

running_call: ContextVar[Call] = ContextVar("running_call")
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


class Batch:
    """The calls of one reply. Each gets exactly one result, whatever happens."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.malformed: list[str] = []
        self.denied: list[Denial] = []
        self._pipeline = pipeline
        self._shown: dict[str, tuple[str, str]] = {}
        self._started: dict[str, float] = {}
        self._ignored: dict[str, list[str]] = {}
        self._so_far: dict[str, Callable[[], str]] = {}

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
            for written in self._pipeline.log.history.open_calls:
                ran = written.id in self._started
                text = "interrupted while it ran" if ran else "interrupted before it ran"
                so_far = self._so_far.get(written.id, str)()
                output = Output(f"{so_far}\nThis call was {text}.".lstrip("\n"), True)
                self.record(written, "interrupted", self._pipeline.bound(output))

    def record(
        self, written: ToolCall, state: ToolState, output: Output, denial: Denial | None = None
    ) -> None:
        label, title = self._shown.get(written.id) or (written.name, one_line(written.arguments))
        result = ToolResult(
            written.id, written.name, output.text, output.is_error, state, output.details
        )
        message = Message("tool", "ferrule", (result, *output.images, *output.notes))
        now = time.monotonic()
        seconds = round(now - self._started.get(written.id, now), 3)
        _debug("%s %s: %s in %.3f s", label, title, state, seconds)
        self._pipeline.log.emit(
            ToolFinished(written.id, label, title, state, message, output.blocks, seconds, denial)
        )

    async def _admit(self, written: ToolCall) -> tuple[Call, PreparedCall] | None:
        """Everything before running. None if the call already has its result."""
        pipeline = self._pipeline
        check_workspace(pipeline.workspace)
        try:
            call = pipeline.reader.read(written)
            self._shown[call.id] = (call.label, one_line(written.arguments))
            pipeline.permissions.check_tool(call)
            self._ignored[call.id] = check_arguments(call)
            for extension in pipeline.extensions:
                if (rewritten := await extension.before_tool(call)) is not None:
                    call = replace(call, arguments=rewritten)
                    check_arguments(call)
            prepared = call.tool.prepare(call.arguments)
            call = replace(call, effects=prepared.effects)
            self._shown[call.id] = (call.label, one_line(prepared.title, 200))
            await pipeline.permissions.check_effects(
                call, prepared.effects, prepared.title, prepared.preview
            )
        except Refusal as refusal:
            await self._deny(written, refusal)
        except Exception as error:
            if isinstance(error, Malformed):
                self.malformed.append(str(error))
            self.record(written, "error", await self._bound(_failure(error)))
        else:
            return call, prepared
        return None

    def _begin(self, call: Call) -> None:
        self._pipeline.log.emit(ToolStarted(call.id, *self._shown[call.id]))
        self._started[call.id] = time.monotonic()

    async def _execute(self, written: ToolCall, call: Call, prepared: PreparedCall) -> None:
        self._begin(call)
        self._so_far[call.id] = prepared.so_far
        running_call.set(call)
        try:
            async with AsyncExitStack() as stack:
                for extension in self._pipeline.extensions:
                    if around := extension.around_tool(call):
                        await stack.enter_async_context(around)
                output = await self._output(call, prepared)
        except Refusal as refusal:
            return await self._deny(written, refusal)
        output = await self._bound(output)
        if ignored := self._ignored[call.id]:
            told = f"[Ignored, because {call.tool.name} has no such argument: {', '.join(ignored)}]"
            output = replace(output, text=f"{output.text}\n{told}")
        return self.record(written, "error" if output.is_error else "ok", output)

    async def _output(self, call: Call, prepared: PreparedCall) -> Output:
        try:
            output = await prepared.run()
        except Refusal:
            raise
        except Exception as error:
            output = _failure(error)
        self.denied += output.denied
        for extension in self._pipeline.extensions:
            output = await extension.after_tool(call, output)
        return output

    async def _deny(self, written: ToolCall, refusal: Refusal) -> None:
        label, title = self._shown[written.id]
        fix = refusal.fix if isinstance(refusal, Denied) else ""
        denial = Denial(label, self._pipeline.redact(str(refusal)), fix)
        self.denied.append(denial)
        output = await self._bound(Output(f"Denied: {refusal}", is_error=True))
        self.record(written, "denied", output, denial)
        if isinstance(refusal, Blocked):
            raise refusal
        for extension in self._pipeline.extensions:
            await extension.on_signal("denied", f"{label} {title}: {denial.reason}", label)

    async def _bound(self, output: Output) -> Output:
        if len(output.text) > _LARGE_TEXT:
            return await asyncio.to_thread(self._pipeline.bound, output)
        return self._pipeline.bound(output)


class NestedCall(Batch):
    """One call that an extension makes. Its result is given back, and is not stored."""

    async def output(self, written: ToolCall) -> Output:
        if ready := await self._admit(written):
            # In a task of its own, since it may be made from within another running call.
            await asyncio.create_task(self._execute(written, *ready))
        return replace(self._result, denied=tuple(self.denied))

    def record(
        self, written: ToolCall, state: ToolState, output: Output, denial: Denial | None = None
    ) -> None:
        self._result = output

    def _begin(self, call: Call) -> None:
        _debug("%s %s: aside", *self._shown[call.id])


def check_workspace(workspace: Path) -> None:
    if not workspace.is_dir():
        raise FerruleError(
            f"The workspace, {workspace}, has been deleted or moved. The conversation is stored: "
            "go on in another folder with --resume and this session's id."
        )


def bound_output(
    output: Output, model: ModelInfo, scratch: Path, redact: Callable[[str], str]
) -> Output:
    text = redact(encodable(output.text))
    data = text.encode()
    if len(data) > model.result_bytes:
        text = _preview(data, min(model.result_bytes, 16_000), _save(data, scratch))
        output = replace(output, details=None)
    if output.images and not model.images:
        text += f"\n[An image is left out, because {model.name} takes no images.]"
        output = replace(output, images=())
    return replace(output, text=text or "(no output)")


def _save(data: bytes, scratch: Path) -> str:
    path = scratch / f"output-{os.urandom(3).hex()}.txt"
    try:
        write_atomic(path, data[:MOST_SAVED], private=True)
    except OSError as error:
        return f"It could not be saved: {error.strerror}"
    part = "The first 64 MiB are" if len(data) > MOST_SAVED else "All of it is"
    return f"{part} saved in {path} for read_file and grep_files"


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
