"""Copies an installed server's folder for another project."""

import shutil
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ferrule.catalog.folders.installed_files import installed_marks, is_intact, seal, survey
from ferrule.mcpclient import ServerEntry


def copy_whole(source: Path, target: Path) -> None:
    """With the data. Times are kept, since version 1 told data from code by them."""

    def special(folder: str, names: list[str]) -> list[str]:
        return [it for it in names if (path := Path(folder, it)).is_socket() or path.is_fifo()]

    shutil.copytree(source, target, symlinks=True, ignore=special, dirs_exist_ok=True)


def copy_code(source: Path, target: Path, files_hash: str) -> str | None:
    """Without the data. Gives the copy's hash, or None if the files are no longer as installed."""
    found, shipped = survey(source, files_hash), installed_marks(source, files_hash)
    if not found.intact or (shipped and not shipped.keys().isdisjoint(found.data)):
        return None
    copy_whole(source, target)
    for name in survey(target, files_hash).data:
        (target / name).unlink()
    if not is_intact(target, "mcp", files_hash):
        return None
    return seal(target) if shipped is None else files_hash


def relocated(server: ServerEntry, source: Path, target: Path) -> ServerEntry:
    """The entry that runs the copy."""
    text = msgspec.json.encode(server).replace(source.name.encode(), target.name.encode())
    moved = msgspec.json.decode(text, type=ServerEntry)
    program = Path(moved.command)
    if program.parts[-4:-1] != (target.name, "venv", "bin") or program.name == "python":
        return moved
    # The first line of a script that pip wrote names the original's Python.
    return replace(
        moved, command=str(program.with_name("python")), args=(str(program), *moved.args)
    )
