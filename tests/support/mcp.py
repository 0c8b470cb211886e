"""Sets up the fake MCP server of `mcp_server.py`, which also describes a spec's keys."""

import json
import sys
from pathlib import Path

from tests.support.mcp_server import tool
from tests.support.user import write

SERVER = Path(__file__).with_name("mcp_server.py")

__all__ = ["SERVER", "FakeServer", "configure", "simple_entry", "tool"]


def simple_entry(*tools):
    """An entry of mcp.json for a server whose tools answer "NAME ARGUMENTS"."""
    return {"command": sys.executable, "args": ["-IS", str(SERVER), *tools]}


class FakeServer:
    """`FakeServer(user.home, "notes", tools=[tool("search")])`. A tool may be just a name."""

    def __init__(self, folder, name="notes", **spec):
        self.name = name
        self.folder = folder / f"{name}.server"
        """Its entry names this, so an install proposes that a confined server may write there."""
        self.path = self.folder / "spec.json"
        self.entry = simple_entry(str(self.folder))
        self._journal = self.folder / "journal"
        self._spec = {"journal": str(self._journal)}
        self.change(**spec)

    def change(self, **spec):
        """Also takes effect in a server that is running."""
        self._spec |= spec
        tools = [tool(it) if isinstance(it, str) else it for it in self._spec.get("tools", [])]
        write(self.path.with_suffix(".new"), self._spec | {"tools": tools}).replace(self.path)

    def heard(self, method=None):
        """The messages that it got. A start is the method "start", with a `pid`."""
        lines = self._journal.read_text().split("\n")[:-1] if self._journal.exists() else []
        return [it for it in map(json.loads, lines) if method in (None, it.get("method"))]

    @property
    def calls(self):
        return [message["params"]["name"] for message in self.heard("tools/call")]


def configure(user, *servers, **entries):
    """Writes the user's mcp.json."""
    entries = {server.name: server.entry for server in servers} | entries
    return write(user.config_dir / "mcp.json", {"mcpServers": entries})
