"""What `/hooks` and `ferrule doctor` say of the hooks."""

from collections.abc import Iterator, Sequence

from ferrule.contracts.blocks import Block, TableBlock, TextBlock
from ferrule.contracts.extension import Finding
from ferrule.contracts.text import count
from ferrule.contracts.tools import Tool
from ferrule.features.hooks.matchers import idle_matchers
from ferrule.features.hooks.sources import HookSources
from ferrule.skillfile.hook import Hook

LIMIT = (
    "Hooks run in the sandbox, where they can write only the workspace (not .claude/ or .git's "
    "settings). FERRULE_SANDBOX_EXTRA_RW adds paths."
)


def findings(sources: HookSources, tools: Sequence[Tool], *, confined: bool) -> Iterator[Finding]:
    hooks = sources.current()
    for source in sources.all:
        file, state = source.file, "held" if source.held else "read"
        text = f"{source.name}: {state}, {count(len(file.hooks), 'hook')}."
        if file.unsupported:
            keys = ", ".join(dict.fromkeys(file.unsupported))
            yield Finding("hooks", "warning", f"{text} Partly unsupported. No effect: {keys}.")
        elif file.hooks:
            yield Finding("hooks", "warning" if source.held else "info", text)
        yield from (Finding("hooks", "warning", it) for it in file.faults if source.held)
    yield from (Finding("hooks", "warning", fault) for fault in _faults(sources, hooks, tools))
    if confined and any(hook.claude for hook in hooks):
        yield Finding("hooks", "info", LIMIT)


def listing(sources: HookSources, tools: Sequence[Tool]) -> list[Block]:
    hooks = sources.current()
    rows = tuple((it.event, it.matcher, it.command_line, str(it.file)) for it in hooks)
    blocks: list[Block] = (
        [TableBlock(("event", "matcher", "command", "file"), rows)] if rows else []
    )
    blocks += [TextBlock(fault) for fault in _faults(sources, hooks, tools)]
    for held in (source.held for source in sources.all if source.held):
        blocks.append(TextBlock(f"{sources.describe(held)} Review it: /hooks trust"))
    return blocks or [TextBlock("No hooks. They go in .ferrule/hooks.json.")]


def _faults(sources: HookSources, hooks: Sequence[Hook], tools: Sequence[Tool]) -> list[str]:
    return [*sources.faults, *(text for _, text in idle_matchers(hooks, tools))]
