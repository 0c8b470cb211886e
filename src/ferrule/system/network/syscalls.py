"""Has the kernel pause a child at each `connect` and each new UDP socket, until we answer.

This only tells us what the child wants. A child that gets round it has no network at all.
"""

import ctypes
import fcntl
import os
import select
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import NamedTuple


class _Machine(NamedTuple):
    """Its number for seccomp, and those of its system calls."""

    architecture: int
    seccomp: int
    connect: int
    socket: int


_MACHINES = {
    "x86_64": _Machine(0xC000003E, 317, 42, 41),
    "aarch64": _Machine(0xC00000B7, 277, 203, 198),
}
_LOAD, _AND, _IF_EQUAL, _RETURN = 0x20, 0x54, 0x15, 0x06
_ALLOW, _NOTIFY = 0x7FFF0000, 0x7FC00000
_SET_FILTER, _NEW_LISTENER, _WAIT_THROUGH_SIGNALS = 1, 1 << 3, 1 << 5
_NO_NEW_PRIVILEGES = 38
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_OLDEST_KERNEL = (5, 5)
_NOTICE = struct.Struct("=QIIiIQ6Q")


class PausedCall(NamedTuple):
    id: int
    opens_udp: bool = False
    address: tuple[str, int] | None = None
    """Where it connects to, if that is by TCP."""


@cache
def why_unavailable() -> str:
    """Why calls cannot be paused here, or nothing."""
    system = os.uname()
    version = tuple(int(it) for it in system.release.replace("-", ".").split(".")[:2])
    if system.machine not in _MACHINES or version < _OLDEST_KERNEL:
        return "that needs Linux 5.5 on x86-64 or Arm64"
    try:
        with ThreadPoolExecutor(1) as thread:
            os.close(thread.submit(pause_calls).result())
    except OSError as error:
        return f"seccomp cannot report connections here ({error.strerror})"
    return ""


def pause_calls() -> int:
    """Applies to the calling thread and what it starts. Returns the descriptor that reports."""
    machine = _MACHINES[os.uname().machine]
    steps = (  # An operation, how far to jump if it holds and if not, and its operand.
        (_LOAD, 0, 0, 4),
        (_IF_EQUAL, 0, 9, machine.architecture),
        (_LOAD, 0, 0, 0),
        (_IF_EQUAL, 6, 0, machine.connect),
        (_IF_EQUAL, 0, 6, machine.socket),
        (_LOAD, 0, 0, 16),
        (_IF_EQUAL, 0, 4, socket.AF_INET),
        (_LOAD, 0, 0, 24),
        (_AND, 0, 0, 0xF),
        (_IF_EQUAL, 0, 1, socket.SOCK_DGRAM),
        (_RETURN, 0, 0, _NOTIFY),
        (_RETURN, 0, 0, _ALLOW),
    )
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *it) for it in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    libc = ctypes.CDLL(None, use_errno=True)
    libc.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    for flags in (_NEW_LISTENER | _WAIT_THROUGH_SIGNALS, _NEW_LISTENER):  # The first needs 5.19.
        if (descriptor := libc.syscall(machine.seccomp, _SET_FILTER, flags, program)) >= 0:
            return int(descriptor)
    raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def receive(descriptor: int) -> PausedCall | None:
    """The next paused call, if one waits. Raises `EOFError` once every process has ended."""
    poll = select.poll()  # The kernel would wait for a call, even on a non-blocking descriptor.
    poll.register(descriptor, select.POLLIN)
    events = dict(poll.poll(0)).get(descriptor, 0)
    if events & select.POLLHUP:
        raise EOFError
    if not events & select.POLLIN:
        return None
    try:
        notice = fcntl.ioctl(descriptor, _RECEIVE, bytes(_NOTICE.size))
    except OSError:  # Its process was killed meanwhile.
        return None
    call_id, pid, _, number, _, _, own_descriptor, pointer, *_ = _NOTICE.unpack(notice)
    if number == _MACHINES[os.uname().machine].socket:
        return PausedCall(call_id, opens_udp=True)
    try:
        return PausedCall(call_id, address=_tcp_address(pid, own_descriptor, pointer))
    except (OSError, ValueError, OverflowError, struct.error):
        return PausedCall(call_id)


def resume(descriptor: int, call: PausedCall, error: int = 0) -> None:
    """Lets the call go on inside its namespace, or fails it with this `errno`."""
    with suppress(OSError):
        answer = struct.pack("=QqiI", call.id, 0, -error, 0 if error else _CONTINUE)
        fcntl.ioctl(descriptor, _SEND, answer)


def _tcp_address(pid: int, descriptor: int, pointer: int) -> tuple[str, int] | None:
    protocol = os.getxattr(f"/proc/{pid}/fd/{descriptor & 0xFFFFFFFF}", "system.sockprotoname")
    if b"TCP" not in protocol:
        return None
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:  # noqa: PTH123
        raw = os.pread(memory.fileno(), 24, pointer)
    (family,), port = struct.unpack_from("=H", raw), int.from_bytes(raw[2:4])
    packed = raw[4:8] if family == socket.AF_INET else raw[8:24]
    return socket.inet_ntop(family, packed).removeprefix("::ffff:"), port
