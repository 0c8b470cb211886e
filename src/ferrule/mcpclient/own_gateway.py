"""Recognises Ferrule's gateway among the servers that a file names."""

import re
from collections.abc import Sequence

from ferrule.mcpclient.entry import ServerEntry

_ADDRESS = r"http://(127\.0\.0\.1|localhost):\d+/api/projects/[^/]+/mcp(\?|$)"


def runs_gateway(words: Sequence[str]) -> bool:
    """Also through `uvx ferrule`, `python -m ferrule` or `sh -c`."""
    line = " ".join(words)
    return "ferrule" in line and bool(re.search(r"(^|[ /])ferrule(@\S+)? (.* )?mcp serve\b", line))


def is_gateway(entry: ServerEntry) -> bool:
    return runs_gateway((entry.command, *entry.args)) or _is_daemon(entry)


def starts_this_gateway(entry: ServerEntry) -> bool:
    """False for the gateway of a project that the entry names by its absolute path."""
    is_elsewhere = re.search(r"(^| )(-w|--workspace)[ =]/", " ".join(entry.args))
    return is_gateway(entry) and not is_elsewhere


def _is_daemon(entry: ServerEntry) -> bool:
    return "/api/projects/" in entry.url and bool(re.match(_ADDRESS, entry.url))
