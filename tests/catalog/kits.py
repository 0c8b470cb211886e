"""Writes plugins and marketplaces in Claude Code's layout."""

import shlex

from tests.catalog.registries import FAKE
from tests.support.user import write

GUARD = '#!/bin/sh\nif grep -q forbidden; then cat "$CLAUDE_PLUGIN_ROOT/why.txt" >&2; exit 2; fi\n'
GUARD_COMMAND = '"${CLAUDE_PLUGIN_ROOT}/hooks/guard"'


def hooks(event, command, **group):
    return {"hooks": {event: [{**group, "hooks": [{"type": "command", "command": command}]}]}}


def files(folder, contents):
    for name, content in contents.items():
        write(folder / name, content)
    return folder


def kit(folder, name="kit"):
    """One part of each kind. The server notes each start beside its own code."""
    run = f'echo x >> "$CLAUDE_PLUGIN_ROOT/starts"\nexec {shlex.join(FAKE)} search drop'
    write(folder / "hooks/guard", GUARD, 0o755)
    write(folder / "serve", f"#!/bin/sh\n{run}\n", 0o755)
    return files(
        folder,
        {
            ".claude-plugin/plugin.json": {"name": name, "description": "A kit.", "license": "MIT"},
            "skills/review/SKILL.md": f"The {name} way. Run ${{CLAUDE_PLUGIN_ROOT}}/serve now.",
            "commands/ship.md": "Ship $ARGUMENTS from ${CLAUDE_PLUGIN_ROOT}.",
            "agents/critic.md": "---\ndescription: Finds faults\n---\nYou are the critic.",
            "hooks/hooks.json": hooks("PreToolUse", GUARD_COMMAND, matcher="Read"),
            ".mcp.json": {"mcpServers": {"notes": {"command": "${CLAUDE_PLUGIN_ROOT}/serve"}}},
            "why.txt": "The kit forbids it.",
        },
    )


def marketplace(folder, *entries, **fields):
    listing = {"name": "shop", "plugins": list(entries), **fields}
    write(folder / ".claude-plugin/marketplace.json", listing)
    return folder
