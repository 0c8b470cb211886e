"""What the next request holds, by source. Looking changes nothing."""

from collections import Counter

from msgspec import Struct

from ferrule.contracts.blocks import Block, TableBlock, TextBlock
from ferrule.contracts.messages import Message, Note, ToolResult
from ferrule.contracts.models import BYTES_PER_TOKEN, Request
from ferrule.core.history import size_of
from ferrule.core.prompt import RequestBuilder
from ferrule.core.tool_table import spec_size

_ROLES = {"user": "your messages", "assistant": "replies", "tool": "tool results"}


class Share(Struct, frozen=True):
    source: str
    bytes: int
    tokens: int


class ContextReport(Struct, frozen=True):
    model: str
    tier: str
    window: int
    bytes: int
    """The whole HTTP body."""
    tokens: int
    sources: list[Share]
    tools: list[str]
    window_assumed: bool = False
    capabilities: list[Share] = []
    """The same bytes by skill, server and plugin, largest first."""

    def blocks(self) -> tuple[Block, ...]:
        rows = [(s.source, f"{s.bytes:,}", f"{s.tokens:,}") for s in self.sources]
        rows.append(("whole request", f"{self.bytes:,}", f"{self.tokens:,}"))
        heading = f"{self.model}, tier {self.tier}, window {self.window:,} tokens"
        heading += " (a default)" if self.window_assumed else ""
        owned = tuple((s.source, f"{s.bytes:,}", f"{s.tokens:,}") for s in self.capabilities[:30])
        return (
            TextBlock(heading),
            TableBlock(("Source", "Bytes", "Tokens (estimated)"), tuple(rows)),
            *[TableBlock(("Of that", "Bytes", "Tokens (estimated)"), owned)] * bool(owned),
            TextBlock(f"Schemas sent: {', '.join(self.tools)}"),
        )


def report(requests: RequestBuilder) -> ContextReport:
    history, specs = requests.log.history, requests.tools.specs()
    if (system := requests.system_prompt) is not None:
        parts = {"all": system}
    else:
        parts, fitting = requests.fresh_prompt()
        specs += tuple(requests.tools.permitted()[name] for name in fitting)
    sizes = {f"system prompt: {name}": len(text.encode()) for name, text in parts.items()}
    sizes["tool schemas"] = sum(map(spec_size, specs))
    for message in history.messages:
        for part in message.parts:
            source = (part.key or "notes") if isinstance(part, Note) else _ROLES[message.role]
            sizes[source] = sizes.get(source, 0) + size_of(Message("user", "user", (part,)))
    request = Request("\n\n".join(parts.values()), tuple(history.messages), specs)
    body, model = len(requests.agent.provider.encode(request)), requests.agent.model
    shares = [Share(name, size, round(size / BYTES_PER_TOKEN)) for name, size in sizes.items()]
    tokens = round(body / BYTES_PER_TOKEN)
    names = [spec.name for spec in specs]
    owned = _by_capability(requests, request)
    return ContextReport(
        model.name,
        model.tier,
        model.window,
        body,
        tokens,
        shares,
        names,
        model.window_assumed,
        owned,
    )


def _by_capability(requests: RequestBuilder, request: Request) -> list[Share]:
    """A plugin's parts are named `PLUGIN:PART`, and count towards it too."""
    sizes: Counter[str] = Counter()
    for extension in requests.extensions:
        sizes.update(extension.shares(request.system))
    parts = [part for message in request.messages for part in message.parts]
    used = [(it.name, len(it.text.encode())) for it in parts if isinstance(it, ToolResult)]
    for name, size in (*used, *((it.name, spec_size(it)) for it in request.tools)):
        if (tool := requests.tools.find(name)) and tool.label.startswith("mcp:"):
            sizes[f"server {tool.group}"] += size
    for name, size in list(sizes.items()):
        if ":" in name:
            sizes[f"plugin {name.partition(' ')[2].partition(':')[0]}"] += size
    return [Share(name, size, round(size / BYTES_PER_TOKEN)) for name, size in sizes.most_common()]
