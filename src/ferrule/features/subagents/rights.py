"""From the tools that an agent's file names to those of this session."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from msgspec.structs import replace

from ferrule.contracts.tools import Tool
from ferrule.policy.claude_names import all_names
from ferrule.skillfile.prompts import AgentFile


def with_own_servers(file: AgentFile, plugin: str, known: Sequence[Tool]) -> AgentFile:
    """A plugin's agent may name the tools of that plugin's servers without any prefix."""
    own = [it for it in known if it.label.startswith(f"mcp:{plugin}:")]

    def whole(names: Sequence[str]) -> tuple[str, ...]:
        meant = (
            [it.name for it in own if it.label.endswith(f":{name}")] or [name] for name in names
        )
        return tuple(name for them in meant for name in them)

    return replace(file, tools=file.tools and whole(file.tools), disallowed=whole(file.disallowed))


def tool_names(file: AgentFile, known: Sequence[Tool]) -> tuple[str, ...] | None:
    """None stands for all."""
    if file.tools is None and not file.disallowed:
        return None
    wanted = (*(file.tools or ()), *(["load_skill"] if file.skills else ()))
    allowed = known if file.tools is None else [it for it in known if _is_named(it, wanted)]
    return tuple(dict.fromkeys(it.name for it in allowed if not _is_named(it, file.disallowed)))


def unsupported(file: AgentFile, known: Sequence[Tool]) -> list[str]:
    """What the file says to no effect."""
    tools = file.tools or ()
    own = [it for it in tools if not it.startswith("mcp__")]
    lacking = [it for it in own if not any(_is_named(tool, [it]) for tool in known)]
    narrowed = [it for it in tools if "(" in it and it not in lacking]
    return [
        *file.unsupported,
        *(f"the tool {it}" for it in lacking),
        *(f"the brackets of {it}" for it in narrowed),
    ]


def _is_named(tool: Tool, written: Iterable[str]) -> bool:
    names = [name.lower() for name in all_names(tool)]
    patterns = [it.partition("(")[0].strip().lower() for it in written]
    patterns += [f"{it}__*" for it in patterns if it.startswith("mcp__")]
    return any(fnmatchcase(name, pattern) for pattern in patterns for name in names)
