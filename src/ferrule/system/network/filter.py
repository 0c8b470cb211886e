"""Follows one confined child's connections, and opens a way for each that its gate allows."""

import asyncio
import errno
import logging
import os
import re
import socket
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from ferrule.contracts.reach import Destination, address_name, is_private
from ferrule.system.network import syscalls
from ferrule.system.network.gate import HostGate
from ferrule.system.network.namespace import Address, Namespace, is_loopback
from ferrule.system.network.relay import Proxy, carry_directly, reset

_LISTENING = "0A"
_LOOPBACK_OR_ANY = r"(0+|0{24}01000000|(0{16}FFFF0000)?\w{6}7F)"
"""As the kernel's tables write them."""
_ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_debug = logging.getLogger(__name__).debug


class HostFilter:
    """`namespaces` is shared by the children that may share a network."""

    def __init__(
        self, gate: HostGate, env: Mapping[str, str], namespaces: dict[int, Namespace]
    ) -> None:
        self.info = os.memfd_create("sandbox")
        """For bubblewrap's `--info-fd`, which names the sandbox's first process."""
        self._gate = gate
        self._env = env
        self._namespaces = namespaces
        self._calls: int | None = None
        self._pid = self._namespace_id = 0
        self._own_ports: set[int] = set()
        self._tasks: set[asyncio.Task[None]] = set()

    def pause_calls(self) -> None:
        """Call it in the thread that will start the child."""
        self._calls = syscalls.pause_calls()

    def start(self) -> None:
        assert self._calls is not None
        asyncio.get_running_loop().add_reader(self._calls, self._receive, self._calls)

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        self._gate.withdraw_questions()
        if self._calls is not None:
            asyncio.get_running_loop().remove_reader(self._calls)
            os.close(self._calls)
        os.close(self.info)
        if namespace := self._namespaces.get(self._namespace_id):
            namespace.users -= 1
            if not namespace.users:
                self._namespaces.pop(self._namespace_id).close()

    def _receive(self, calls: int) -> None:
        try:
            call = syscalls.receive(calls)
        except EOFError:
            asyncio.get_running_loop().remove_reader(calls)
            return
        if call and (call.address or call.opens_udp):
            self._tasks.add(task := asyncio.create_task(self._answer(calls, call)))
            task.add_done_callback(self._tasks.discard)
        elif call:
            syscalls.resume(calls, call)

    async def _answer(self, calls: int, call: syscalls.PausedCall) -> None:
        error = 0
        try:
            if call.address:
                error = await self._connect(self._namespace(), *call.address)
            else:
                await self._namespace().serve_names()
        except Exception as fault:  # The call goes on, and finds no network.
            _debug("no way was opened for %s: %r", call, fault)
        syscalls.resume(calls, call, error)

    def _namespace(self) -> Namespace:
        if not self._namespace_id:
            if not (found := re.search(rb'"child-pid": *(\d+)', os.pread(self.info, 1_024, 0))):
                raise OSError("the sandbox has not started")
            self._pid = int(found[1])
            descriptor = os.open(f"/proc/{self._pid}/ns/net", os.O_RDONLY)
            self._namespace_id = os.fstat(descriptor).st_ino
            if self._namespace_id in self._namespaces:
                os.close(descriptor)
            else:
                self._namespaces[self._namespace_id] = Namespace(descriptor)
            self._namespaces[self._namespace_id].users += 1
        return self._namespaces[self._namespace_id]

    async def _connect(self, namespace: Namespace, host: str, port: int) -> int:
        """Prepares the way for one connection, or returns the `errno` that it fails with."""
        address = (host := _ANY_ADDRESS.get(host, host), port)
        if is_loopback(host) and not self._means_this_machine(namespace, port):
            return 0
        to = Destination(namespace.names.name_of(host) or address_name(host), port)
        try:
            if await self._gate.allows(to) and await self._open_way(namespace, address, to):
                return 0
        except OSError as error:
            self._gate.failures[to] = error.strerror or str(error)
            return errno.EHOSTUNREACH
        namespace.stop_listening(address)
        return errno.ECONNREFUSED

    def _means_this_machine(self, namespace: Namespace, port: int) -> bool:
        """Whether a loopback port has a service outside the sandbox, and none inside."""
        if namespace.has_loopback_listener(port):
            return True
        if port in self._own_ports or _has_listener(self._pid, port):
            self._own_ports.add(port)
            return False
        return _has_listener(os.getpid(), port)

    async def _open_way(self, namespace: Namespace, address: Address, to: Destination) -> bool:
        proxy = None if is_loopback(address[0]) else Proxy.towards(to, self._env)
        addresses = [] if proxy else await self._addresses(to)
        if not (proxy or addresses):
            return False

        async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            try:
                if proxy:
                    await proxy.carry((reader, writer), to)
                else:
                    await carry_directly((reader, writer), addresses, to.port)
            except OSError as error:
                self._gate.failures[to] = str(error) or "it did not answer"
                reset(writer)
            finally:
                writer.close()

        await namespace.listen(address, carry)
        return True

    async def _addresses(self, to: Destination) -> list[str]:
        """Whoever owns a name can point it anywhere, so a private address needs its own grant."""
        if to.host == "localhost":
            return ["127.0.0.1", "::1"]
        loop, host = asyncio.get_running_loop(), to.host.strip("[]")
        found = await loop.getaddrinfo(host, to.port, type=socket.SOCK_STREAM)
        names = {str(it[4][0]): address_name(str(it[4][0])) for it in found}
        if public := [it for it, name in names.items() if name == to.host or not is_private(name)]:
            return public
        first = min(names.values())
        is_allowed = await self._gate.allows(Destination(first, to.port, via=to.host))
        return [it for it, name in names.items() if is_allowed and name == first]


def _has_listener(pid: int, port: int) -> bool:
    """On the loopback that a process sees. The kernel lists listeners first."""
    for table in ("tcp", "tcp6"):
        with suppress(FileNotFoundError), Path(f"/proc/{pid}/net/{table}").open() as lines:
            next(lines)
            for _, local, _, state, *_ in map(str.split, lines):
                if state != _LISTENING:
                    break
                if re.fullmatch(f"{_LOOPBACK_OR_ANY}:{port:04X}", local):
                    return True
    return False
