"""Finds a syntax error in a file's text. None of the text is run."""

import re
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress

from ferrule.contracts.errors import ToolError
from ferrule.system.spawner import Access, Spawner

_SECONDS = 10
_BASH = (("bash", "-O", "extglob", "-n"),)
_MODULE = ("node", "--input-type=module", "--check")
_SCRIPT = ("node", "--input-type=commonjs", "--check")
_PROGRAMS: dict[str, tuple[tuple[str, ...], ...]] = {
    ".sh": _BASH,
    ".bash": _BASH,
    ".mjs": (_MODULE,),
    ".cjs": (_SCRIPT,),
    ".js": (_SCRIPT, _MODULE),
}
"""Each reads the text from stdin. It is sound if any of them accepts it."""


def _python(text: str) -> None:
    import ast

    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(text)
    except SyntaxError as error:
        version = f"{sys.version_info.major}.{sys.version_info.minor}"
        raise ValueError(f"line {error.lineno}: {error.msg} (for Python {version})") from None


def _json(text: str) -> None:
    import json

    json.loads(text)


def _toml(text: str) -> None:
    import tomllib

    tomllib.loads(text)


def _yaml(text: str) -> None:
    import yaml

    try:
        list(yaml.parse(text, yaml.SafeLoader))
    except yaml.YAMLError as error:
        words = str(error).replace('in "<unicode string>",', "at").split()
        raise ValueError(" ".join(words)) from None


_PARSERS: dict[str, Callable[[str], None]] = {
    **dict.fromkeys((".py", ".pyi"), _python),
    **dict.fromkeys((".json", ".ipynb"), _json),
    **dict.fromkeys((".yaml", ".yml"), _yaml),
    ".toml": _toml,
}


def is_known(suffix: str) -> bool:
    return suffix in _PARSERS or suffix in _PROGRAMS


async def error_in(text: str, suffix: str, spawner: Spawner) -> str:
    """Empty if there is none, or if it cannot be told."""
    if parse := _PARSERS.get(suffix):
        try:
            with suppress(RecursionError, MemoryError):
                parse(text)
        except ValueError as error:
            return str(error)
        return ""
    complaint = ""
    for argv in _PROGRAMS[suffix]:
        try:
            done = await spawner.run(
                argv,
                input=text.encode(),
                timeout=_SECONDS,
                access=Access(read_only=True, network="off"),
                minimal_env=True,
            )
        except ToolError:
            return ""
        if not done.code or "syntax" not in done.stderr.lower():
            return ""
        complaint = re.split(r"\n\s+at ", done.stderr)[0].replace("[stdin]:", "line ").strip()
    return complaint
