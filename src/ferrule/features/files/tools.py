"""What the model is told about the file tools, and the plan for each call."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from ferrule.config.places import Places
from ferrule.contracts.blocks import Block, diff_block
from ferrule.contracts.effects import ReadPath, WritePath
from ferrule.contracts.errors import ToolError
from ferrule.contracts.extension import Extension, SessionContext
from ferrule.contracts.messages import Json
from ferrule.contracts.operations import Prompt
from ferrule.contracts.text import count, encodable
from ferrule.contracts.tools import Output, PreparedCall, Tool, ToolSpec, parameters
from ferrule.features.files import encoding, paths
from ferrule.features.files.edit import edit
from ferrule.features.files.read import read
from ferrule.features.files.undo import Undo
from ferrule.policy import Policy
from ferrule.system.files import write_atomic
from ferrule.system.protected import real
from ferrule.system.redact import MARK, Redactor
from ferrule.system.spawner import Spawner

_MOST_EDITED = 64 << 20
_MOST_DIFFED = 300_000

Change = Callable[[bytes | None], tuple[bytes, str]]
"""From a file's content, if it exists, to its new content and a word on what was done."""


class Files(Extension):
    def __init__(
        self,
        session: SessionContext,
        places: Places,
        spawner: Spawner,
        policy: Policy,
        redact: Redactor,
        undo: Undo,
    ) -> None:
        self._session = session
        self._places = places
        self._spawner = spawner
        self._policy = policy
        self._redact = redact
        self._undo = undo
        self._tools = self._describe()

    def tools(self) -> Sequence[Tool]:
        return self._tools

    async def on_input(self, prompt: Prompt) -> None:
        if self._session.model.guided:
            from ferrule.features.files.hints import hint

            where = self._places.workspace
            if note := await asyncio.to_thread(hint, prompt.text, where, self._policy.is_secret):
                self._session.note(note)

    def _describe(self) -> Sequence[Tool]:
        texts = {"path": "string", "old_string": "string", "new_string": "string"}
        searching = parameters("pattern", pattern="string", path="string")
        pattern = parameters("pattern", pattern="string")
        writing = parameters("path", "content", path="string", content="string")
        return (
            Tool(
                "read_file",
                "Read a text file or an image, or list a folder. "
                "offset is the first line, from 1, and limit the number of lines.",
                parameters("path", path="string", offset="integer", limit="integer"),
                self._read,
                tier="tiny",
                brief=ToolSpec(
                    "read_file",
                    "Read a file, or list a folder.",
                    parameters("path", path="string"),
                ),
            ),
            Tool(
                "write_file",
                "Create a file, or replace all of it.",
                writing,
                self._write,
                gate=1,
                tier="tiny",
            ),
            Tool(
                "edit_file",
                "Replace old_string, which must match exactly one place in the file "
                "unless replace_all is set, with new_string.",
                parameters(*texts, **texts, replace_all="boolean"),
                self._edit,
                gate=1,
                tier="tiny",
                brief=ToolSpec(
                    "edit_file",
                    "Replace old_string with new_string in a file.",
                    parameters(*texts, **texts),
                ),
            ),
            Tool(
                "glob_files",
                "Find files by name with a glob pattern, such as **/*.py.",
                searching,
                lambda arguments: self._search("glob", arguments),
                tier="lean",
                brief=ToolSpec(
                    "glob_files", "Find files by a glob pattern, such as *.py.", pattern
                ),
                group="files",
            ),
            Tool(
                "grep_files",
                "Search the text of files for a regular expression. path is a file or folder.",
                searching,
                lambda arguments: self._search("grep", arguments),
                tier="lean",
                brief=ToolSpec("grep_files", "Search all files for a word or a name.", pattern),
                group="files",
            ),
        )

    def _read(self, arguments: Json) -> PreparedCall:
        path = paths.existing(self._places, arguments["path"])
        offset, limit = arguments.get("offset", 1), arguments.get("limit")

        async def run() -> Output:
            return read(path, int(offset), limit and int(limit), self._session.model, self._redact)

        return PreparedCall(paths.shown(self._places, path), run, (ReadPath(path),), parallel=True)

    def _search(self, kind: str, arguments: Json) -> PreparedCall:
        from ferrule.features.files.search import Search

        path, pattern = (
            paths.existing(self._places, arguments.get("path", ".")),
            arguments["pattern"],
        )
        search = Search(self._places, self._spawner, self._policy.is_secret, self._redact)
        run = search.glob if kind == "glob" else search.grep
        title = f"{pattern} in {paths.shown(self._places, path)}"
        return PreparedCall(title, lambda: run(pattern, path), (ReadPath(path),), parallel=True)

    def _write(self, arguments: Json) -> PreparedCall:
        text, path = arguments["content"], paths.writable(self._places, arguments["path"])

        def change(before: bytes | None) -> tuple[bytes, str]:
            encoding.check_write(path.name, before, text)
            return encodable(text).encode(), "Created" if before is None else "Wrote"

        return self._plan(path, change)

    def _edit(self, arguments: Json) -> PreparedCall:
        old, new = encodable(arguments["old_string"]), encodable(arguments["new_string"])
        path = paths.existing(self._places, arguments["path"])

        def change(content: bytes | None) -> tuple[bytes, str]:
            encoding.check_edit(path.name, content or b"", old, new)
            edited, places = edit(content or b"", old, new, bool(arguments.get("replace_all")))
            return edited, "Edited" if places == 1 else f"Edited {places} places in"

        return self._plan(path, change)

    def _plan(self, path: Path, change: Change) -> PreparedCall:
        name = paths.shown(self._places, path)
        target = real(path)

        async def run() -> Output:
            # Worked out again, since the file may have changed while the user was asked.
            if real(path) != target:
                raise ToolError(f"{name} now leads to another file. Nothing was written.")
            before, after, done = self._apply(target, change)
            backup = self._undo.save(before)
            write_atomic(target, after)
            self._undo.record(target, backup, after)
            diff = await asyncio.to_thread(self._diff, name, before, after)
            return Output(f"{done} {name} ({count(len(after), 'byte')}).", blocks=diff)

        # An error quotes the file, so it is held back until the call has been allowed.
        preview: tuple[Block, ...] = ()
        if self._policy.decide([WritePath(path)]).verdict == "ask":
            with suppress(ToolError, OSError):
                preview = self._diff(name, *self._apply(target, change)[:2])
        return PreparedCall(name, run, (WritePath(path),), preview)

    def _apply(self, path: Path, change: Change) -> tuple[bytes | None, bytes, str]:
        before = None
        if path.exists():
            if not path.is_file():
                raise ToolError(f"{path} is {'a folder' if path.is_dir() else 'not a file'}.")
            if path.stat().st_size > _MOST_EDITED:
                raise ToolError(f"{path} is above the limit of 64 MiB for changing a file.")
            before = path.read_bytes()
        elif not (above := next(up for up in path.parents if up.exists())).is_dir():
            raise ToolError(f"{above} is a file, so nothing can be written inside it.")
        after, done = change(before)
        if before and after.count(MARK.encode()) > before.count(MARK.encode()):
            text = before.decode(errors="replace")
            if self._redact(text) != text:
                raise ToolError(
                    f"Refused: this would replace a real value by the redaction mark {MARK}. "
                    "Use edit_file on other lines, and leave the hidden value alone."
                )
        return before, after, done

    def _diff(self, name: str, before: bytes | None, after: bytes) -> tuple[Block, ...]:
        if len(before or b"") + len(after) > _MOST_DIFFED:
            return ()
        old, new = (self._redact(it.decode(errors="replace")) for it in (before or b"", after))
        return (diff_block(encodable(name), old, new),)
