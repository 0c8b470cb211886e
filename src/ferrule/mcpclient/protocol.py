"""The revisions of MCP, and the names and error codes that both of its sides use."""

HANDSHAKE_REVISIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
"""These begin with `initialize`. The newest is last."""
STATELESS_REVISION = "2026-07-28"
"""It has no handshake: each request says in its `_meta` who sends it."""

REVISION_KEY = "io.modelcontextprotocol/protocolVersion"
CLIENT_KEY = "io.modelcontextprotocol/clientInfo"
CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
SERVER_KEY = "io.modelcontextprotocol/serverInfo"
SUBSCRIPTION_KEY = "io.modelcontextprotocol/subscriptionId"

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
HEADER_MISMATCH = -32020
UNSUPPORTED_REVISION = -32022

CANCELLED = "notifications/cancelled"
PROGRESS = "notifications/progress"
LISTEN = "subscriptions/listen"
