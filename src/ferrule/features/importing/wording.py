"""What every front end says of an import."""

from collections.abc import Sequence

from ferrule.config.other_agents import AGENTS
from ferrule.contracts.blocks import Block, TextBlock
from ferrule.contracts.text import count
from ferrule.features.importing.importer import FoundSetup, ImportItem
from ferrule.features.importing.undo import Adopted

*_FIRST, _LAST = (it.title for it in AGENTS.values())
NOTHING = f"Nothing to import from {', '.join(_FIRST)} or {_LAST}."


def describe(item: ImportItem) -> str:
    """All of what would run or be allowed, so it is not cut."""
    marks: list[str] = [item.kind, *([item.state] if item.state != "new" else [])]
    marks += [f"remove it as {item.import_id}"] if item.import_id not in ("", item.id) else []
    marks += [f"only in {item.project}"] if item.project else []
    marks += ["works already; this makes a copy"] if item.in_place and item.state == "new" else []
    return "\n    ".join(
        filter(None, [f"  {item.id} ({', '.join(marks)})", item.summary, item.note])
    )


def overview(found: FoundSetup) -> list[Block]:
    blocks: list[Block] = []
    for file, idle in found.files.items():
        lines = [describe(item) for item in found.items if item.file == file]
        lines += [f"  Not supported: {', '.join(idle)}"] if idle else []
        blocks += [TextBlock("\n".join([file, *lines]), "text")] if lines else []
    return [*blocks, *map(TextBlock, found.faults)] or [TextBlock(NOTHING)]


def removal(gone: Sequence[Adopted]) -> str:
    text = f"Removed {', '.join(it.id for it in gone)} from the config folder."
    return text + " The rules end at the next start." * any(it.kind == "rules" for it in gone)


def outcome(adopted: Sequence[ImportItem], mcp_command: str = "ferrule mcp") -> str:
    if not adopted:
        return "Nothing was imported."
    text = f"Imported {count(len(adopted), 'item')} into the config folder."
    if servers := list(dict.fromkeys(it.name for it in adopted if it.kind == "server")):
        text += (
            f" A server's tools still need approval, as in `{mcp_command} approve {servers[0]}`."
        )
    if any(it.kind == "rules" for it in adopted):
        text += " The rules hold from the next start."
    return text
