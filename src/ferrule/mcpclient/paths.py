"""Where each server's files are kept in the state folder."""

import hashlib
import re
from pathlib import Path


def log_path(state: Path, name: str) -> Path:
    return state / "mcp" / "logs" / f"{file_stem(name)}.log"


def tokens_path(state: Path, name: str) -> Path:
    """A folder. Within it, tokens are kept apart by the server's address."""
    return state / "mcp" / "oauth" / file_stem(name)


def file_stem(name: str, scope: str = "") -> str:
    mark = hashlib.sha256(ascii((name, scope)).encode()).hexdigest()[:16]
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:40]}-{mark}"
