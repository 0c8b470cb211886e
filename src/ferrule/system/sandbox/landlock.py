"""The Landlock backend, for systems where bubblewrap does not work."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path

from ferrule.system.sandbox.backend import Launch, Started, from_restricted_thread
from ferrule.system.sandbox.view import View

_NETWORK_ABI = 4
_REFER_ABI = 2
_SCOPE_ABI = 6

_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "shm")
_TERMINALS = ("/dev/ptmx", "/dev/pts")
"""For programs that make a terminal, such as `script`. No rule can name only new ones."""


class Landlock:
    name = "landlock"
    hides_files = False
    """It has no exceptions: it would forbid new files in every folder above a hidden one."""
    most_hidden = sys.maxsize
    has_own_tmp = False

    def why_not_isolated(self) -> str:
        return "Landlock cannot give a command a network of its own, so it needs bubblewrap"

    def why_not_filtered(self) -> str:
        return "Landlock cannot tell hosts apart, so that needs bubblewrap"

    def server_gaps(self) -> str:
        tcp = "With any host granted, it" if abi() >= _NETWORK_ABI else "It"
        return (
            f"Partly confined: Landlock limits its files, but not its hosts. {tcp} has the whole "
            "network. UDP and Unix sockets are never stopped, and secret files are hidden only "
            "if it cannot write the workspace."
        )

    def gaps(self) -> str:
        tcp = "TCP, " if abi() < _NETWORK_ABI else ""
        return (
            f"It does not stop {tcp}UDP, Unix sockets or chmod, leaves your terminals open, and "
            "cannot protect .git/hooks, .git/config or agent configuration inside the workspace; "
            "a command that changes those is reported."
        )

    async def start(self, view: View, cwd: Path, launch: Launch) -> Started:
        restrict, start = partial(_restrict, view), partial(launch, (), ())
        return Started(await from_restricted_thread(restrict, start))

    def sealed_off(self, readable: Sequence[Path]) -> list[str]:
        return [sys.executable, "-P", "-m", __name__, *map(str, readable), "--"]

    def close(self) -> None:
        pass


@cache
def abi() -> int:
    """The kernel's Landlock version, or 0 if it has none that lets files move between folders."""
    if sys.platform != "linux":
        return 0
    from py_landlock import LandlockError, get_abi_version

    try:
        version = int(get_abi_version())
    except (LandlockError, OSError):
        return 0
    return version if version >= _REFER_ABI else 0


def _restrict(view: View) -> None:
    """Confines the calling thread for good."""
    from py_landlock import AccessFs, PathBeneathAttr, RulesetAttr, add_rule
    from py_landlock.abi import get_supported_fs, get_supported_net, get_supported_scope

    known = get_supported_fs(abi())
    read = AccessFs.READ_FILE | AccessFs.READ_DIR | AccessFs.EXECUTE
    write = known & ~(AccessFs.MAKE_CHAR | AccessFs.MAKE_BLOCK | AccessFs.IOCTL_DEV)
    of_files = AccessFs.READ_FILE | AccessFs.EXECUTE | AccessFs.WRITE_FILE | AccessFs.TRUNCATE
    attributes, rule = RulesetAttr(), PathBeneathAttr()
    attributes.handled_access_fs = known
    attributes.handled_access_net = 0 if view.network == "open" else get_supported_net(abi())
    attributes.scoped = get_supported_scope(abi())
    hidden = set(map(str, view.hidden))
    above = {
        str(up) for folder in {it.parent for it in view.hidden} for up in (folder, *folder.parents)
    }
    devices = [Path("/dev", name) for name in _DEVICES]

    def grant(path: str, if_folder: int, if_file: int) -> None:
        try:
            rule.parent_fd = os.open(path, os.O_PATH)
        except OSError:
            return
        try:
            is_folder = stat.S_ISDIR(os.fstat(rule.parent_fd).st_mode)
            rule.allowed_access = if_folder if is_folder else if_file
            add_rule(ruleset, rule)
        finally:
            os.close(rule.parent_fd)

    with _enforced(attributes) as ruleset:
        for paths, access in (([*view.read, "/proc"], read), ([*view.write, *devices], write)):
            names, if_file = [str(it) for it in paths], access & of_files
            for path in _around(names, hidden, above):
                grant(path, access, if_file)
            for path in above.intersection(names):
                grant(path, AccessFs.READ_DIR, 0)
        use = (AccessFs.READ_FILE | AccessFs.WRITE_FILE | AccessFs.IOCTL_DEV) & known
        for path in _TERMINALS if view.terminals else ():
            grant(path, use, use)
    if os.geteuid() == 0:
        _drop_capabilities()


def hide_abstract_sockets() -> None:
    """For bubblewrap, whose mounts cannot hide sockets that have no path, such as X11's."""
    if abi() < _SCOPE_ABI:
        return
    from py_landlock import RulesetAttr, Scope

    attributes = RulesetAttr()
    attributes.scoped = Scope.ABSTRACT_UNIX_SOCKET
    with _enforced(attributes):
        pass


@contextmanager
def _enforced(attributes: object) -> Iterator[int]:
    """A ruleset to fill, which then comes into force."""
    from py_landlock import create_ruleset, restrict_self
    from py_landlock.prctl import set_no_new_privs

    ruleset = create_ruleset(attributes)
    try:
        yield ruleset
        set_no_new_privs()
        restrict_self(ruleset, None)
    finally:
        os.close(ruleset)


def _around(paths: Iterable[str], hidden: set[str], above: set[str]) -> Iterator[str]:
    """Landlock has no exceptions, so a folder above a hidden path is granted entry by entry."""
    pending = list(paths)
    for path in pending:
        if path in hidden:
            continue
        if path not in above:
            yield path
            continue
        with suppress(OSError), os.scandir(path) as entries:
            pending += [it.path for it in entries if not it.is_symlink()]


def _drop_capabilities() -> None:
    """Root could otherwise read our environment, keys included, through /proc."""
    import ctypes

    kept = 0b1011  # CHOWN, DAC_OVERRIDE and FOWNER, for files of other owners.
    version_3_of_this_thread = (ctypes.c_uint32 * 2)(0x20080522, 0)
    effective_and_permitted = (ctypes.c_uint32 * 6)(kept, kept)
    libc = ctypes.CDLL(None)
    if libc.capset(version_3_of_this_thread, effective_and_permitted):
        libc.capset(version_3_of_this_thread, (ctypes.c_uint32 * 6)())


def _run_sealed_off(words: list[str]) -> None:
    """Becomes the program after `--`, able to read only the paths before it."""
    at, nothing = words.index("--"), frozenset[Path]()
    readable = frozenset(map(Path, words[:at]))
    _restrict(View(readable, nothing, nothing, nothing, {}, Path(os.devnull), "off"))
    os.execv(words[at + 1], words[at + 1 :])


if __name__ == "__main__":
    _run_sealed_off(sys.argv[1:])
