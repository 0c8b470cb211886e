"""The one way to start a child: own process group, no provider key, guarded and confined."""

import asyncio
import logging
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Coroutine, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from ferrule.system.network.gate import HostGate
from ferrule.system.processes.capture import Capture
from ferrule.system.processes.child import Child
from ferrule.system.processes.environment import SYSTEM_PATH, inherited, without_proxies
from ferrule.system.protected import real
from ferrule.system.sandbox.backend import Process, SpawnError, Started
from ferrule.system.sandbox.confinement import Confinement
from ferrule.system.sandbox.view import Access, SandboxSpec, View

__all__ = ["CONFINED", "Access", "Child", "Finished", "SpawnError", "Spawner"]

CONFINED = Access()

# A child waits here for a line that is sent once the guardian knows its group. If we die
# before that, it reads end of file and never starts.
_GATE = 'read -r _ && exec "$@"'


class Finished(Struct, frozen=True):
    code: int | None
    """The exit status, or None if the time ran out. A signal gives 128 plus its number."""
    stdout: str
    stderr: str
    left_over: bool = False
    """Processes that it had left running were ended."""


_debug = logging.getLogger(__name__).debug


class Spawner:
    def __init__(
        self, spec: SandboxSpec, env: Mapping[str, str], warn: Callable[[str], None]
    ) -> None:
        self.spec = spec
        self.env = env
        self.exported: Mapping[str, str] = {}
        """What the session's hooks have set for the agent's commands, and for nothing else."""
        self.sandbox = Confinement(spec, env, warn)
        self._children: set[Child] = set()

    @property
    def backend(self) -> str | None:
        """The name of what confines children here."""
        return self.sandbox.backend.name if self.sandbox.backend else None

    def confines(self) -> bool:
        return self.backend is not None

    @cached_property
    def bash(self) -> str:
        """The first on the user's `PATH` that the agent cannot write and the sandbox can run."""
        own = (self.spec.workspace, self.spec.repository)
        for folder in (*self.env.get("PATH", "").split(os.pathsep), *SYSTEM_PATH):
            if not (folder.startswith("/") and (found := shutil.which("bash", path=folder))):
                continue
            if folder in SYSTEM_PATH:
                return found
            paths = (real(folder), real(found))
            if any(self.sandbox.is_added(it) or any(map(it.is_relative_to, own)) for it in paths):
                continue
            view = self.sandbox.view(CONFINED) if self.confines() else None
            if view is None or view.shows(Path(found)):
                return found
        return "/bin/bash"

    async def spawn(
        self,
        argv: Sequence[str],
        *,
        access: Access | None = CONFINED,
        env: Mapping[str, str] | None = None,
        minimal_env: bool = False,
        cwd: Path | None = None,
        stdin: bool = True,
        merge_stderr: bool = False,
    ) -> Child:
        """Starts a child, or raises `SpawnError`. `access=None` does not confine it.

        `env` is added to our own variables less provider keys, or to a minimal set of them.
        """
        cwd = cwd or self.spec.workspace
        variables = inherited(self.env, minimal=minimal_env)
        try:
            view = self.sandbox.view(await self.sandbox.with_rules(access)) if access else None
            if view:
                variables |= self.sandbox.variables(
                    view, variables, bare=bool(access and access.bare)
                )
            variables |= env or {}
            if view and view.hosts:  # The filter goes through the proxy, and the child must not.
                variables = without_proxies(variables)
            words = [_find(argv[0], variables, cwd, view), *argv[1:]]
            gate = _GATE if stdin else f"{_GATE} </dev/null"

            def launch(first: Sequence[str], descriptors: Sequence[int]) -> Process:
                return subprocess.Popen(
                    [_gate_shell(variables), "-c", gate, "sh", *first, *words],
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT if merge_stderr else subprocess.PIPE,
                    cwd=cwd,
                    env=variables,
                    start_new_session=True,
                    pass_fds=descriptors,
                )

            backend = self.sandbox.backend if view else None
            process, release = (
                await backend.start(view, cwd, launch)
                if backend and view
                else Started(launch((), ()))
            )
            child = Child(process)
            child.gone.add_done_callback(lambda _: release())
        except (OSError, ValueError) as error:
            raise SpawnError(f"{argv[0]} could not be started: {error}.") from None
        _debug("started %s in %s, %s", list(argv), cwd, "confined" if view else "not confined")
        self._children.add(child)
        child.gone.add_done_callback(lambda _: self._children.discard(child))
        try:
            await child.started()
        except asyncio.CancelledError:
            child.stop()
            raise
        return child

    async def run(
        self,
        argv: Sequence[str],
        *,
        timeout: float,
        input: bytes | None = None,
        limit: int = 1 << 20,
        access: Access | None = CONFINED,
        env: Mapping[str, str] | None = None,
        minimal_env: bool = False,
        cwd: Path | None = None,
        merge_stderr: bool = False,
        drain: Callable[[asyncio.StreamReader], Coroutine[None, None, None]] | None = None,
    ) -> Finished:
        """Runs a child to its end, keeping `limit` bytes of each stream: its head and its tail.

        If there is a `drain`, that takes its standard output instead.
        """
        child = await self.spawn(
            argv,
            access=access,
            env=env,
            minimal_env=minimal_env,
            cwd=cwd,
            stdin=input is not None,
            merge_stderr=merge_stderr,
        )
        stdout, stderr = Capture(limit), Capture(limit)
        readers = [asyncio.create_task((drain or stdout.drain)(child.stdout))]
        if not merge_stderr:
            readers.append(asyncio.create_task(stderr.drain(child.stderr)))
        child.stdin.write(input or b"")
        child.stdin.close()
        try:
            code = await _exit_status(child, timeout, access.hosts if access else None)
        finally:
            child.stop()
        await child.end()
        await asyncio.gather(*readers)
        _debug("%s ended with %s", argv[0], "a timeout" if code is None else f"status {code}")
        return Finished(code, stdout.text(), stderr.text(), child.left_over)

    async def aclose(self) -> None:
        await asyncio.gather(*(child.end() for child in self._children), return_exceptions=True)
        await self.sandbox.close()


async def _exit_status(child: Child, seconds: float, hosts: HostGate | None) -> int | None:
    """None if the time runs out. The time that a question about a host takes does not count."""
    end = time.monotonic() + seconds
    while True:
        left = end + (hosts.seconds_waited if hosts else 0) - time.monotonic()
        try:
            async with asyncio.timeout(left):
                return await child.wait()
        except TimeoutError:
            if left <= 0 or not hosts:
                return None


def _find(program: str, env: Mapping[str, str], cwd: Path, view: View | None) -> str:
    name = str(cwd / program) if os.sep in program else program
    found = shutil.which(name, path=env.get("PATH", os.defpath))
    if found is None:
        fault = "is not executable" if os.sep in name and os.path.lexists(name) else "was not found"
        raise SpawnError(f"The program {program} {fault}.")
    if view and not (view.shows(Path(found)) and view.shows(Path(found).parent)):
        if view.shows(Path(found)):
            return str(real(found))
        raise SpawnError(
            f"{real(found)} is outside the folders that the sandbox can read. "
            f"Add it with FERRULE_SANDBOX_EXTRA_RO={real(found).parent}."
        )
    return found


def _gate_shell(env: Mapping[str, str]) -> str:
    """dash drops variables with names such as `api-key`, which bash passes on."""
    return "/bin/sh" if all(map(str.isidentifier, env)) else shutil.which("bash") or "/bin/sh"
