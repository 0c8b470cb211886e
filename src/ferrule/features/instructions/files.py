"""The project's instructions for agents: `AGENTS.md`, else `CLAUDE.md`."""

from collections.abc import Callable
from pathlib import Path

from ferrule.config.files import Warn, read_text
from ferrule.config.places import Places
from ferrule.contracts.errors import FerruleError


def read_guidance(places: Places, limit: int, is_secret: Callable[[Path], bool], warn: Warn) -> str:
    """Each folder's file, from the git root down to the workspace, in at most `limit` bytes."""
    texts = []
    for folder in (*reversed(places.workspace.parents), places.workspace):
        if not folder.is_relative_to(places.repository):
            continue
        files = (folder / name for name in ("AGENTS.md", "CLAUDE.md"))
        if path := next((file for file in files if file.is_file()), None):
            if path.is_symlink() and is_secret(path):
                warn(f"{path} is not read: it links to a file that may hold secrets.")
                continue
            try:
                text = read_text(places.contained(path)).strip()
            except FerruleError as error:
                warn(str(error))
                continue
            if text:
                name = path.relative_to(places.repository)
                texts.append(f"Follow these project instructions, from {name}:\n{text}")
    data = "\n\n".join(texts).encode(errors="replace")
    if len(data) <= limit:
        return data.decode()
    warn(
        f"AGENTS.md is cut from {len(data):,} to {limit:,} bytes to fit this model's window. "
        "Shorten it, or use a larger window."
    )
    return data[:limit].decode(errors="ignore") + "\n[The rest is cut. Read the file for more.]"
