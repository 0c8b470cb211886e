"""Our sockets inside a child's network namespace: a DNS server, and a listener for each host."""

import asyncio
import errno
import os
import socket
import struct
import subprocess
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from ferrule.system.network.names import SERVER, Names

Carry = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]
Address = tuple[str, int]

MOST_LISTENERS = 256
"""Beyond that, the one that was used longest ago is closed until it is wanted again."""

_SPARE_SOCKETS = 16
_FREE_BIND = 15
_NEW_ROUTE, _CREATE_AND_CONFIRM = 24, 0x505
_LOCAL_TABLE, _STATIC, _HOST_SCOPE, _LOCAL_ROUTE = 255, 4, 254, 2
_DESTINATION, _DEVICE, _LOOPBACK_DEVICE = 1, 4, 1

# A socket stays in the namespace where it was made. A process with threads cannot enter the user
# namespace that owns that one, so a short-lived process makes the sockets and hands them over.
_MAKE_SOCKETS = """
import _socket, ctypes, fcntl, os, sys
network, channel, *kinds = map(int, sys.argv[1:])
libc = ctypes.CDLL(None, use_errno=True)
libc.setns(fcntl.ioctl(network, 0xB701), 0)  # NS_GET_USERNS. It fails where root is in it already.
if libc.setns(network, 0):
    sys.exit(os.strerror(ctypes.get_errno()))
made = [_socket.socket(*kind) for kind in zip(kinds[::2], kinds[1::2])]
numbers = b"".join(it.fileno().to_bytes(4, sys.byteorder) for it in made)
_socket.socket(fileno=channel).sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, numbers)])
"""


class Namespace:
    """Nothing is made in it until a child first uses the network."""

    def __init__(self, descriptor: int) -> None:
        self.names = Names()
        self.users = 0
        self._descriptor = descriptor
        self._turn = asyncio.Lock()
        self._dns: socket.socket | None = None
        self._routes: socket.socket | None = None
        self._spare: dict[int, list[socket.socket]] = {socket.AF_INET: [], socket.AF_INET6: []}
        self._listeners: dict[Address, asyncio.Server] = {}
        self._carriers: dict[Address, Carry] = {}
        self._connections: set[asyncio.Future[None]] = set()

    async def serve_names(self) -> None:
        async with self._turn:
            await self._enter()

    def has_loopback_listener(self, port: int) -> bool:
        return any(port == own and is_loopback(host) for host, own in self._listeners)

    async def listen(self, address: Address, carry: Carry) -> None:
        """Makes the address one of the namespace's own, and has `carry` take its connections."""
        async with self._turn:
            await self._enter()
            listener = self._listeners.pop(address, None) or await self._new_listener(address)
            self._listeners[address], self._carriers[address] = listener, carry
            if len(self._listeners) > MOST_LISTENERS:
                self.stop_listening(next(iter(self._listeners)))

    def stop_listening(self, address: Address) -> None:
        if listener := self._listeners.pop(address, None):
            listener.close()
            del self._carriers[address]

    def close(self) -> None:
        for address in list(self._listeners):
            self.stop_listening(address)
        if self._dns:
            asyncio.get_running_loop().remove_reader(self._dns)
        spare = (it for sockets in self._spare.values() for it in sockets)
        for own in filter(None, (self._dns, self._routes, *spare)):
            own.close()
        os.close(self._descriptor)

    async def _enter(self) -> None:
        if self._dns:
            return
        kinds = [(socket.AF_INET, socket.SOCK_DGRAM), (socket.AF_NETLINK, socket.SOCK_RAW)]
        kinds += [(socket.AF_INET, socket.SOCK_STREAM)] * _SPARE_SOCKETS
        self._dns, self._routes, *self._spare[socket.AF_INET] = await self._sockets(kinds)
        self._dns.setblocking(False)
        self._dns.bind(SERVER)
        asyncio.get_running_loop().add_reader(self._dns, self._answer, self._dns)

    def _answer(self, dns: socket.socket) -> None:
        with suppress(OSError):
            query, sender = dns.recvfrom(1_500)
            dns.sendto(self.names.answer(query), sender)

    async def _new_listener(self, address: Address) -> asyncio.Server:
        family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        if not self._spare[family]:
            kinds = [(family, socket.SOCK_STREAM)] * _SPARE_SOCKETS
            self._spare[family] = await self._sockets(kinds)
        listener = self._spare[family].pop()
        try:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.setsockopt(socket.SOL_IP, _FREE_BIND, 1)
            listener.bind(address)
            if not is_loopback(address[0]):
                self._add_local_route(family, address[0])
        except OSError:
            listener.close()
            raise

        def accepted(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            if (carry := self._carriers.get(address)) is None:
                return writer.close()
            # It outlives the child, whose last bytes may still be on their way.
            self._connections.add(task := asyncio.ensure_future(carry(reader, writer)))
            return task.add_done_callback(self._connections.discard)

        return await asyncio.start_server(accepted, sock=listener, backlog=1_024)

    def _add_local_route(self, family: int, host: str) -> None:
        """Does `ip route replace local HOST dev lo`."""
        assert self._routes
        packed = socket.inet_pton(family, host)
        kind = (_LOCAL_TABLE, _STATIC, _HOST_SCOPE, _LOCAL_ROUTE)
        body = struct.pack("8BI", family, len(packed) * 8, 0, 0, *kind, 0)
        body += struct.pack("HH", 4 + len(packed), _DESTINATION) + packed
        body += struct.pack("HHI", 8, _DEVICE, _LOOPBACK_DEVICE)
        head = struct.pack("IHHII", 16 + len(body), _NEW_ROUTE, _CREATE_AND_CONFIRM, 0, 0)
        self._routes.send(head + body)
        (result,) = struct.unpack_from("i", self._routes.recv(1_024), 16)
        if result not in (0, -errno.EEXIST):
            raise OSError(-result, os.strerror(-result))

    async def _sockets(self, kinds: Sequence[tuple[int, int]]) -> list[socket.socket]:
        return await asyncio.to_thread(_sockets_in, os.dup(self._descriptor), kinds)


def _sockets_in(namespace: int, kinds: Sequence[tuple[int, int]]) -> list[socket.socket]:
    """It closes the descriptor."""
    ours, theirs = socket.socketpair()
    with ours, theirs, os.fdopen(namespace):
        passed = (namespace, theirs.fileno())
        numbers = (str(int(it)) for group in (passed, *kinds) for it in group)
        argv = [sys.executable, "-I", "-S", "-c", _MAKE_SOCKETS, *numbers]
        done = subprocess.run(argv, input=b"", capture_output=True, pass_fds=passed, cwd="/")
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise OSError(f"the sandbox's network could not be entered ({said})")
        descriptors = socket.recv_fds(ours, 1, len(kinds))[1]
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return [socket.socket(fileno=it) for it in descriptors]


def is_loopback(host: str) -> bool:
    return host.startswith("127.") or host == "::1"
