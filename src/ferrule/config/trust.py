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
from ferrule.config.places import Places, is_there, key_of
from ferrule.contracts.blocks import Block, TextBlock, diff_block
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.events import Choice, Question
from ferrule.contracts.extension import SessionContext, TrustItem
from ferrule.contracts.text import encodable
from ferrule.system.disk.files import locked
from ferrule.system.disk.litter import is_litter
from ferrule.system.disk.stored import load_stored, save_stored

VERSION = 2
DELETED = "deleted"

_FILES = ("hooks.json", "harnesses.json", "model_profiles.json", "mcp.json", "HEARTBEAT.md")
_AGENT_FOLDERS = (".ferrule", ".nullray", ".claude", ".codex", ".cursor", ".gemini", ".vscode")
_SHOWN_BYTES = 20_000
_VARIABLE = re.compile(r"\$\{?([A-Z_][A-Z0-9_]*)|(?:environ|getenv|env)\W{1,7}([A-Z_][A-Z0-9_]+)")

State = Literal["trusted", "new", "changed"]


class _Approval(Struct):
    digest: str
    text: str
    checkout: str = ""
    """Where it was given. A newer approval replaces it only there, since branches differ."""
    given_in: str = ""
    """The subfolder that it was migrated from, whose scripts' names start there."""


_Approvals = dict[str, list[_Approval]]
"""By the item's name from the project's root."""


class _Store(Struct):
    workspace: str
    items: dict[str, list[_Approval] | _Approval]
    """Version 1 had one approval for each item, and one file for each workspace."""


