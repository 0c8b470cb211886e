"""Advice is written for the command line. In an open session, a flag cannot be given."""

import re

_IN_A_SESSION = {
    "use --continue": "send a message to go on",
    "with --continue": "with a message",
    "with --resume and": "with /resume and",
    "--gate": "/gate",
    "--model": "/model",
    "--base-url": "`base_url` in config.toml",
    "--max-cost": "`max_cost` in config.toml",
    "--max-steps": "`max_steps` in config.toml",
    "--timeout": "`timeout` in config.toml",
}


def without_flags(advice: str) -> str:
    """Names the slash command or the setting in place of each flag. Quoted code stays."""
    pattern = rf"`[^`]*`|(?<!\S)(?:{'|'.join(_IN_A_SESSION)})(?![\w=-])"
    return re.sub(pattern, lambda found: _IN_A_SESSION.get(found[0], found[0]), advice)
