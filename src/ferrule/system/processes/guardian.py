"""Ends every child's process group if this process dies, SIGKILL included.

A shell blocks on a pipe whose write end only we hold, so the kernel itself tells it of our death.
"""

import atexit
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

KEEP_MARK = ".ferrule-keep"
"""A folder that holds this file is not removed after all."""

# Each `groups` line replaces the last. A line cut short by our death fails `read` and is ignored.
_WATCHER = f"""
trap '' HUP INT TERM
groups=
while read -r kind value; do
    case $kind in
        groups) groups=$value ;;
        folder) set -- "$@" "$value" ;;
    esac
done
if [ -n "$groups" ]; then
    for group in $groups; do kill -s TERM -- "-$group"; done
    sleep 1
    for group in $groups; do kill -s KILL -- "-$group"; done
fi
for folder; do [ -e "$folder/{KEEP_MARK}" ] || rm -rf -- "$folder"; done
"""


class _Guardian:
    def __init__(self) -> None:
        self._groups: set[int] = set()
        self._watcher: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def watch(self, group: int) -> None:
        with self._lock:
            self._groups.add(group)
            self._send()

    def release(self, group: int) -> None:
        with self._lock:
            self._groups.discard(group)
            self._send()

    def remove_at_exit(self, folder: Path) -> None:
        # The watcher would take the start of a name with a line break for another folder.
        if b"\n" not in bytes(folder):
            with self._lock:
                self._send(b"folder %s\n" % bytes(folder))

    def _send(self, extra: bytes = b"") -> None:
        if self._watcher is None or self._watcher.poll() is not None:
            self._watcher = _start_watcher()
        assert self._watcher.stdin
        self._watcher.stdin.write(extra + f"groups {' '.join(map(str, self._groups))}\n".encode())


def _start_watcher() -> "subprocess.Popen[bytes]":
    watcher = subprocess.Popen(
        ["/bin/sh", "-c", _WATCHER, "ferrule-guardian"],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env={"PATH": "/usr/bin:/bin:/run/current-system/sw/bin"},
        start_new_session=True,
    )
    atexit.register(_dismiss, watcher)
    return watcher


def _dismiss(watcher: "subprocess.Popen[bytes]") -> None:
    """Reaps the watcher at an orderly exit, since a container's first process may not."""
    with suppress(subprocess.TimeoutExpired):
        watcher.communicate(timeout=2)


guardian = _Guardian()
