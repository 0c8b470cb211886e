"""Turns a session's events into the protocol's updates."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from acp import schema

from ferrule.acp.content import fenced, markdown, text, tool_content
from ferrule.contracts import events as ev
from ferrule.contracts.blocks import Block, ChecklistBlock, DiffBlock, TextBlock
from ferrule.contracts.messages import Image, Reasoning, ToolResult

Update = (
    schema.UserMessageChunk
    | schema.AgentMessageChunk
    | schema.AgentThoughtChunk
    | schema.ToolCallStart
    | schema.ToolCallProgress
    | schema.AgentPlanUpdate
)

_PLAN_STATES: dict[str, Literal["in_progress", "completed"]] = {
    "in_progress": "in_progress",
    "done": "completed",
}


class Updates:
    def __init__(self, workspace: Path, resumed_after: int) -> None:
        self._workspace = workspace
        self._resumed_after = resumed_after
        self._quiet = False
        self._streamed = False
        """The reply under way has come in deltas, which an editor cannot take back."""
        self._calls: set[str] = set()
        self._slow: set[str] = set()
        self._plan_key = ""

    def of(self, event: ev.Event) -> Iterator[Update]:
        match event:
            case ev.TurnStarted():
                self._quiet, self._streamed = event.source == "heartbeat", False
            case ev.TurnEnded():
                self._quiet = False
            case ev.Notice():
                yield aside(event.text if event.level == "info" else f"{event.level}: {event.text}")
            case ev.Shown() if event.blocks:
                yield _said(f"{markdown(event.blocks)}\n\n")
            case ev.Status():
                yield from self._plan(event)
            case _ if not self._quiet:
                yield from self._conversation(event)
                yield from self._work(event)

    def call(self, call_id: str, title: str) -> Iterator[Update]:
        """Announces a call, unless the editor knows it already."""
        if call_id not in self._calls:
            self._calls.add(call_id)
            yield schema.ToolCallStart(tool_call_id=call_id, title=title, status="pending")

    def _conversation(self, event: ev.Event) -> Iterator[Update]:
        match event:
            # The editor shows what its user types, so it needs only the past and the machines.
            case ev.Prompted() if event.id <= self._resumed_after or event.message.source != "user":
                yield schema.UserMessageChunk(content=text(event.message.text))
            case ev.TextDelta():
                self._streamed = True
                yield _said(event.text)
            case ev.ReasoningDelta():
                yield schema.AgentThoughtChunk(content=text(event.text))
            case ev.StreamReset() if self._streamed:
                self._streamed = False
                yield aside("The reply starts over.")
            case ev.Replied(message=message):
                for part in message.parts if event.id <= self._resumed_after else ():
                    if isinstance(part, Reasoning):
                        yield schema.AgentThoughtChunk(content=text(part.text))
                if message.text and not self._streamed:
                    yield _said(message.text)
                self._streamed = False
            case ev.Compacted():
                yield aside("The conversation was compacted.")

    def _work(self, event: ev.Event) -> Iterator[Update]:
        match event:
            case ev.ToolStarted():
                title = f"{event.tool} {event.title}"
                yield from self.call(event.call_id, title)
                yield schema.ToolCallProgress(
                    tool_call_id=event.call_id, title=title, status="in_progress"
                )
            case ev.ToolFinished():
                yield from self.call(event.call_id, f"{event.tool} {event.title}")
                yield self._finished(event)
                self._calls.remove(event.call_id)
            case ev.Progress(finished=True):
                self._slow.discard(event.key)
            case ev.Progress() if event.key not in self._slow:
                self._slow.add(event.key)
                yield schema.AgentThoughtChunk(content=text(f"{event.label}…\n"))

    def _finished(self, event: ev.ToolFinished) -> Update:
        result = [
            TextBlock(part.text) if isinstance(part, ToolResult) else part
            for part in event.message.parts
            if isinstance(part, ToolResult | Image)
        ]
        blocks: list[Block] = [*(event.blocks or result)]
        edited = [str(self._workspace / it.path) for it in blocks if isinstance(it, DiffBlock)]
        return schema.ToolCallProgress(
            tool_call_id=event.call_id,
            title=f"{event.tool} {event.title}",
            status="completed" if event.state == "ok" else "failed",
            kind="edit" if edited else None,
            content=tool_content(blocks, self._workspace),
            locations=[schema.ToolCallLocation(path=path) for path in edited] or None,
        )

    def _plan(self, event: ev.Status) -> Iterator[Update]:
        lists = [block for block in event.blocks if isinstance(block, ChecklistBlock)]
        if lists or event.key == self._plan_key:
            self._plan_key = event.key
            entries = [
                schema.PlanEntry(
                    content=item.text,
                    priority="medium",
                    status=_PLAN_STATES.get(item.status, "pending"),
                )
                for checklist in lists
                for item in checklist.items
                if item.status != "cancelled"
            ]
            yield schema.AgentPlanUpdate(entries=entries)


def aside(words: str) -> Update:
    """Ferrule's own words, set apart from the model's."""
    return _said(f"\n\n{fenced(words)}\n\n")


def _said(words: str) -> Update:
    return schema.AgentMessageChunk(content=text(words))
