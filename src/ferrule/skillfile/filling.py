"""Fills in a body. Its commands and files pass the same checks as the model's own calls."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from ferrule.contracts.extension import SessionContext
from ferrule.contracts.messages import Json
from ferrule.contracts.text import one_line
from ferrule.contracts.tools import running_call
from ferrule.skillfile.placeholders import Arguments, pieces

MOST_CALLS = 30
"""Commands and files in one body."""


async def fill(
    session: SessionContext,
    body: str,
    typed: str | None,
    *,
    names: Sequence[str] = (),
    variables: Mapping[str, str],
    folder: Path | None = None,
) -> tuple[str, bool]:
    """The text, and whether it holds all arguments. `@file` may also mean a file in `folder`."""
    known = {"CLAUDE_PROJECT_DIR": str(session.workspace), "CLAUDE_SESSION_ID": session.id}
    arguments = Arguments(body, typed, names, {**known, **variables})
    texts, files, calls = list[str](), dict[str, str](), 0

    async def result(tool: str, given: Json, written: str) -> str:
        nonlocal calls
        if (calls := calls + 1) > MOST_CALLS:
            session.notify(f"Only the first {MOST_CALLS} commands and files are filled in.")
            return written
        output = await session.call_tool(tool, given, running_call.get().caller)
        for note in output.notes:
            session.note(note)
        for denial in output.denied:
            session.notify(f"Not filled in: {denial.explain(one_line(written))}")
        return f"[{written} failed]\n{output.text}" if output.is_error else output.text

    for piece in pieces(body):
        text = arguments.fill(piece)
        if piece.kind == "command":
            text = await result("run_shell", {"command": text}, f"`{text}`")
        elif piece.kind == "file":
            path = _existing(text, session.workspace, folder)
            if path and text not in files:
                files[text] = await result("read_file", {"path": path}, text)
            text = text if path else f"@{text}"
        texts.append(text)
    texts += [f"\n\nThe content of {name}:\n{content}" for name, content in files.items()]
    return "".join(texts), arguments.is_used_up


def _existing(name: str, workspace: Path, folder: Path | None) -> str | None:
    """`@types/node` and `@alice` are no files, and stay as they are."""
    if name.startswith("~/") or os.path.exists(workspace / name):  # noqa: PTH110 (any text)
        return name if name.strip("./") else None
    return str(folder / name) if folder and os.path.isfile(folder / name) else None  # noqa: PTH113
