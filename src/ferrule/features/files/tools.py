"""The file tools: what each call would do, and doing it."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from ferrule.config.places import Places
from ferrule.contracts.blocks import Block, quick_diff
from ferrule.contracts.details import FileChange, FilePage
from ferrule.contracts.effects import ReadPath, WritePath
from ferrule.contracts.errors import ToolError
from ferrule.contracts.extension import Extension, SessionContext
from ferrule.contracts.messages import Json
from ferrule.contracts.text import count, encodable
from ferrule.contracts.tools import Call, Output, PreparedCall, Tool, running_call
from ferrule.features.files import encoding
from ferrule.features.files.descriptions import Prepare, file_tools
from ferrule.features.files.edit import apply_edits, edits_in
from ferrule.features.files.layout import laid_out_like
from ferrule.features.files.paths import Locator, exists
from ferrule.features.files.read import Page, read, read_whole
from ferrule.features.files.seen import Seen, version_of
from ferrule.policy import Policy
from ferrule.system.disk.updates import update
from ferrule.system.protected import real
from ferrule.system.secrets.redact import Redactor
from ferrule.system.spawner import Spawner

if TYPE_CHECKING:
    from ferrule.features.files.tree import SearchTree

_MOST_EDITED = 64 << 20
_MOST_DIFFED = 4 << 20
_LINES_BEFORE_CITED = 20

Change = Callable[[bytes | None], tuple[bytes, str]]
"""From a file's content, if it exists, to its new content and a word on what was done."""


