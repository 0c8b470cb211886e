"""What a server offers, and the hashes that approvals are tied to."""

import hashlib
import json
import re
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct, field
from msgspec.structs import replace

from ferrule.contracts.messages import Json, Value
from ferrule.contracts.plain_json import table
from ferrule.mcpclient.entry import Permission, ServerEntry

MAX_DEPTH = 64


class ToolDefinition(Value, frozen=True):
    name: str
    description: str
    schema: Json
    digest: str
    details: Json = field(default_factory=dict)
    """Its title, output schema and annotations, which are pinned but grant nothing."""
    hidden: bool = False
    """Its server keeps it for an app of its own, and no model may have it."""
    asks: bool = False
    """Its server wants a person to agree to each call. Neither mark is pinned: both only narrow."""

    @classmethod
    def of(cls, listed: Json) -> "ToolDefinition":
        """From an entry of `tools/list`. Raises `ValueError` if it is nested too deeply."""
        details = {k: listed[k] for k in ("title", "outputSchema", "annotations") if listed.get(k)}
        told = (listed["name"], listed.get("description") or "", listed["inputSchema"])
        seen_by = table(listed, "_meta", "ui").get("visibility")
        return cls(
            *told,
            digest(dict(enumerate((*told, details)))),
            details,
            hidden=isinstance(seen_by, list) and "model" not in seen_by,
            asks=table(listed, "_meta").get("anthropic/requiresUserInteraction") is True,
        )


class PromptDefinition(Value, frozen=True):
    name: str
    description: str
    arguments: tuple[Json, ...]
    """Each has a `name`, and may have a `description` and `required`."""
    digest: str

    @classmethod
    def of(cls, listed: Json) -> "PromptDefinition":
        told = (
            listed["name"],
            listed.get("description") or "",
            tuple(listed.get("arguments") or ()),
        )
        return cls(*told, digest(dict(enumerate(told))))


class SkillDefinition(Value, frozen=True):
    uri: str
    frontmatter: Json
    files: dict[str, tuple[str, int]]
    """Each one's digest and size, by its path from the skill's folder."""
    digest: str


class OfferedItem(Struct, frozen=True):
    """One thing that a server offers."""

    kind: Literal["tool", "prompt", "skill", "instructions", "resources"]
    name: str = ""

    def __str__(self) -> str:
        return (
            self.kind if self.kind in ("instructions", "resources") else f"{self.kind} {self.name}"
        )


class Definitions(Value, frozen=True):
    tools: dict[str, ToolDefinition] = field(default_factory=dict)
    prompts: dict[str, PromptDefinition] = field(default_factory=dict)
    instructions: str = ""
    resources: bool = False
    """Whether it has any to list and read. They are data, like results, and are not pinned."""
    skills: dict[str, SkillDefinition] = field(default_factory=dict)

    def items(self) -> dict[OfferedItem, str]:
        """All that is pinned, each with its SHA-256."""
        found = {OfferedItem("tool", name): tool.digest for name, tool in self.tools.items()}
        found |= {
            OfferedItem("prompt", name): prompt.digest for name, prompt in self.prompts.items()
        }
        found |= {OfferedItem("skill", name): it.digest for name, it in self.skills.items()}
        if self.instructions:
            found[OfferedItem("instructions")] = digest(self.instructions)
        return found

    def digests(self) -> dict[str, str]:
        """As they are stored: by `tool NAME`, `prompt NAME`, `skill NAME` and `instructions`."""
        return {str(item): mark for item, mark in self.items().items()}

    @property
    def digest(self) -> str:
        """Of all that is pinned."""
        return digest(self.digests())

    def only(self, tools: Container[str] | None) -> "Definitions":
        """With these tools alone. None keeps them all."""
        if tools is None:
            return self
        return replace(self, tools={n: tool for n, tool in self.tools.items() if n in tools})


class AssignedServer(Struct, frozen=True):
    """A catalog server, as one project has it."""

    name: str
    entry: ServerEntry
    approved: str
    """The digest of what was granted. With another, the server is started afresh."""
    allow: Mapping[str, Permission]
    """The granted tools."""
    explicit: bool
    """The grant was a list of names, and not a permission for every tool."""
    project: Path
    """The workspace, or the folder above it that has assigned the server."""
    owner: str = ""
    """Names its project and its package, to which its private home folder belongs."""
    own_folders: tuple[Path, ...] = ()
    """Hold its code and its data."""


def digest(value: Any) -> str:
    """A SHA-256 that neither key order nor list order changes."""
    return hashlib.sha256(_canonical(value, MAX_DEPTH).encode()).hexdigest()


def _canonical(value: Any, depth: int) -> str:
    if not depth:
        raise ValueError(f"it is nested deeper than {MAX_DEPTH} levels")
    if isinstance(value, dict):
        pairs = (f"{json.dumps(key)}:{_canonical(it, depth - 1)}" for key, it in value.items())
        return "{" + ",".join(sorted(pairs)) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(sorted(_canonical(it, depth - 1) for it in value)) + "]"
    return json.dumps(value)


def wire_name(server: str, tool: str) -> str:
    """`mcp__SERVER__TOOL`, with a hash of the two where that would be illegal or ambiguous.

    It depends on no other tool, so it stays the same when a server's list changes.
    """
    plain = f"mcp__{server}__{tool}"
    if re.fullmatch(r"[^:_]+:[^:_]+", server):  # As a plugin's own agents and hooks name it.
        plain = f"mcp__plugin_{server.replace(':', '_')}__{tool}"
    legal = re.fullmatch(r"[A-Za-z0-9_-]{1,64}(?<!_x[0-9a-f]{8})", plain)
    if legal and "__" not in f"{server}_":
        return plain
    mark = hashlib.sha256(json.dumps([server, tool]).encode()).hexdigest()[:8]
    return re.sub(r"[^A-Za-z0-9_-]", "_", f"mcp__{server[:20]}__{tool}")[:54] + f"_x{mark}"
