"""What the model is told about the file tools, and the plan for each call."""

import asyncio
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ferrule.config.places import Places
from ferrule.contracts.blocks import Block, diff_block
from ferrule.contracts.details import FileChange, FilePage
from ferrule.contracts.effects import ReadPath, WritePath
from ferrule.contracts.errors import ToolError
from ferrule.contracts.extension import Extension, SessionContext
from ferrule.contracts.messages import Json
from ferrule.contracts.operations import Prompt
from ferrule.contracts.text import count, encodable
from ferrule.contracts.tools import Call, Output, PreparedCall, Tool, ToolSpec, parameters
from ferrule.features.files import encoding, paths
from ferrule.features.files.edit import edit
from ferrule.features.files.layout import laid_out_like
from ferrule.features.files.read import Page, read
from ferrule.features.files.seen import Seen, version_of
from ferrule.policy import Policy
from ferrule.system.protected import real
from ferrule.system.redact import Redactor
from ferrule.system.spawner import Spawner
from ferrule.system.updates import update

if TYPE_CHECKING:
    from ferrule.features.files.tree import Tree

_MOST_EDITED = 64 << 20
_MOST_DIFFED = 300_000

Prepare = Callable[[Json], PreparedCall]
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
    ) -> None:
        self._session = session
        self._places = places
        self._spawner = spawner
        self._policy = policy
        self._redact = redact
        self._seen = Seen(session, redact)
        self._tools = self._describe()

    def tools(self) -> Sequence[Tool]:
        return self._tools

    async def on_input(self, prompt: Prompt) -> None:
        if self._session.model.guided:
            from ferrule.features.files.hints import hint

            where = self._places.workspace
            if note := await asyncio.to_thread(hint, prompt.text, where, self._policy.is_secret):
                self._session.note(note)

    async def after_tool(self, call: Call, output: Output) -> Output:
        what = output.details
        is_shown_whole = len(encodable(output.text).encode()) <= self._session.model.result_bytes
        if isinstance(what, FileChange) or (isinstance(what, FilePage) and is_shown_whole):
            self._seen.record(call.id, real(self._places.resolve(call.arguments["path"])), what)
        return output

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
                partial(self._if_there, self._read),
                synonyms=("read", "view", "cat", "open_file", "view_file", "list_dir", "ls"),
                tier="tiny",
                brief=ToolSpec(
                    "read_file",
                    "Read a file, or list a folder.",
                    parameters("path", path="string"),
                ),
            ),
            Tool(
                "write_file",
                "Create a file, or replace all of one that you have read.",
                writing,
                self._write,
                synonyms=("write", "create_file", "save_file"),
                gate=1,
                tier="tiny",
            ),
            Tool(
                "edit_file",
                "Replace old_string, which must match exactly one place in the file "
                "unless replace_all is set, with new_string.",
                parameters(*texts, **texts, replace_all="boolean"),
                partial(self._if_there, self._edit),
                synonyms=("edit", "str_replace", "replace_in_file"),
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
                partial(self._if_there, partial(self._search, "glob")),
                synonyms=("glob",),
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
                partial(self._if_there, partial(self._search, "grep")),
                synonyms=("grep",),
                tier="lean",
                brief=ToolSpec("grep_files", "Search all files for a word or a name.", pattern),
                group="files",
            ),
        )

    def _read(self, arguments: Json) -> PreparedCall:
        path = self._places.resolve(arguments["path"])
        name, limit = paths.shown(self._places, path), arguments.get("limit")
        page = Page(int(arguments.get("offset", 1)), limit and int(limit), self._session.model)
        run = partial(read, path, name, page, self._redact, self._seen.keep_copy)
        return PreparedCall(name, run, (ReadPath(path),), parallel=True)

    def _search(self, kind: str, arguments: Json) -> PreparedCall:
        from ferrule.features.files.search import Search

        path, pattern = self._places.resolve(arguments.get("path", ".")), arguments["pattern"]
        search = Search(self._places, self._tree(), self._policy.is_secret, self._redact)
        run = search.glob if kind == "glob" else search.grep
        title = f"{pattern} in {paths.shown(self._places, path)}"
        return PreparedCall(title, lambda: run(pattern, path), (ReadPath(path),), parallel=True)

    def _if_there(self, prepare: Prepare, arguments: Json) -> PreparedCall:
        """A made-up path is answered without a question to the user, since nothing is touched."""
        written = arguments.get("path", ".")
        if os.path.exists(self._places.resolve(written)):  # noqa: PTH110 (it takes any text)
            return prepare(arguments)
        from ferrule.features.files.missing import missing

        return PreparedCall(
            written, partial(missing, self._tree(), self._places.workspace, written)
        )

    def _tree(self) -> "Tree":
        from ferrule.features.files.tree import Tree

        return Tree(self._places, self._spawner, self._policy.book)

    def _write(self, arguments: Json) -> PreparedCall:
        text, path = arguments["content"], paths.writable(self._places, arguments["path"])

        def change(before: bytes | None) -> tuple[bytes, str]:
            encoding.check_write(path.name, before, text)
            after = laid_out_like(before or b"", encodable(text).encode())
            self._seen.check_replacing(real(path), paths.shown(self._places, path), before, after)
            return after, "Created" if before is None else "Wrote"

        return self._plan(path, change, is_edit=False)

    def _edit(self, arguments: Json) -> PreparedCall:
        old, new = encodable(arguments["old_string"]), encodable(arguments["new_string"])
        path = self._places.resolve(arguments["path"])

        def change(content: bytes | None) -> tuple[bytes, str]:
            encoding.check_edit(path.name, content or b"", old, new)
            edited, places = edit(content or b"", old, new, bool(arguments.get("replace_all")))
            return edited, "Edited" if places == 1 else f"Edited {places} places in"

        return self._plan(path, change, is_edit=True)

    def _plan(self, path: Path, change: Change, *, is_edit: bool) -> PreparedCall:
        name, target = paths.shown(self._places, path), real(path)
        done = ""

        def checked(before: bytes | None) -> bytes:
            nonlocal done
            after, done = change(before)
            self._seen.check_marks(name, before, after)
            return after

        async def run() -> Output:
            # Worked out again, since the file may have changed while the user was asked.
            if real(path) != target:
                raise ToolError(f"{name} now leads to another file. Nothing was written.")
            _check_changeable(target)
            before, after = await update(target, checked)
            self._seen.keep_copy(after)
            return Output(
                f"{done} {name} ({count(len(after), 'byte')}).",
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

    def _diff(self, name: str, before: bytes | None, after: bytes) -> tuple[Block, ...]:
        if len(before or b"") + len(after) > _MOST_DIFFED:
            return ()
        old, new = (self._redact(it.decode(errors="replace")) for it in (before or b"", after))
        return (diff_block(encodable(name), old, new),)


def _check_changeable(path: Path) -> None:
    if path.exists():
        if not path.is_file():
            raise ToolError(f"{path} is {'a folder' if path.is_dir() else 'not a file'}.")
        if path.stat().st_size > _MOST_EDITED:
            raise ToolError(f"{path} is above the limit of 64 MiB for changing a file.")
    elif not (above := next(up for up in path.parents if up.exists())).is_dir():
        raise ToolError(f"{above} is a file, so nothing can be written inside it.")