class Trust:
    """What the user has approved of a project's files. Each use reads them again.

    An approval holds for the same content in every subfolder and worktree of the project.
    """

    def __init__(self, places: Places, warn: Warn) -> None:
        self._places = places
        self._warn = warn
        self._path = places.state / "trust" / f"{key_of(places.identity)}.json"
        self._old_path = self._path.with_name(f"{places.project_key}.json")
        self._names: dict[Path, str] = {}
        self._below_root = os.path.relpath(places.workspace, places.root)

    def file(self, path: Path) -> tuple[TrustItem, str] | None:
        """A workspace file's item, and the very text that was hashed. Use that text.

        None if there is no such file. A trusted hooks file that is gone is a changed item.
        """
        name, path = self._name(path), self._places.borrowed(self._places.local(path))
        if not (is_there(path) and self._places.contained(path).exists()):
            if path.name == "hooks.json" and any(map(self._is_ours, self._approvals(name))):
                return TrustItem(name, DELETED, "(deleted)"), ""
            return None
        text = read_text(path)
        return self._item(name, text, *self._scripts(path, text)), text

    def part(self, path: Path, what: str, text: str) -> TrustItem:
        """One part of a workspace file, so that an edit to the rest costs it no trust."""
        name = f"{self._places.shown(self._places.local(path))} ({what})"
        folder, scripts = self._scripts(path, text if text.startswith("{") else "")
        item = self._item(name, text, folder, scripts)
        for old in self._approvals(name) if scripts else ():
            if (
                old.given_in
                and old.digest == self._item(name, text, Path(old.given_in), scripts).digest
            ):
                self.approve([item])
        return item

    def folder(self, path: Path) -> TrustItem | None:
        """One item for all the files in a workspace folder. None if it has none."""
        files = sorted(
            self._places.contained(entry)
            for entry in self._places.contained(path).rglob("*")
            if not is_litter(os.path.relpath(entry, path))
        )
        files = [file for file in files if file.is_file()]
        return self._item(f"{self._name(path)}/", "", _owner(path), files) if files else None

    def items(self) -> list[TrustItem]:
        """The project's configuration files and script tools."""
        places, found = self._places, []
        paths = [path for name in _FILES for path in places.project_files(name)]
        paths += [
            folder / name
            for folder in places.layers()
            for name in (".ferrule/hooks.json", ".mcp.json")
        ]
        paths += [*server_files(places), *places.project_files("tools")]
        for path in paths:
            try:
                item = self.folder(path) if path.name == "tools" else (self.file(path) or [None])[0]
            except FerruleError as error:
                self._warn(str(error))
            else:
                found += [item] if item else []
        return list({item.name: item for item in found}.values())

    def state(self, item: TrustItem) -> State:
        digests = [approval.digest for approval in self._approvals(item.name)]
        return "trusted" if item.digest in digests else "changed" if digests else "new"

    def describe(self, items: Iterable[TrustItem]) -> tuple[Block, ...]:
        """What the user sees before approving: new items whole, changed ones as a diff."""
        blocks: list[Block] = []
        for item in items:
            reads = f"; reads {', '.join(item.variables)}" if item.variables else ""
            blocks.append(TextBlock(f"{item.name} ({self.state(item)}{reads})"))
            before = next(reversed(self._approvals(item.name)), None)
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
        self._migrate()
        with locked(self._path):
            approved, here = self._load(self._path), str(self._places.root)
            for item in items:
                before = approved.get(key := self._key(item.name), [])
                if item.digest == DELETED:
                    approved[key] = [it for it in before if not self._is_ours(it)]
                else:
                    others = [it for it in before if it.checkout != here]
                    approved[key] = [*others, _Approval(item.digest, item.text, here)]
            self._save(approved)

    def revoke(self) -> list[str]:
        """Forgets all trust in this project, and gives the names that had it."""
        self._migrate()
        names = list(self._load(self._path))
        self._path.unlink(missing_ok=True)
        return names

    def _name(self, path: Path) -> str:
        if path not in self._names:  # Hooks ask at every call.
            self._names[path] = os.path.relpath(self._places.local(path), self._places.workspace)
        return self._names[path]

    def _key(self, name: str) -> str:
        return (
            name
            if self._below_root == "."
            else os.path.normpath(f"{self._below_root}/{name}") + "/" * name.endswith("/")
        )

    def _is_ours(self, approval: _Approval) -> bool:
        return Path(approval.checkout) in (self._places.root, self._places.identity)

    def _approvals(self, name: str) -> list[_Approval]:
        self._migrate()
        if not os.access(self._path, os.F_OK):
            return []
        return self._load(self._path).get(self._key(name), [])

    def _load(self, path: Path) -> _Approvals:
        if (store := load_stored(path, _Store, VERSION, self._warn)) is None:
            return {}
        return {
            name: it if isinstance(it, list) else [replace(it, checkout=store.workspace)]
            for name, it in store.items.items()
        }

    def _save(self, approved: _Approvals) -> None:
        store = _Store(str(self._places.identity), {k: it for k, it in approved.items() if it})
        save_stored(self._path, store, VERSION)

    def _migrate(self) -> None:
        """Moves what was approved in this subfolder or worktree to the project, name by name."""
        if self._old_path == self._path or not self._old_path.exists():
            return
        origin = {"checkout": str(self._places.root), "given_in": str(self._places.workspace)}
        with locked(self._path):
            approved = self._load(self._path)
            for name, (old, *_) in self._load(self._old_path).items():
                key = name if old.text.startswith("A link to skills") else self._key(name)
                approved.setdefault(key, []).append(replace(old, **origin))
            self._save(approved)
            self._old_path.unlink(missing_ok=True)

    def _scripts(self, path: Path, text: str) -> tuple[Path, list[Path]]:
        """Where a file's commands run, and the scripts that they name.

        A borrowed file's run in this worktree, unless that lacks one of those scripts.
        """
        folder, own = _owner(path), self._places.local(_owner(path))
        if path.suffix == ".md" or not text:
            return own, []
        scripts = named_scripts(folder, text, path)
        if (
            own != folder
            and all(self._places.local(it).exists() for it in scripts)
            and own.is_dir()
        ):
            return own, named_scripts(own, text, path)
        return folder, scripts

    def _item(self, name: str, text: str, folder: Path, files: Iterable[Path]) -> TrustItem:
        digest = hashlib.sha256(text.encode())
        shown = [text.rstrip("\n")] if text else []
        for file in files:
            label = os.path.relpath(file, folder)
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
        return TrustItem(name, digest.hexdigest(), full, tuple(sorted(variables)), folder)


def project_server_files(places: Places) -> list[Path]:
    """The project's `.ferrule/mcp.json` and `.mcp.json` files, the nearest first."""
    plain = (places.borrowed(folder / ".mcp.json") for folder in places.layers())
    paths = [*places.project_files("mcp.json"), *filter(os.path.lexists, plain)]
    return sorted(paths, key=lambda path: -len(places.local(_owner(path)).parts))


def _owner(path: Path) -> Path:
    """The folder that a set-up file belongs to: `x` for `x/.mcp.json` and `x/.claude/…`."""
    return path.parent.parent if path.parent.name in _AGENT_FOLDERS else path.parent


def _listed_variables(text: str) -> Iterator[str]:
    """The names in a harness's `"env": [...]`."""
    for names in re.findall(r'"env"\s*:\s*\[([^\]]*)', text):
        yield from re.findall(r'"(\w+)"', names)
