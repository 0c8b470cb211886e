"""Workspace trust: a cloned repository can make nothing run until its content is approved."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ferrule.config.files import Warn, read_text
from ferrule.config.named_scripts import named_scripts
from ferrule.config.other_agents import server_files
from ferrule.config.places import Places
from ferrule.contracts.blocks import Block, TextBlock, diff_block
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.events import Choice, Question
from ferrule.contracts.extension import SessionContext, TrustItem
from ferrule.contracts.text import encodable
from ferrule.system.disk.files import locked
from ferrule.system.disk.litter import is_litter
from ferrule.system.disk.stored import load_stored, save_stored

VERSION = 1
DELETED = "deleted"

_FILES = ("hooks.json", "harnesses.json", "model_profiles.json", "mcp.json", "HEARTBEAT.md")
_SHOWN_BYTES = 20_000
_VARIABLE = re.compile(r"\$\{?([A-Z_][A-Z0-9_]*)|(?:environ|getenv|env)\W{1,7}([A-Z_][A-Z0-9_]+)")

State = Literal["trusted", "new", "changed"]


class _Approval(Struct):
    digest: str
    text: str


class _Store(Struct):
    workspace: str
    items: dict[str, _Approval]


class Trust:
    """Reads the store and the files afresh on every call, so that each use is checked."""

    def __init__(self, places: Places, warn: Warn) -> None:
        self._places = places
        self._warn = warn
        self._path = places.state / "trust" / f"{places.project_key}.json"

    def file(self, path: Path) -> tuple[TrustItem, str] | None:
        """A workspace file's item, and the very text that was hashed. Use that text.

        None if there is no such file. A trusted hooks file that is gone is a changed item.
        """
        name = os.path.relpath(path, self._places.workspace)
        if not (os.path.lexists(path) and self._places.contained(path).exists()):
            if path.name == "hooks.json" and name in self._approved():
                return TrustItem(name, DELETED, "(deleted)"), ""
            return None
        text = read_text(path)
        scripts = named_scripts(self._places, text, path) if path.suffix != ".md" else []
        return self._item(name, text, scripts), text

    def part(self, path: Path, what: str, text: str) -> TrustItem:
        """One part of a workspace file, so that an edit to the rest costs it no trust."""
        places = {self._places, replace(self._places, workspace=path.parent.parent)}
        found = (named_scripts(it, text, path) for it in places if text.startswith("{"))
        scripts = sorted({script for some in found for script in some})
        return self._item(f"{self._places.shown(path)} ({what})", text, scripts)

    def folder(self, path: Path) -> TrustItem | None:
        """One item for all the files in a workspace folder. None if it has none."""
        files = sorted(
            self._places.contained(entry)
            for entry in self._places.contained(path).rglob("*")
            if not is_litter(os.path.relpath(entry, path))
        )
        files = [file for file in files if file.is_file()]
        name = os.path.relpath(path, self._places.workspace) + "/"
        return self._item(name, "", files) if files else None

    def items(self) -> list[TrustItem]:
        """The workspace's configuration files and script tools."""
        places, found = self._places, []
        for name in (*_FILES, ".mcp.json", *map(str, server_files(places)), "tools"):
            try:
                if name == "tools":
                    item = self.folder(places.project_file(name))
                else:
                    own = name in _FILES
                    pair = self.file(places.project_file(name) if own else places.workspace / name)
                    item = pair[0] if pair else None
            except FerruleError as error:
                self._warn(str(error))
            else:
                found += [item] if item else []
        return found

    def state(self, item: TrustItem) -> State:
        approval = self._approved().get(item.name)
        if approval is None:
            return "new"
        return "trusted" if approval.digest == item.digest else "changed"

    def describe(self, items: Iterable[TrustItem]) -> tuple[Block, ...]:
        """What the user sees before approving: new items whole, changed ones as a diff."""
        approved = self._approved()
        blocks: list[Block] = []
        for item in items:
            reads = f"; reads {', '.join(item.variables)}" if item.variables else ""
            blocks.append(TextBlock(f"{item.name} ({self.state(item)}{reads})"))
            before = approved.get(item.name)
            if before and before.text != item.text:
                blocks.append(diff_block(item.name, before.text, item.text))
            else:
                blocks.append(TextBlock(item.text, "text"))
        return tuple(blocks)

    async def confirm(self, agent: SessionContext, items: Sequence[TrustItem]) -> bool | None:
        """Asks about those of the items that are not trusted. None if nobody can be asked."""
        pending = [item for item in items if self.state(item) != "trusted"]
        if not pending:
            return True
        choices = (Choice("y", "Trust"), Choice("n", "Go on without"))
        title = f"Trust {', '.join(item.name for item in pending)}?"
        answer = await agent.ask(
            Question("trust", title, self.describe(pending), choices, user_only=True)
        )
        if answer is None:
            return None
        if answer.choice == "y":
            self.approve(pending)
        return answer.choice == "y"

    def approve(self, items: Iterable[TrustItem]) -> None:
        with locked(self._path):
            approved = self._approved()
            for item in items:
                approved[item.name] = _Approval(item.digest, item.text)
                if item.digest == DELETED:
                    del approved[item.name]
            save_stored(self._path, _Store(str(self._places.workspace), approved), VERSION)

    def revoke(self) -> list[str]:
        """Forgets all trust in this workspace, and gives the names that had it."""
        names = list(self._approved())
        self._path.unlink(missing_ok=True)
        return names

    def _approved(self) -> dict[str, _Approval]:
        store = load_stored(self._path, _Store, VERSION, self._warn)
        return store.items if store else {}

    def _item(self, name: str, text: str, files: Iterable[Path]) -> TrustItem:
        digest = hashlib.sha256(text.encode())
        shown = [text.rstrip("\n")] if text else []
        for file in files:
            label = os.path.relpath(file, self._places.workspace)
            with file.open("rb") as stream:
                content = hashlib.file_digest(stream, "sha256").hexdigest()
                stream.seek(0)
                head = stream.read(_SHOWN_BYTES)
            digest.update(os.fsencode(f"\0{label}\0{content}"))
            whole = len(head) < _SHOWN_BYTES and b"\0" not in head
            body = head.decode(errors="replace").rstrip("\n") if whole else f"(SHA-256 {content})"
            shown.append(f"── {label}\n{body}")
        full = encodable("\n".join(shown))
        variables = {first or second for first, second in _VARIABLE.findall(full)}
        variables.update(_listed_variables(text))
        return TrustItem(name, digest.hexdigest(), full, tuple(sorted(variables)))


def _listed_variables(text: str) -> Iterator[str]:
    """The names in a harness's `"env": [...]`."""
    for names in re.findall(r'"env"\s*:\s*\[([^\]]*)', text):
        yield from re.findall(r'"(\w+)"', names)
