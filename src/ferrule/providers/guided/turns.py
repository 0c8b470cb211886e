"""The history, as tasks with what has been done for each."""

import re
from collections.abc import Sequence
from pathlib import PurePath

from msgspec import Struct

from ferrule.contracts.messages import Json, Message, Note, ToolCall, ToolResult
from ferrule.providers.http import decode


class FinishedCall(Struct, frozen=True):
    name: str
    arguments: Json
    result: ToolResult

    @property
    def found_no_file(self) -> bool:
        gone = self.result.is_error and "does not exist" in self.result.text
        return gone and self.name == "read_file"

    def missed(self, file: str) -> bool:
        return self.found_no_file and self.arguments.get("path") == file

    def suggestion(self, file: str) -> str:
        """The path offered for a missing file, if only its folder, case or suffix differs."""
        offered = self.result.text.partition("Did you mean: ")[2].split(", ")
        name = PurePath(file).name.lower()
        same = (it for it in offered if name in ((p := PurePath(it.lower())).name, p.stem))
        return next(same, "") if file and self.missed(file) else ""

    def failed_to_write(self, file: str) -> bool:
        failed = self.name == "write_file" and self.result.is_error
        return failed and self.arguments.get("path") == file

    def redirected_to(self, file: str) -> bool:
        ran = self.name == "run_shell" and not self.result.is_error
        return ran and file in re.findall(r">\s*([\w./-]+)", str(self.arguments.get("command")))

    @property
    def found_nothing(self) -> bool:
        return self.name == "grep_files" and not self.hits and not self.result.is_error

    @property
    def hits(self) -> list[str]:
        """The files in which a search found its text."""
        text = self.result.text if self.name == "grep_files" else ""
        return list(dict.fromkeys(re.findall(r"(?m)^([^:\n]+):\d+: ", text)))


class Turn(Struct):
    task: str
    notes: list[Note] = []
    done: list[FinishedCall] = []
    answer: str = ""

    @property
    def skills(self) -> list[str]:
        """Their bodies. A folder matters only if it has files, and is apt to be talked about."""
        texts = (note.text for note in self.notes if note.key.startswith("skill:"))
        return [re.sub(r"\n\nSkill folder: .*\Z", "", it.partition("\n\n")[2]) for it in texts]

    @property
    def candidates(self) -> list[str]:
        """The ids of skills that may fit."""
        return [name for note in self.notes for name in _hinted(note, "load_skill")]

    @property
    def files(self) -> list[str]:
        """The files, or the folders, that the task may be speaking of."""
        return [name for note in self.notes for name in _hinted(note, "Files that")]

    @property
    def news(self) -> list[str]:
        """The other notes. Once a skill is loaded, further candidates only distract."""
        return [
            note.text
            for note in self.notes
            if not (note.key.startswith(("skill:", "surroundings")) or _hinted(note, "Files that"))
            and not (self.skills and _hinted(note, "load_skill"))
        ]

    def real_name(self, file: str) -> str:
        """Where the file really is, if the task gave only its name."""
        return next(filter(None, (done.suggestion(file) for done in self.done)), file)

    def has_read(self, file: str) -> bool:
        reads = (it for it in self.done if it.name == "read_file" and not it.result.is_error)
        return any(it.arguments.get("path") == self.real_name(file) for it in reads)

    def content(self, file: str) -> str:
        """What the turn has seen of a file, unless that has been edited since."""
        for done in reversed(self.done):
            if done.arguments.get("path") == file and not done.result.is_error:
                text = done.result.text if done.name == "read_file" else ""
                return "" if text == "(an empty file)" else str(done.arguments.get("content", text))
        return ""


def turns_of(messages: Sequence[Message]) -> list[Turn]:
    turns: list[Turn] = []
    calls: dict[str, ToolCall] = {}
    for message in messages:
        if message.role == "user" or not turns:
            turns.append(Turn(message.text))
        elif message.role == "assistant":
            calls.update((call.id, call) for call in message.calls)
            turns[-1].answer = message.text
        for part in message.parts:
            if isinstance(part, Note):
                turns[-1].notes.append(part)
            elif isinstance(part, ToolResult) and (call := calls.get(part.call_id)):
                turns[-1].done.append(FinishedCall(call.name, decode(call.arguments) or {}, part))
    return turns


def _hinted(note: Note, heading: str) -> list[str]:
    is_hint = not note.key and heading in note.text.partition("\n")[0]
    return re.findall(r"(?m)^- (.+?)(?:: |$)", note.text) if is_hint else []