class FileTools(Extension):
    def __init__(
        self,
        session: SessionContext,
        places: Places,
        spawner: Spawner,
        policy: Policy,
        redact: Redactor,
    ) -> None:
        self._session = session
        self._places = places
        self._spawner = spawner
        self._policy = policy
        self._redact = redact
        self._seen = Seen(session, redact)
        self._locator = Locator(session, places, spawner.sandbox)
        self._tools = file_tools(
            read=partial(self._if_there, self._read),
            write=self._write,
            edit=partial(self._if_there, self._edit),
            glob=partial(self._if_there, partial(self._search, "glob")),
            grep=partial(self._if_there, partial(self._search, "grep")),
        )

    def tools(self) -> Sequence[Tool]:
        return self._tools

    async def after_tool(self, call: Call, output: Output) -> Output:
        what = output.details
        is_shown_whole = len(encodable(output.text).encode()) <= self._session.model.result_bytes
        if isinstance(what, FileChange) or (isinstance(what, FilePage) and is_shown_whole):
            self._seen.record(call.id, real(self._locator.find(call.arguments["path"])[0]), what)
        return output

    def _read(self, arguments: Json) -> PreparedCall:
        path, line = self._locator.find(arguments["path"])
        name, limit = self._locator.name(path), arguments.get("limit")
        offset = int(arguments.get("offset", line - _LINES_BEFORE_CITED))
        page = Page(offset, limit and int(limit), self._session.model)

        async def run() -> Output:
            is_whole = not (line or {"offset", "limit"} & arguments.keys()) and path.is_file()
            if is_whole and running_call.get().caller == "code":
                return await read_whole(path)
            return await read(path, name, page, self._redact, self._seen.keep_copy)

        return PreparedCall(name, run, (ReadPath(path),), parallel=True)

    def _search(self, kind: str, arguments: Json) -> PreparedCall:
        from ferrule.features.files.search import FileSearch, GrepOptions

        (path, _), pattern = self._locator.find(arguments.get("path", ".")), arguments["pattern"]
        search = FileSearch(self._locator.name, self._tree(), self._policy.is_secret, self._redact)
        if kind == "glob":
            run = partial(search.glob, pattern, path)
        else:
            options = msgspec.convert(arguments, GrepOptions, strict=False)
            run = partial(search.grep, pattern, path, options)
        title = f"{pattern} in {self._locator.name(path)}"
        return PreparedCall(title, run, (ReadPath(path),), parallel=True)

    def _if_there(self, prepare: Prepare, arguments: Json) -> PreparedCall:
        """A made-up path is answered without a question to the user, since nothing is touched."""
        written = arguments.get("path", ".")
        if exists(self._locator.find(written)[0]):
            return prepare(arguments)
        from ferrule.features.files.missing import missing

        return PreparedCall(
            written, partial(missing, self._tree(), self._places.workspace, written)
        )

    def _tree(self) -> "SearchTree":
        from ferrule.features.files.tree import SearchTree

        return SearchTree(self._places, self._spawner, self._policy.book)

    def _write(self, arguments: Json) -> PreparedCall:
        text, path = arguments["content"], self._locator.writable(arguments["path"])

        def change(before: bytes | None) -> tuple[bytes, str]:
            encoding.check_write(path.name, before, text)
            after = laid_out_like(before or b"", encodable(text).encode())
            self._seen.check_replacing(real(path), self._locator.name(path), before, after)
            return after, "Created" if before is None else "Wrote"

        return self._plan(path, change, is_edit=False)

    def _edit(self, arguments: Json) -> PreparedCall:
        (path, _), edits = self._locator.find(arguments["path"]), edits_in(arguments)

        def change(content: bytes | None) -> tuple[bytes, str]:
            edited, places = apply_edits(path.name, content or b"", edits)
            return edited, "Edited" if places == 1 else f"Edited {places} places in"

        return self._plan(path, change, is_edit=True)

    def _plan(self, path: Path, change: Change, *, is_edit: bool) -> PreparedCall:
        name, target = self._locator.name(path), real(path)
        done = ""

        def checked(before: bytes | None) -> bytes:
            nonlocal done
            text = before and encoding.as_utf8(before)
            after, done = change(text)
            self._seen.check_marks(name, text, after)
            return encoding.encoded_like(before or b"", after)

        async def run() -> Output:
            # Worked out again, since the file may have changed while the user was asked.
            if real(path) != target:
                raise ToolError(f"{name} now leads to another file. Nothing was written.")
            _check_changeable(target)
            before, after = await update(target, checked)
            size = count(len(after), "byte")
            before, after = before and encoding.as_utf8(before), encoding.as_utf8(after)
            self._seen.keep_copy(after)
            return Output(
                f"{done} {name} ({size}).{self._where_kept(name, target)}",
                blocks=await asyncio.to_thread(self._diff, name, before, after),
                details=FileChange(
                    name, version_of(after), version_of(before) if is_edit and before else ""
                ),
            )

        # An error quotes the file, so it is held back until the call has been allowed.
        preview: tuple[Block, ...] = ()
        if self._policy.decide([WritePath(path)], self._session.spec).verdict == "ask":
            with suppress(ToolError, OSError):
                _check_changeable(target)
                before = target.read_bytes() if target.exists() else None
                preview = self._diff(name, before, checked(before))
        return PreparedCall(name, run, (WritePath(path),), preview)

    def _where_kept(self, name: str, target: Path) -> str:
        """A file in the private temporary folder may be meant for the user, so it has to last."""
        if not self._spawner.sandbox.keep_if_temporary(target):
            return ""
        self._session.notify(f"{name} is kept as {target}.", "info")
        return f" The user finds it as {target}." if name != str(target) else ""

    def _diff(self, name: str, before: bytes | None, after: bytes) -> tuple[Block, ...]:
        if len(before or b"") + len(after) > _MOST_DIFFED:
            return ()
        texts = (encoding.as_utf8(it).decode(errors="replace") for it in (before or b"", after))
        old, new = map(self._redact, texts)
        return (diff,) if (diff := quick_diff(encodable(name), old, new)) else ()


def _check_changeable(path: Path) -> None:
    if path.exists():
        if not path.is_file():
            raise ToolError(f"{path} is {'a folder' if path.is_dir() else 'not a file'}.")
        if path.stat().st_size > _MOST_EDITED:
            raise ToolError(f"{path} is above the limit of 64 MiB for changing a file.")
    elif not (above := next(up for up in path.parents if up.exists())).is_dir():
        raise ToolError(f"{above} is a file, so nothing can be written inside it.")
