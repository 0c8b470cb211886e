"""The layouts that a plugin can have. Supporting another is one more entry in `FORMATS`."""

from collections.abc import Callable, Mapping

from msgspec import Struct

from ferrule.config.document import parse_document
from ferrule.contracts.messages import Json


class PluginFormat(Struct, frozen=True, kw_only=True):
    """Where a format keeps each thing, as paths from the plugin's root."""

    manifest: str
    read: Callable[[str, str], Json]
    """Takes a manifest's text and path. Gives its fields, under the keys that Claude Code uses."""
    hooks: str
    servers: str
    lacking: Mapping[str, tuple[str, str]]
    """Its parts that have no effect here, by manifest key: the usual place, and why."""


CLAUDE = PluginFormat(
    manifest=".claude-plugin/plugin.json",
    read=lambda text, path: parse_document(text, path).value,
    hooks="hooks/hooks.json",
    servers=".mcp.json",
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
FORMATS = (CLAUDE,)


def format_of(has: Callable[[str], bool]) -> PluginFormat | None:
    """The first format whose manifest a folder has."""
    return next((it for it in FORMATS if has(it.manifest)), None)
