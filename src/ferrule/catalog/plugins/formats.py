"""The layouts that a plugin can have. Supporting another is one more entry in `FORMATS`."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ferrule.catalog.plugins import agent_plugins, dialects
from ferrule.contracts.messages import Json


class PluginFormat(Struct, frozen=True, kw_only=True):
    """Where a format keeps each thing, as paths from the plugin's root, and how it is read.

    Each reader gives what Claude Code would have written, or raises `FerruleError`.
    """

    manifest: str
    hooks: tuple[str, ...] = ("hooks/hooks.json",)
    servers: tuple[str, ...] = (".mcp.json",)
    lacking: Mapping[str, tuple[str, str]]
    """Its parts that have no effect here, by manifest key: the usual place, and why."""
    read: Callable[[Json], Json] = dict
    """Takes the manifest."""
    servers_in: Callable[[Json], object] = lambda file: file.get("mcpServers", file)
    server: Callable[[Any, Path, Json], Any] = lambda raw, _root, _manifest: raw
    hook_text: Callable[[str, Path], str] = lambda text, _root: text


CLAUDE = PluginFormat(
    manifest=".claude-plugin/plugin.json",
    lacking={
        "lspServers": (".lsp.json", "language servers are not supported"),
        "outputStyles": ("output-styles", "output styles are not supported"),
        "workflows": ("workflows", "workflow scripts are not supported"),
        "themes": ("themes", "themes are not supported"),
        "monitors": ("monitors/monitors.json", "monitors are not supported"),
        "settings": ("settings.json", "a plugin cannot change settings"),
        "bin": ("bin", "its programs are not put on the PATH"),
        "userConfig": ("", "options are not asked for, so ${user_config.…} is not filled in"),
        "channels": ("", "channels are not supported"),
        "dependencies": ("", "the plugins that it needs are not installed with it"),
        "experimental": ("", "experimental parts are not supported"),
    },
)
PORTABLE = PluginFormat(
    manifest="plugin.json",
    hooks=(),
    servers=("mcp.json",),
    lacking={
        name: (name, "an Agent Plugin has only skills/ and mcp.json")
        for name in ("commands", "agents", "hooks", "hooks.json", ".lsp.json")
    },
    read=agent_plugins.read_manifest,
    servers_in=agent_plugins.servers_in,
    server=agent_plugins.server,
)
CODEX = PluginFormat(
    manifest=".codex-plugin/plugin.json",
    hooks=("hooks/hooks.json", "hooks.json"),
    lacking={"apps": (".app.json", "ChatGPT's connectors work only there")},
    server=dialects.codex_server,
    hook_text=dialects.codex_hooks,
)
GEMINI = PluginFormat(
    manifest="gemini-extension.json",
    servers=(),
    lacking={
        "excludeTools": ("", "a plugin cannot take tools away. Write them as deny rules"),
        "policies": ("policies", "a plugin cannot set rules. Write them in config.toml"),
        "themes": ("", "themes are not supported"),
        "plan": ("", "a plugin cannot change settings"),
        "migratedTo": ("", "it has moved. Install it from there"),
    },
    server=dialects.gemini_server,
    hook_text=dialects.gemini_hooks,
)
FORMATS = (CLAUDE, PORTABLE, CODEX, GEMINI)
"""A package often has several manifests. The first one counts."""

COPILOT = replace(CLAUDE, manifest=PORTABLE.manifest)
"""Copilot CLI keeps Claude Code's manifest at the top, with no `$schema`."""


def formats_of(has: Callable[[str], bool]) -> list[PluginFormat]:
    """Those whose manifest a folder has. Many programs have a `plugin.json`, so it needs a part."""
    found = [it for it in FORMATS if has(it.manifest)]
    return [it for it in found if it is not PORTABLE or has("skills") or has("mcp.json")]


def format_of(has: Callable[[str], bool]) -> PluginFormat | None:
    return next(iter(formats_of(has)), None)
