"""Offers a project's granted tools and its skills to other agents, as one MCP server.

`stdio` and the daemon carry the messages, a `Conversation` speaks the protocol with one client, and
all conversations of a project share one `Gateway`, whose session judges and records each call.
"""
