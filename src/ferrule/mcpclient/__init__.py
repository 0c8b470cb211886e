"""MCP servers: their configuration, what they offer, and connections to them.

`peer` is JSON-RPC for either side, `client` is our side of MCP, and `stdio` and `streams` carry
them. The MCP SDK takes a second to import, and only `oauth` uses it.
"""

from ferrule.mcpclient.definitions import (
    AssignedServer,
    Definitions,
    OfferedItem,
    PromptDefinition,
    ToolDefinition,
    wire_name,
)
from ferrule.mcpclient.entry import (
    GATES,
    Permission,
    ServerEntry,
    Variables,
    parse_allow_tools,
    variables,
)
from ferrule.mcpclient.forms import parse_servers
from ferrule.mcpclient.listener import Listener, ServerError, SessionLost
from ferrule.mcpclient.opening import connect, open_connection
from ferrule.mcpclient.review import describe, describe_changes

__all__ = [
    "GATES",
    "AssignedServer",
    "Definitions",
    "Listener",
    "OfferedItem",
    "Permission",
    "PromptDefinition",
    "ServerEntry",
    "ServerError",
    "SessionLost",
    "ToolDefinition",
    "Variables",
    "connect",
    "describe",
    "describe_changes",
    "open_connection",
    "parse_allow_tools",
    "parse_servers",
    "variables",
    "wire_name",
]
