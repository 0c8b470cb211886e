"""Recognises the sandbox in a failed child's output, since the kernel tells us nothing."""

import os
import re
from pathlib import Path

from ferrule.system.sandbox.view import View

_FILES = (
    r"Read-only file system|Permission denied|Operation not permitted|Device or resource busy|"
    r"\bE(ROFS|ACCES|PERM)\b|does not appear to be a git repository|Host key verification failed"
)
_NETWORK = (
    r"(?i)network is unreachable|could(n't| not) (resolve|connect)|name resolution|failed to "
    r"connect|connection refused|permission denied|\bE(AI_AGAIN|NETUNREACH|CONNREFUSED|ACCES)\b|"
    r"\(from versions: none\)|dns error|dial (tcp|udp)"
)
_DESKTOP = (
    r"(?i)\bg?d-?bus|could not connect: |(failed|unable) to (show|send) notification|"
    r"(can't|cannot|unable to) open display|wayland (server|display)|pa_context_connect"
)


def denial(output: str, workspace: Path, view: View, *, is_cut: bool) -> str:
    """With `is_cut`, the user has turned the network off."""
    tail = output[-4_000:]
    causes = []
    if re.search(_FILES, tail) or _misses_hidden_path(tail, workspace, view):
        causes.append(
            "The sandbox may be the cause: it hides most of the home folder, and allows writes "
            "only to the workspace (not its git or agent configuration) and $TMPDIR. "
            "/add-dir, FERRULE_SANDBOX_EXTRA_RO and FERRULE_SANDBOX_EXTRA_RW add paths."
        )
    if re.search(_DESKTOP, tail):
        causes.append(
            "The sandbox may be the cause: it hides the desktop's bus, display and sound, since "
            "a program could leave the sandbox through them."
        )
    if (is_cut or (view.network == "loopback" and not view.hosts)) and re.search(_NETWORK, tail):
        cause = "because FERRULE_SANDBOX_NET is off" if is_cut else "unless it sets network: true"
        causes.append(f"The sandbox gives the command no network, {cause}.")
    elif view.network == "loopback" and re.search(_NETWORK, tail):
        causes.append("The sandbox has its own localhost, and reaches only the allowed hosts.")
    return " ".join(causes)


def _misses_hidden_path(output: str, workspace: Path, view: View) -> bool:
    """Under bubblewrap, a hidden file or folder seems not to exist."""
    named = [
        workspace / name
        for line in output.splitlines()
        if re.search(r"No such file|not found|ENOENT|nonexistent|Cannot find", line)
        for name in re.findall(r"(?<![\w.])(?:\.\.)?/[^\s\0:'\"`,]+", line)
    ]
    return any(
        os.path.lexists(path if len(path.parts) < 3 else path.parent) and not view.shows(path)
        for path in named
    )
