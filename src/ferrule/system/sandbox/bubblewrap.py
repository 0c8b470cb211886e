"""The bubblewrap backend: a mount namespace that holds only what the view grants."""

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ferrule.system.processes.environment import SYSTEM_PATH
from ferrule.system.sandbox.backend import Launch, Started, from_restricted_thread
from ferrule.system.sandbox.landlock import hide_abstract_sockets
from ferrule.system.sandbox.remedies import NOT_INSTALLED
from ferrule.system.sandbox.view import View, below, within

if TYPE_CHECKING:
    from ferrule.system.network.namespace import Namespace
    from ferrule.system.sandbox.loopback import Loopback

MOST_HIDDEN = 1_000
"""Files. Each is a mount, and the time to start grows with the square of their number."""

_TMP = Path("/tmp")


class Bubblewrap:
    name = "bubblewrap"
    hides_files = True
    has_own_tmp = True

    def __init__(self, program: str, env: Mapping[str, str], cache: Path) -> None:
        self.most_hidden = MOST_HIDDEN
        self._program = program
        self._env = env
        self._cache = cache
        self._namespaces: dict[int, Namespace] = {}

    def why_not_isolated(self) -> str:
        return self._loopback.start()

    def why_not_filtered(self) -> str:
        from ferrule.system.network.syscalls import why_unavailable

        return why_unavailable()

    def server_gaps(self) -> str:
        reason = self.why_not_filtered()
        return reason and (
            f"Partly confined: its files are limited, but hosts cannot be told apart: {reason}. "
            "With any host granted, it has the whole network."
        )

    def gaps(self) -> str:
        return ""

    async def start(self, view: View, cwd: Path, launch: Launch) -> Started:
        first, descriptors = [self._program], []
        if view.network == "loopback":
            if fault := self._loopback.start():
                raise OSError(fault)
            first, descriptors = self._loopback.entry + first, self._loopback.descriptors
        if view.hosts is None:
            start = partial(launch, first + _options(view, cwd), descriptors)
            return Started(await from_restricted_thread(hide_abstract_sockets, start))
        from ferrule.system.network.filter import HostFilter
        from ferrule.system.network.names import resolver_files

        resolver = resolver_files(self._cache / "resolver")
        hosts = HostFilter(view.hosts, self._env, self._namespaces)
        view = replace(view, replaced={**view.replaced, **resolver})
        words = [*first, "--info-fd", str(hosts.info), *_options(view, cwd)]

        def restrict() -> None:
            hide_abstract_sockets()
            hosts.pause_calls()

        try:
            start = partial(launch, words, [*descriptors, hosts.info])
            process = await from_restricted_thread(restrict, start)
        except BaseException:
            hosts.close()
            raise
        hosts.start()
        return Started(process, hosts.close)

    def sealed_off(self, readable: Sequence[Path]) -> list[str]:
        mounts = [word for path in map(str, readable) for word in ("--ro-bind-try", path, path)]
        options = ["--die-with-parent", "--new-session", "--remount-ro", "/", "--chdir", "/"]
        return [self._program, *_isolation(network=False), *mounts, *options, "--"]

    def close(self) -> None:
        if "_loopback" in vars(self):
            self._loopback.close()

    @cached_property
    def _loopback(self) -> "Loopback":
        from ferrule.system.sandbox.loopback import Loopback

        return Loopback(self._program)


@cache
def find(path: str) -> tuple[str | None, str]:
    """The `bwrap` that works here, or why there is none."""
    program = shutil.which("bwrap", path=os.pathsep.join([*SYSTEM_PATH, path]))
    if program is None:
        return None, NOT_INSTALLED
    mounts = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    argv = [program, *_isolation(network=False), *mounts, "/bin/sh", "-c", ":"]
    try:
        probe = subprocess.run(argv, input=b"", capture_output=True, env={}, timeout=10)
    except (OSError, subprocess.TimeoutExpired) as error:
        return None, str(error)
    if probe.returncode:
        return None, probe.stderr.decode(errors="replace").strip()
    return program, ""


def _isolation(*, network: bool) -> list[str]:
    # No --die-with-parent, which fires when the spawning thread exits, and no --new-session,
    # which would take the child out of the group that we and the guardian signal.
    options = ["--unshare-pid", "--unshare-ipc", *([] if network else ["--unshare-net"])]
    if os.geteuid() == 0:
        # Root could otherwise undo the mounts. It keeps what it needs for other owners' files.
        options += ["--cap-drop", "ALL"]
        for name in ("CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER"):
            options += ["--cap-add", name]
    return options


def _options(view: View, cwd: Path) -> list[str]:
    """The words that go between `bwrap` and a child's own."""
    granted = view.read | view.write
    # A folder that only leads to mounts is read-only, so that a write to it fails aloud.
    leading = {Path(*path.parts[:3]) for path in (*granted, *view.links) if _TMP in path.parents}
    folders = {path for path in view.hidden if path.is_dir()}
    files = {path for path in view.hidden - folders if path.exists() and not below(path, folders)}
    empty = folders | {
        path for path in leading if not within(path, granted) and path not in view.links
    }
    mounts: dict[Path, list[str | Path]] = {
        _TMP: ["--bind", view.temporary, _TMP],
        Path("/dev"): ["--dev", "/dev"],
        Path("/proc"): ["--proc", "/proc"],
    }
    for path in view.read:
        if within(path, view.hidden) or not below(path, granted):
            mounts[path] = ["--ro-bind-try", path, path]
    mounts |= {path: ["--bind", path, path] for path in view.write}
    mounts |= {path: ["--ro-bind-try", path, path] for path in view.protected}
    mounts |= {path: ["--tmpfs", path] for path in empty}
    for path, other in view.replaced.items():
        if not below(path, folders):
            mounts[path] = ["--ro-bind", other, path]
    # A device on a mount without devices cannot be opened, even by root. So nothing can take a
    # hidden file for an empty one, and copy or commit that.
    mounts |= {path: ["--ro-bind", os.devnull, path] for path in files}
    for name, path in view.links.items():
        if not within(name, granted) and not below(name, view.links):
            mounts[name] = ["--symlink", path, name]
    words = [word for path in sorted(mounts) for word in mounts[path]]
    for path in empty if Path("/") in granted else (*empty, Path("/")):
        words += ["--remount-ro", path]
    isolation = _isolation(network=view.network != "off")
    return [*isolation, *map(str, words), "--chdir", str(cwd), "--"]
