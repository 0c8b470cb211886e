"""Hands a text to the user's own editor, which has the terminal meanwhile."""

import asyncio
import tempfile
from collections.abc import Mapping
from pathlib import Path

from textual.app import App

from ferrule.contracts.errors import FerruleError


async def edit(app: App[None], env: Mapping[str, str], text: str) -> str:
    """The session goes on meanwhile, and nothing is drawn."""
    program = env.get("VISUAL") or env.get("EDITOR") or "vi"
    with tempfile.TemporaryDirectory(prefix="ferrule-") as folder:
        path = Path(folder, "prompt.md")
        path.write_text(text, encoding="utf-8")
        with app.batch_update(), app.suspend():
            # As for git, the variable may hold arguments.
            argv = ("/bin/sh", "-c", f'{program} "$1"', "sh", path)
            code = await (await asyncio.create_subprocess_exec(*argv, env=env)).wait()
        if code:
            fault = "was not found. Set EDITOR" if code == 127 else f"ended with status {code}"
            raise FerruleError(f"The editor `{program}` {fault}. The text is unchanged.")
        return path.read_text(encoding="utf-8-sig", errors="replace").rstrip("\n")
