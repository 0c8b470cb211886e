"""Puts the instructions in the system prompt. That is fixed, so what comes later goes in a note."""

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from ferrule.config import Config
from ferrule.config.trust import Trust
from ferrule.contracts.blocks import Block, TableBlock, TextBlock
from ferrule.contracts.effects import ReadPath, RunCommand, WritePath
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.events import Notice, Recorded
from ferrule.contracts.extension import Extension, Finding, SessionContext, SlashCommand, TrustItem
from ferrule.contracts.messages import Note
from ferrule.contracts.operations import Prompt
from ferrule.contracts.text import encodable
from ferrule.contracts.tools import Call, Output
from ferrule.features.instructions import memory
from ferrule.features.instructions.files import folders_files, users_files
from ferrule.features.instructions.reader import InstructionText, Reader
from ferrule.system.protected import real

SHARE = 0.25
"""Of the window, for what is sent from the start. What comes later may take as much again."""

_KEY = "instructions"
_CHANGED = "The project instructions have changed. These replace all earlier ones."
_REMOVED = "The project instructions have been removed. The earlier ones no longer hold."
_NOT_OURS = {"node_modules", "site-packages", ".git"}
_MOST_TOUCHED = 50


class Instructions(Extension):
    def __init__(
        self,
        session: SessionContext,
        config: Config,
        trust: Trust,
        is_closed: Callable[[Path], bool],
        redact: Callable[[str], str],
    ) -> None:
        self._session = session
        self._config = config
        self._places = config.places
        self._trust = trust
        self._is_closed = is_closed
        self._redact = redact
        self._standing: Reader | None = None
        self._under_way: dict[str, Note] = {}
        """Notes in results that the history does not hold yet."""
        self._late_items: dict[str, TrustItem] = {}
        """The held imports of subfolders' files, which only a session comes upon."""

    def user_instructions(self) -> Mapping[str, str]:
        return {"AGENTS.md": self._joined(self._standing or self._read(), self._session.notify)}

    def commands(self) -> Sequence[SlashCommand]:
        return (
            SlashCommand("memory", "List the instructions, or add a line", self._memory, "[TEXT]"),
            SlashCommand("init", "Have the model draft an AGENTS.md", self._init, "[WISHES]"),
        )

    def findings(self) -> Sequence[Finding]:
        reader, faults = self._read(), list[str]()
        self._joined(reader, faults.append)
        states = [Finding("memory", "info", f"{a}: {b}.") for a, b in reader.states.items()]
        return states + [Finding("memory", "warning", encodable(fault)) for fault in faults]

    def trust_items(self) -> Sequence[TrustItem]:
        return [*self._read().items, *self._late_items.values()]

    async def on_input(self, prompt: Prompt) -> None:
        session, text = self._session, self._joined(self._read(), self._session.notify)
        record = {"digest": hashlib.sha256(text.encode()).hexdigest()[:16] if text else ""}
        past = session.recorded(_KEY)
        if record == (past[-1] if past else {"digest": ""}):
            return
        session.emit(Recorded(_KEY, record))
        system = session.system_prompt
        is_known = system is None or (not past and text in system)
        if not is_known or _KEY in session.pinned_notes():
            session.note(Note(f"{_CHANGED}\n{text}" if text else _REMOVED, _KEY))
            session.emit(Notice("The project's instructions have changed. The model is told."))

    def restore(self) -> None:
        self._under_way.clear()

    async def before_step(self) -> None:
        self._under_way.clear()

    async def after_tool(self, call: Call, output: Output) -> Output:
        touched = list(dict.fromkeys(self._touched(call)))[:_MOST_TOUCHED]
        notes = list(self._new_notes(self._texts_for(touched))) if touched else []
        return replace(output, notes=(*output.notes, *notes)) if notes else output

    def _read(self) -> Reader:
        """All that holds from the start."""
        places, home = self._places, real(self._places.home)
        self._standing = reader = Reader(places, self._trust, self._is_closed)
        reader.read(users_files(self._config), places.workspace, is_users=True)
        for folder in (*reversed(places.workspace.parents), places.workspace):
            if folder.is_relative_to(places.repository):
                reader.read(folders_files(folder, is_home=folder == home), folder, is_users=False)
        return reader

    def _joined(self, reader: Reader, warn: Callable[[str], None]) -> str:
        for fault in reader.faults:
            warn(fault)
        texts, room = [], self._session.model.share(SHARE)
        for at, text in enumerate(reader.texts):
            data = self._redact(encodable(str(text))).encode()
            if len(data) > room:
                rest = ", ".join(it.name for it in reader.texts[at + 1 :][:20])
                warn(
                    f"{text.name} is cut from {len(data):,} to {room:,} bytes to fit this model's "
                    f"window{rest and f', and these are left out: {rest}'}. Shorten the "
                    "instructions, or use a larger window."
                )
                more = f"[The rest is cut. Read {text.name}{rest and f', {rest}'} for more.]"
                texts.append(f"{data[:room].decode(errors='ignore')}\n{more}")
                break
            texts.append(data.decode())
            room = max(room - len(data) - 2, 0)
        return "\n\n".join(texts)

    def _touched(self, call: Call) -> Iterator[Path]:
        places = self._places
        for effect in call.effects:
            paths = [effect.path] if isinstance(effect, ReadPath | WritePath) else []
            if isinstance(effect, RunCommand):
                from ferrule.policy.named_paths import named_paths

                paths = [it for it, _ in named_paths(effect.command, places.workspace, places.home)]
            for path in map(real, paths[:_MOST_TOUCHED]):
                if path.is_relative_to(places.repository):
                    yield path

    def _texts_for(self, touched: Sequence[Path]) -> list[InstructionText]:
        """Those of the folders that lead to the paths, and of the rules that fit them."""
        places, standing = self._places, self._standing or self._read()
        reader = Reader(places, self._trust, self._is_closed)
        folders = (it for path in touched for it in (*reversed(path.parents), path))
        for folder in dict.fromkeys(folders):
            if places.workspace.is_relative_to(folder) or not os.path.isdir(folder):  # noqa: PTH112
                continue
            parts = folder.relative_to(places.repository).parts
            if _NOT_OURS.isdisjoint(parts) and not any(it.startswith(".") for it in parts):
                reader.read(folders_files(folder, is_home=False), folder, is_users=False)
        for rule in (*standing.rules, *reader.rules):
            if rule.covers(touched):
                reader.add(rule.path, rule.body, rule.is_users)
        self._late_items |= {item.name: item for item in reader.items}
        for fault in reader.faults:
            self._session.notify(fault)
        known = {text.body for text in standing.texts}
        return [text for text in reader.texts if text.body not in known]

    def _new_notes(self, texts: Sequence[InstructionText]) -> Iterator[Note]:
        for text in texts:
            key, body = f"{_KEY}:{text.name}", self._redact(encodable(text.body))
            sent = self._sent() | self._under_way
            if any(note.text.endswith(f":\n{body}") for note in sent.values()):
                continue
            used = sum(len(note.text.encode()) for name, note in sent.items() if name != key)
            if used + len(body.encode()) > self._session.model.share(SHARE):
                body = "They are too long to be sent along. Read that file before you go on."
            note = Note(str(replace(text, body=body)), key)
            if sent.get(key) != note:
                self._under_way[key] = note
                self._session.emit(Notice(f"Loaded the instructions in {text.name}."))
                yield note

    def _sent(self) -> dict[str, Note]:
        notes = self._session.pinned_notes().items()
        return {key: note for key, note in notes if key.startswith(f"{_KEY}:")}

    async def _memory(self, text: str) -> Sequence[Block]:
        if text:
            path = self._places.contained(memory.projects_file(self._places))
            if self._is_closed(path):
                raise FerruleError(
                    f"{path} may hold secrets, or a rule closes it. It is unchanged."
                )
            await memory.append_line(path, text)
            return [TextBlock(f"Added to {self._places.shown(path)}.")]
        reader = self._read()
        states = reader.states | {key.partition(":")[2]: "read" for key in self._sent()}
        blocks: list[Block] = (
            [TableBlock(("file", "state"), tuple(states.items()))] if states else []
        )
        blocks += [TextBlock(encodable(fault)) for fault in reader.faults]
        return blocks or [
            TextBlock("No instructions. /init drafts some, and /memory TEXT adds a line.")
        ]

    async def _init(self, wishes: str) -> Prompt:
        return memory.init_prompt(wishes)
