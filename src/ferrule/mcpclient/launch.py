"""Completes an expanded entry with its `envFile` and `headersHelper`, and picks its sandbox."""

import os
import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ferrule.config.files import read_text
from ferrule.config.places import Places
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.text import one_line
from ferrule.mcpclient.entry import ServerEntry
from ferrule.mcpclient.literals import literal_secrets
from ferrule.system.secrets.secret_names import has_secret_name
from ferrule.system.secrets.secret_values import secrets_in
from ferrule.system.spawner import Access, Spawner

HELPER_SECONDS = 10
SANDBOX_HINT = ' It ran in the sandbox, which "sandbox": false turns off.'

_ASSIGNMENT = r"""(?mx) ^[ \t]*+ (?:export[ \t]++)? ([\w.-]++) [ \t]*+ [=:] [ \t]*+
    (?: "((?:[^"\\]|\\.)*+)" | '([^']*+)' | ([^\n]*+) )"""
_ESCAPES = {"n": "\n", "r": "\r", '"': '"', "\\": "\\"}


async def completed(
    name: str, entry: ServerEntry, places: Places, spawner: Spawner, hide: Callable[[str], None]
) -> ServerEntry:
    """The entry with all of its variables and headers. `hide` gets each secret among them."""
    if entry.env_file and entry.type == "stdio":
        text = read_text(places.resolve(entry.env_file))
        for secret in secrets_in(".env", text):
            hide(secret)
        entry = replace(entry, env=parse_env_file(text) | entry.env)
    if entry.headers_helper and entry.type != "stdio":
        made = await _run_helper(name, entry, places, spawner)
        for secret in literal_secrets(made):
            hide(secret)
        kept = {k: v for k, v in entry.headers.items() if k.lower() not in map(str.lower, made)}
        entry = replace(entry, headers=kept | made)
    return entry


def parse_env_file(text: str) -> dict[str, str]:
    """`NAME=value` on each line. A quoted value may take several, and nothing is expanded."""
    return {
        name: re.sub(r"\\(.)", lambda it: _ESCAPES.get(it[1], it[0]), double)
        or single
        or re.split(r"(?:^|\s)#", bare)[0].strip()
        for name, double, single, bare in re.findall(_ASSIGNMENT, text)
    }


def access_for(entry: ServerEntry, argv: Sequence[str], cwd: Path, places: Places) -> Access | None:
    """The sandbox of a server's command. By default, only what the model could edit gets one."""
    # Variables such as NODE_OPTIONS run code too. The model cannot write a secret file unasked.
    is_open = entry.env_file and not has_secret_name(entry.env_file)
    named = [*argv, str(places.resolve(entry.env_file))] if is_open else argv
    wanted = _names_file(named, cwd, places.workspace) if entry.sandbox is None else entry.sandbox
    # The server's project may lie above the folder that the session was started in.
    return Access(read=(places.workspace,)) if wanted else None


async def _run_helper(
    name: str, entry: ServerEntry, places: Places, spawner: Spawner
) -> dict[str, str]:
    argv, cwd = ["/bin/sh", "-c", entry.headers_helper], places.workspace
    told = {
        "CLAUDE_CODE_MCP_SERVER_NAME": name,
        "CLAUDE_CODE_MCP_SERVER_URL": entry.url,
        "CLAUDE_PROJECT_DIR": str(cwd),
    }
    as_run = re.sub(r'"?\$\{?CLAUDE_PROJECT_DIR\}?"?', ".", entry.headers_helper)
    access = access_for(entry, [as_run], cwd, places)
    done = await spawner.run(argv, timeout=HELPER_SECONDS, access=access, env=told, cwd=cwd)
    if done.code == 0:
        try:
            return msgspec.json.decode(done.stdout, type=dict[str, str])
        except msgspec.DecodeError:  # What it printed is not shown, since that may hold a key.
            raise FerruleError("its headersHelper did not print a JSON object of texts.") from None
    fault = f"exited with status {done.code}" if done.code else f"took over {HELPER_SECONDS} s"
    said = f": {one_line(done.stderr, 300).rstrip('.')}" if done.stderr.strip() else ""
    hint = SANDBOX_HINT if access and spawner.confines() else ""
    raise FerruleError(f"its headersHelper {fault}{said}.{hint}")


def _names_file(argv: Sequence[str], cwd: Path, workspace: Path) -> bool:
    """Whether the command runs something of the workspace's, which the model could edit."""
    words = [part.strip("'\";") for word in argv for part in (word, *word.split())]
    names = [word.rpartition("=")[2] for word in words]
    for flag, module in pairwise(words):
        if flag == "-m":
            names += [module.replace(".", "/") + end for end in (".py", "/__main__.py")]
    paths = [os.path.normpath(cwd / name) for name in names]
    return any(
        os.path.isfile(path) and Path(form).is_relative_to(workspace)  # noqa: PTH113
        for path in paths
        for form in (path, os.path.realpath(path))
    )
