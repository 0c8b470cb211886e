"""`/memory TEXT` and `/init`."""

from pathlib import Path

from ferrule.config.places import Places
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.operations import Prompt
from ferrule.contracts.text import encodable
from ferrule.features.instructions.files import folders_files
from ferrule.system.disk.updates import update
from ferrule.system.protected import real

_INIT = (
    "Draft AGENTS.md in the workspace: the instructions that a coding agent gets at the start of "
    "every session here. First look at the project: its README, build and CI files, layout, "
    "tests, and any instructions that it has for other agents. Then write, in under 100 lines, "
    "only what an agent could not quickly work out: the exact commands to set up, build, lint and "
    "run one test; how the main parts fit together; and conventions or traps that are particular "
    "to this project. State only what you saw in the files. If AGENTS.md exists, read it and "
    "improve it, keeping what is still true."
)


def init_prompt(wishes: str) -> Prompt:
    return Prompt(f"{_INIT}\n\n{wishes}".strip())


def projects_file(places: Places) -> Path:
    """The nearest one in use. A new `AGENTS.md` would take the place of some of them."""
    for folder in reversed(places.project_folders()):
        for path in folders_files(folder, is_home=False).main:
            if path.name != "CLAUDE.local.md":
                return path
    return places.workspace / "AGENTS.md"


async def append_line(path: Path, text: str) -> None:
    def change(before: bytes | None) -> bytes:
        old = before or b""
        if b"\0" in old:
            raise FerruleError(f"{path} is not UTF-8, so nothing was added. Save it as UTF-8.")
        end = b"\r\n" if b"\r\n" in old else b"\n"
        line = encodable(" ".join(text.removeprefix("- ").split())).encode()
        return old + (end if old and not old.endswith(b"\n") else b"") + b"- " + line + end

    await update(real(path), change)
