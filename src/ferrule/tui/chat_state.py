"""What a session's events add up to: the transcript, open questions and work under way."""

import os
import time

from msgspec.structs import replace

from ferrule.app import Session
from ferrule.contracts import events as ev
from ferrule.contracts.messages import Image, Note, Reasoning
from ferrule.contracts.operations import UNSHOWN, Command, Interrupt, Prompt, Withdraw, is_command
from ferrule.tui.calls import CallRow, ChangedFiles, OwnCommand, fold_like_calls
from ferrule.tui.entries import (
    CommandOutput,
    NoticeEntry,
    PromptEntry,
    Reply,
    Streamed,
    Thought,
    TranscriptEntry,
)

_RETURNED = "That prompt was not sent. It is back in the editor."


class ChatState:
    def __init__(self, *first: TranscriptEntry) -> None:
        self.entries = list(first)
        self.questions: dict[str, ev.Question] = {}
        self.progress: dict[str, ev.Progress] = {}
        self.calls: dict[str, CallRow] = {}
        """Those that are running."""
        self.turn: ev.TurnStarted | None = None
        self.queued: dict[str, str] = {}
        """The user's prompts that have not reached the model yet, by id."""
        self.returned: list[str] = []
        """Prompts that are to go back into the editor."""
        self.rewound = False
        """Entries have been removed since the transcript was drawn."""
        self.commands: dict[str, tuple[str, float]] = {}
        """The text and start of each running command, by its `ref`."""
        self.last_id = 0
        self._streams: dict[type[Streamed], Streamed] = {}
        self._streams_are_void = False
        """They stay until the next try brings something in their place."""
        self._own: dict[str, OwnCommand] = {}
        """The user's running shell commands, by `ref`."""
        self._prompts: list[tuple[int, TranscriptEntry]] = []
        """Each prompt's entry, with the event that a rewind to it names."""
        self._before_rewinds: list[
            tuple[list[TranscriptEntry], list[tuple[int, TranscriptEntry]]]
        ] = []

    @property
    def busy(self) -> bool:
        return bool(self.commands) or (self.turn is not None and not self._quiet)

    @property
    def doing(self) -> str:
        if self.commands:
            return f"Running {next(iter(self.commands.values()))[0][:200]}"
        if Reply in self._streams:
            return "Writing"
        return "Thinking" if self._streams else "Working"

    @property
    def since(self) -> float:
        starts = [start for _, start in self.commands.values()]
        return self.turn.time if self.turn else min(starts, default=time.time())

    @property
    def last_reply(self) -> str:
        return next((it.text for it in reversed(self.entries) if isinstance(it, Reply)), "")

    def send(self, session: Session, sent: Prompt | Command) -> None:
        text = sent.text
        if isinstance(sent, Command) or is_command(text):
            ref = os.urandom(6).hex()
            session.send(Command(text, ref))
            self.commands[ref] = (text, time.time())
            if text.startswith("!"):
                self._own[ref] = OwnCommand(text)
                self.entries.append(self._own[ref])
        else:
            session.send(sent)

    def take_back(self, session: Session) -> bool:
        """Withdraws the user's newest waiting prompt, if there is one."""
        waiting = [it for it in session.state().waiting if it.prompt.source == "user"]
        if waiting:
            session.send(Withdraw(waiting[-1].prompt_id))
        return bool(waiting)

    def interrupt(self, session: Session) -> None:
        """A prompt that was left waiting would start the next turn."""
        while self.take_back(session):
            pass
        session.send(Interrupt())

    def apply(self, event: ev.Event) -> None:
        self.last_id = event.id
        match event:
            case ev.Asked():
                self.questions[event.question_id] = self._unrepeated(event.question)
            case ev.Answered():
                self._answered(event)
            case ev.Notice():
                self.entries.append(NoticeEntry(event.text, event.level))
            case ev.Shown():
                self._shown(event)
            case ev.TurnStarted():
                self.turn = event
                self.commands.pop(event.ref, None)
            case ev.TurnEnded():
                self._ended(event)
            case ev.Queued() | ev.Withdrawn() | ev.Rewound() | ev.Redone():
                self._undelivered(event)
            case ev.Progress(finished=True):
                self.progress.pop(event.key, None)
            case ev.ToolOutput(call_id="") if self._own:
                own = next(reversed(self._own.values()))
                own.printed = event.text
                own.changed()
            case ev.Prompted() if event.message.source == "user" or not self._quiet:
                self._prompted(event)
            case _ if not self._quiet:
                self._work(event)

    @property
    def _quiet(self) -> bool:
        return self.turn is not None and self.turn.source == "heartbeat"

    def _work(self, event: ev.Event) -> None:
        match event:
            case ev.Progress() if event.key not in self.calls:
                self.progress[event.key] = event
            case ev.TextDelta():
                self._stream(Reply).add(event.text)
            case ev.ReasoningDelta():
                self._stream(Thought).add(event.text)
            case ev.StreamReset():
                self._streams_are_void = True
            case ev.Replied(message=message):
                thoughts = (part.text for part in message.parts if isinstance(part, Reasoning))
                text = message.text.removesuffix("\n\n[broken off]")
                self._settle("\n\n".join(thoughts), text)
                if text != message.text:
                    self.entries.append(NoticeEntry("The answer broke off here."))
            case ev.Noted(note=Note(key="plan", text=text)):
                if (plan := text.partition("\n")[2].strip()) != self.last_reply.strip():
                    self.entries += [NoticeEntry("The plan that you accepted:"), Reply(plan)]
            case _:
                self._call(event)

    def _call(self, event: ev.Event) -> None:
        match event:
            case ev.ToolOutput() if call := self.calls.get(event.call_id):
                call.printed = event.text
            case ev.SubagentCall() if call := self.calls.get(event.call_id):
                call.inner[event.own_id], call.printed = event, ""
            case ev.ToolStarted():
                self.calls[event.call_id] = CallRow(event)
                self.entries.append(self.calls[event.call_id])
            case ev.ToolFinished() if call := self.calls.pop(event.call_id, None):
                call.event = event
                call.changed()
                fold_like_calls(self.entries)
            case ev.ToolFinished():
                self.entries.append(CallRow(event))
            case ev.FilesChanged():
                self.entries.append(ChangedFiles(event))

    def _answered(self, event: ev.Answered) -> None:
        question = self.questions.pop(event.question_id, None)
        if question and question.kind == "choice" and event.choice:
            for call in self.calls.values():
                call.was_answered |= call.event.title == question.title

    def _unrepeated(self, question: ev.Question) -> ev.Question:
        """A plan that stands right above its question is read there."""
        last = self.entries[-1] if self.entries else None
        is_above = isinstance(last, Reply) and last.text.strip() == question.text.strip()
        return replace(question, blocks=()) if question.kind == "plan" and is_above else question

    def _prompted(self, event: ev.Prompted) -> None:
        message = event.message
        self.queued.pop(event.prompt_id, None)
        images = sum(isinstance(part, Image) for part in message.parts)
        self.entries.append(PromptEntry(message.text, message.source, event.typed, images))
        if message.source == "user":
            self._prompts.append((event.after, self.entries[-1]))
            if self.turn and self._quiet:
                # The user has joined a heartbeat's turn, and wants to see the answer.
                self.turn = ev.TurnStarted("user", time=self.turn.time)

    def _undelivered(self, event: ev.Queued | ev.Withdrawn | ev.Rewound | ev.Redone) -> None:
        match event:
            case ev.Queued(prompt=Prompt(source="user") as prompt):
                self.queued[event.prompt_id] = prompt.typed or prompt.text
            case ev.Withdrawn():
                self.queued.pop(event.prompt_id, None)
                if event.text:
                    self.returned.insert(0, event.text)
                is_news = event.prompt_id and not event.taken_back
                if event.text and is_news and not self.returned[1:]:
                    self.entries.append(NoticeEntry(_RETURNED, "info"))
            case ev.Rewound() | ev.Redone():
                self._went_back(event)

    def _went_back(self, event: ev.Rewound | ev.Redone) -> None:
        if isinstance(event, ev.Rewound):
            self._before_rewinds.append((list(self.entries), list(self._prompts)))
            while self._prompts and self._prompts[-1][0] >= event.to:
                del self.entries[self.entries.index(self._prompts.pop()[1]) :]
            self.returned.append(event.text)
        elif self._before_rewinds:
            self.entries[:], self._prompts = self._before_rewinds.pop()
        self.rewound = True

    def _shown(self, event: ev.Shown) -> None:
        self.commands.pop(event.ref, None)
        if (own := self._own.pop(event.ref, None)) and own in self.entries:
            self.entries.remove(own)
        if event.blocks and (event.failed or event.ref != UNSHOWN):
            self.entries.append(CommandOutput(event.command, event.blocks, event.failed))
        if not self.turn and not self.commands:
            self.progress.clear()

    def _ended(self, event: ev.TurnEnded) -> None:
        if not self._quiet and (event.error or event.stopped == "interrupted"):
            level: ev.Level = "error" if event.error else "info"
            self.entries.append(NoticeEntry(event.error or "Interrupted.", level))
        self.turn = None
        self._streams.clear()
        self._streams_are_void = False
        self.progress.clear()

    def _stream(self, kind: type[Streamed]) -> Streamed:
        if self._streams_are_void:
            self._settle("", "")
        if kind not in self._streams:
            self._streams[kind] = kind()
            self.entries.append(self._streams[kind])
        return self._streams[kind]

    def _settle(self, thought: str, reply: str) -> None:
        self._streams_are_void = False
        for kind, text in ((Thought, thought), (Reply, reply)):
            if text.strip():
                entry = self._stream(kind)
                entry.text = text
                entry.changed()
            elif kind in self._streams:
                self.entries.remove(self._streams[kind])
        self._streams.clear()
