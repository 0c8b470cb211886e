"""Recognises the sandbox in a failed child's output, since the kernel tells us nothing."""

import os
import re

from ferrule.system.sandbox import SandboxSpec

_FILES = (
    r"Read-only file system|Permission denied|Operation not permitted|Device or resource busy|"
    r"\bE(ROFS|ACCES|PERM)\b"
)
_NETWORK = (
    r"(?i)network is unreachable|could(n't| not) (resolve|connect)|name resolution|failed to "
    r"connect|connection refused|permission denied|\bE(AI_AGAIN|NETUNREACH|CONNREFUSED|ACCES)\b"
)


def denial(output: str, spec: SandboxSpec) -> str:
    tail = output[-4_000:]
    causes = []
    if re.search(_FILES, tail) or _misses_hidden_file(tail, spec):
        causes.append(
            "The sandbox may be the cause: it hides most of the home folder, and allows writes "
            "only to the workspace (not its git or agent configuration) and $TMPDIR. "
            "FERRULE_SANDBOX_EXTRA_RO and FERRULE_SANDBOX_EXTRA_RW add paths."
        )
    if not spec.network and re.search(_NETWORK, tail):
        causes.append("The sandbox has no network, because FERRULE_SANDBOX_NET is off.")
    return " ".join(causes)


def _misses_hidden_file(output: str, spec: SandboxSpec) -> bool:
    """Under bubblewrap, what is hidden seems not to exist."""
    return any(
        os.path.lexists(spec.workspace / name)
        for line in output.splitlines()
        if re.search(r"No such file|not found|ENOENT|nonexistent|Cannot find", line)
        for name in re.findall(r"(?<![\w.])(?:\.\.)?/[^\s:'\"`,]+", line)
        if not name.startswith(("/bin/", "/usr/", f"{spec.workspace}/"))
    )
