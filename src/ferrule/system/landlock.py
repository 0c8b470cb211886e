"""The Landlock backend. Its functions restrict the calling thread for good."""

import os
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from ferrule.system.sandbox import View, within

NETWORK_ABI = 4
_REFER_ABI = 2
_SCOPE_ABI = 6

_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "shm")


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


def restrict(view: View) -> None:
    from py_landlock import AccessFs, Landlock

    read = AccessFs.READ_FILE | AccessFs.READ_DIR | AccessFs.EXECUTE
    write = ~(AccessFs.MAKE_CHAR | AccessFs.MAKE_BLOCK | AccessFs.IOCTL_DEV)  # Includes REFER.
    of_files = AccessFs.READ_FILE | AccessFs.EXECUTE | AccessFs.WRITE_FILE | AccessFs.TRUNCATE
    devices = [Path("/dev", name) for name in _DEVICES]
    rules = Landlock(strict=False)
    for paths, access in (([*view.read, Path("/proc")], read), ([*view.write, *devices], write)):
        for path in _around(paths, view.hidden):
            if path.exists():
                rules.add_path_rule(path, access=access if path.is_dir() else access & of_files)
        above_hidden = [path for path in paths if any(path in it.parents for it in view.hidden)]
        rules.add_path_rule(*above_hidden, access=AccessFs.READ_DIR)
    if view.network:
        rules.allow_all_network()
    rules.apply()
    if os.geteuid() == 0:
        _drop_capabilities()


def hide_abstract_sockets() -> None:
    """For bubblewrap, whose mounts cannot hide sockets that have no path, such as X11's."""
    if abi() < _SCOPE_ABI:
        return
    from py_landlock import RulesetAttr, Scope, create_ruleset, restrict_self
    from py_landlock.prctl import set_no_new_privs

    attributes = RulesetAttr()
    attributes.scoped = Scope.ABSTRACT_UNIX_SOCKET
    ruleset = create_ruleset(attributes)
    try:
        set_no_new_privs()
        restrict_self(ruleset, None)
    finally:
        os.close(ruleset)


def _around(paths: Iterable[Path], hidden: frozenset[Path]) -> Iterator[Path]:
    """Landlock has no exceptions, so a folder above a hidden one is granted entry by entry."""
    for path in paths:
        if not any(within(inner, [path]) for inner in hidden):
            yield path
        elif path not in hidden:
            yield from _around((it for it in path.iterdir() if not it.is_symlink()), hidden)


def _drop_capabilities() -> None:
    """Root could otherwise read our environment, keys included, through /proc."""
    import ctypes

    kept = 0b1011  # CHOWN, DAC_OVERRIDE and FOWNER, for files of other owners.
    version_3_of_this_thread = (ctypes.c_uint32 * 2)(0x20080522, 0)
    effective_and_permitted = (ctypes.c_uint32 * 6)(kept, kept)
    libc = ctypes.CDLL(None)
    if libc.capset(version_3_of_this_thread, effective_and_permitted):
        libc.capset(version_3_of_this_thread, (ctypes.c_uint32 * 6)())
