"""The one way to start a child: own process group, no provider key, guarded and confined."""

import asyncio
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from msgspec import Struct

from ferrule.contracts.errors import ToolError
from ferrule.contracts.extension import Finding
from ferrule.system import bubblewrap, landlock
from ferrule.system.capture import Capture
from ferrule.system.child import Child
from ferrule.system.denials import denial
from ferrule.system.environment import inherited, private_folders
from ferrule.system.files import make_private
from ferrule.system.guardian import guardian
from ferrule.system.protected import Snapshot, changes, real, snapshot
from ferrule.system.sandbox import Access, Backend, Layout, SandboxSpec, View

__all__ = ["CONFINED", "Access", "Child", "Finished", "SpawnError", "Spawner"]

CONFINED = Access()

# A child waits here for a line that is sent once the guardian knows its group. If we die
# before that, it reads end of file and never starts.
_GATE = 'read -r _ && exec "$@"'


class SpawnError(ToolError):
    """A child could not be started. The text names the cause and the fix."""


class Finished(Struct, frozen=True):
    code: int | None
    """The exit status, or None if the time ran out. A signal gives 128 plus its number."""
    stdout: str
    stderr: str
    left_over: bool = False
    """Processes that it had left running were ended."""


class Spawner:
    def __init__(
        self, spec: SandboxSpec, env: Mapping[str, str], warn: Callable[[str], None]
    ) -> None:
        self.spec = spec
        self.env = env
        self._warn = warn
        self._layout = Layout(spec, env)
        self._children: set[Child] = set()
        self._temporary: Path | None = None
        self._warned = False

    @cached_property
    def backend(self) -> Backend | None:
        """What confines children here. The first look probes the system."""
        if self.spec.mode == "off" or sys.platform != "linux":
            return None
        if self.spec.backend != "landlock" and self._bubblewrap[0]:
            return "bubblewrap"
        return "landlock" if self.spec.backend != "bubblewrap" and landlock.abi() else None

    def confines(self) -> bool:
        return self.backend is not None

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
            view = self._view(access) if access else None
            if view:
                variables |= private_folders(view.temporary, self._layout.caches)
            variables |= env or {}
            words = [_find(argv[0], variables, cwd, view), *argv[1:]]
            restrict = None
            if view and self.backend == "bubblewrap":
                words = bubblewrap.command(str(self._bubblewrap[0]), view, cwd) + words
                restrict = landlock.hide_abstract_sockets
            elif view:
                restrict = partial(landlock.restrict, view)
            gate = _GATE if stdin else f"{_GATE} </dev/null"
            start: Callable[[], Any] = partial(
                subprocess.Popen,
                [_gate_shell(variables), "-c", gate, "sh", *words],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT if merge_stderr else subprocess.PIPE,
                cwd=cwd,
                env=variables,
                start_new_session=True,
            )
            child = Child(_restricted(restrict, start) if restrict else start())
        except (OSError, ValueError) as error:
            raise SpawnError(f"{argv[0]} could not be started: {error}.") from None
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
    ) -> Finished:
        """Runs a child to its end, keeping `limit` bytes of each stream: its head and its tail."""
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
        readers = [asyncio.create_task(stdout.drain(child.stdout))]
        if not merge_stderr:
            readers.append(asyncio.create_task(stderr.drain(child.stderr)))
        child.stdin.write(input or b"")
        child.stdin.close()
        try:
            async with asyncio.timeout(timeout):
                code = await child.wait()
        except TimeoutError:
            code = None
        finally:
            child.stop()
        await child.end()
        await asyncio.gather(*readers)
        return Finished(code, stdout.text(), stderr.text(), child.left_over)

    def protected(self) -> Snapshot:
        """The state of the protected paths, for `changed_since`."""
        return snapshot(self._layout.protected())

    def changed_since(self, before: Snapshot) -> str:
        """The end of a sentence on protected files that have changed, or nothing.

        Landlock cannot guard them, and bubblewrap cannot guard one that does not exist yet.
        """
        files = changes(before, self.protected())
        names = [file.removeprefix(f"{self.spec.workspace}/") for file in files[:5]]
        more = f" and {len(files) - 5} more" if len(files) > 5 else ""
        advice = "which can make programs run outside the sandbox. Check the change."
        return f"changed {', '.join(names)}{more}, {advice}" if files else ""

    def explain(self, output: str) -> str:
        """What to say if a confined child's failure looks like the sandbox's doing."""
        view = self._view(CONFINED) if self.confines() else None
        return denial(output, self.spec.workspace, view) if view else ""

    def findings(self) -> Sequence[Finding]:
        if self.spec.mode == "off":
            text = "Off: children are not confined, and under --perms ask every command asks."
            return [Finding("sandbox", "warning", text, "Use --sandbox warn.")]
        network = "on" if self.spec.network else "off"
        if self.backend == "bubblewrap":
            return [Finding("sandbox", "info", f"bubblewrap, with the network {network}.")]
        if self.backend == "landlock":
            tcp = "TCP, " if landlock.abi() < landlock.NETWORK_ABI else ""
            text = (
                f"Landlock, with the network {network}. It does not stop {tcp}UDP, Unix sockets or "
                "chmod, and cannot protect .git/hooks, .git/config or agent configuration inside "
                "the workspace; a command that changes those is reported."
            )
            return [Finding("sandbox", "warning", text, self._fix())]
        strict = self.spec.mode == "strict"
        return [Finding("sandbox", "error" if strict else "warning", self._absence(), self._fix())]

    async def aclose(self) -> None:
        await asyncio.gather(*(child.end() for child in self._children), return_exceptions=True)
        if self._temporary:
            shutil.rmtree(self._temporary, ignore_errors=True)
            self._temporary = None

    @property
    def _bubblewrap(self) -> tuple[str | None, str]:
        return bubblewrap.find(self.env.get("PATH", ""))

    def _absence(self) -> str:
        if self.spec.mode == "strict":
            return "No sandbox works on this system, and --sandbox strict runs nothing without one."
        return (
            "No sandbox works on this system: children are not confined, "
            "and under --perms ask every command asks."
        )

    def _fix(self) -> str:
        if sys.platform != "linux":
            return "Use --sandbox warn to run them unconfined." * (self.spec.mode == "strict")
        if self.spec.backend != "auto":
            return f"Unset FERRULE_SANDBOX_BACKEND, which asks for {self.spec.backend}."
        return f"Install bubblewrap and allow it user namespaces ({self._bubblewrap[1]})."

    def _view(self, access: Access) -> View | None:
        if self.backend is None:
            if self.spec.mode == "strict":
                raise SpawnError(f"{self._absence()} {self._fix()}")
            if self.spec.mode == "warn" and not self._warned:
                self._warned = True
                self._warn(f"{self._absence()} {self._fix()}".strip())
            return None
        if self._temporary is None or not self._temporary.is_dir():
            import tempfile

            self._temporary = real(tempfile.mkdtemp(prefix="ferrule-", dir=self.env.get("TMPDIR")))
            guardian.remove_at_exit(self._temporary)
        make_private(self._layout.caches)
        make_private(self.spec.state)  # It can be hidden only if it exists.
        return self._layout.view(access, self._temporary)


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


def _restricted(
    restrict: Callable[[], None], start: "Callable[[], subprocess.Popen[bytes]]"
) -> "subprocess.Popen[bytes]":
    """Starts a child from a thread that restricts itself first.

    The thread is gone before the gate opens: a child could trace a thread that shares its rules.
    """
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as thread:
        try:
            thread.submit(restrict).result()
        except Exception as error:
            raise SpawnError(f"The sandbox could not be set up: {error}.") from error
        return thread.submit(start).result()
