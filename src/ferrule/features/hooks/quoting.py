"""Keeps a folder's variable in a hook's command line one word, whatever its path holds."""

import re
import shlex
from collections.abc import Mapping

_TOKEN = r"""(?s)\\.|\$\(|["'()]|\$\{(\w+)\}|\$(\w+)"""


def with_folders_quoted(command: str, folders: Mapping[str, str]) -> str:
    """Authors write `${CLAUDE_PLUGIN_ROOT}/x` bare, or in either kind of quotes."""
    opened = [""]

    def quoted(token: re.Match[str]) -> str:
        text, name, within = token[0], token[1] or token[2], opened[-1]
        if name in folders:
            if within == "'":
                return f"""'"{text}"'""" if re.match(r"\$\{(CLAUDE_)?PLUGIN_", text) else text
            is_safe = within == '"' or shlex.quote(folders[name]) == folders[name]
            return text if is_safe else f'"{text}"'
        if text == within:
            opened.pop()
        elif within != "'" and (text == "$(" or (within != '"' and text in ("'", '"', "("))):
            opened.append(")" if text.endswith("(") else text)
        return text

    return re.sub(_TOKEN, quoted, command)
