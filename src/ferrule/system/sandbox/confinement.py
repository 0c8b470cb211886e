"""The sandbox as a whole: picks a backend, applies it to a child, and says what it did."""

import asyncio
import os
import shutil
import sys
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from ferrule.contracts.advice import Fix
from ferrule.contracts.extension import Finding
from ferrule.system.disk.files import make_private
from ferrule.system.processes.environment import HIDDEN_STATE, private_folders
from ferrule.system.processes.guardian import KEEP_MARK, guardian
from ferrule.system.protected import real
from ferrule.system.sandbox import bubblewrap, landlock
from ferrule.system.sandbox.backend import Backend, SpawnError
from ferrule.system.sandbox.denials import denial
from ferrule.system.sandbox.remedies import remedy
from ferrule.system.sandbox.view import Access, Layout, SandboxSpec, View
from ferrule.system.tree.survey import SensitiveFiles, changes

_MOST_NAMED = 20
_LIBRARIES = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/nix/store", "/gnu/store")


class Confinement:
    def __init__(
        self, spec: SandboxSpec, env: Mapping[str, str], warn: Callable[[str], None]
    ) -> None:
        self.spec = spec
        self._env = env
        self._warn = warn
        self._layout = Layout(spec, env)
        self._temporary: Path | None = None
        self._warned = False
        self._registries: dict[str, str] = {}
        self._comparing: set[asyncio.Task[None]] = set()

    @cached_property
    def backend(self) -> Backend | None:
        """What confines children here. The first look probes the system."""
        if self.spec.mode == "off" or sys.platform != "linux":
            return None
        if self.spec.backend != "landlock" and (program := self._bubblewrap[0]):
            return bubblewrap.Bubblewrap(program, self._env, self.spec.cache)
        return landlock.Landlock() if self.spec.backend != "bubblewrap" and landlock.abi() else None

    @property
    def hides_files(self) -> bool:
        """Whether files can be closed to a child that may write."""
        return bool(self.backend and self.backend.hides_files)

    @property
    def has_own_tmp(self) -> bool:
        """Whether `/tmp` is a private folder for commands."""
        return bool(self.backend and self.backend.has_own_tmp)

    def view(self, access: Access) -> View | None:
        """What a child will see. None if there is no sandbox, unless that is refused."""
        if self.backend is None:
            if self.spec.mode == "strict":
                raise SpawnError(f"{self._absence()} {self._fix()}")
            if self.spec.mode == "warn" and not self._warned:
                self._warned = True
                self._warn(f"{self._absence()} {self._fix()}".strip())
            return None
        make_private(self._layout.caches)
        make_private(self.spec.state)  # It can be hidden only if it exists.
        self._registries = self._layout.registries.copy()
        return self._layout.view(access, access.temporary or self.temporary())

    def sealed_off(self, program: Path) -> list[str]:
        """Words to put before a program that needs no variable, no network and no file."""
        if self.backend is None:
            self.view(Access())  # It warns, or refuses.
        readable = [program, *map(Path, _LIBRARIES)]
        return ["/usr/bin/env", "-i", *(self.backend.sealed_off(readable) if self.backend else ())]

    def temporary(self) -> Path:
        """The session's own folder, which commands get as `$TMPDIR`."""
        if self._temporary is None or not self._temporary.is_dir():
            import tempfile

            self._temporary = real(tempfile.mkdtemp(prefix="ferrule-", dir=self._env.get("TMPDIR")))
            guardian.remove_at_exit(self._temporary)
        return self._temporary

    def keep_if_temporary(self, path: Path) -> bool:
        """If a real path lies in the temporary folder, lets that folder outlive the session."""
        if not (self._temporary and path.is_relative_to(self._temporary)):
            return False
        os.close(os.open(self._temporary / KEEP_MARK, os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK))
        return True

    def is_added(self, path: Path) -> bool:
        """Whether a real path lies in an added folder, or in the temporary one."""
        return any(map(path.is_relative_to, filter(None, (self._temporary, *self.spec.added()))))

    def in_tmp(self, path: Path) -> Path | None:
        """Where a path below `/tmp` leads for a command, if that is not where it leads for us."""
        if path.parts[:2] != ("/", "tmp") or ".." in path.parts or not self.has_own_tmp:
            return None
        view, top = self._layout.view(Access(), self.temporary()), Path(*path.parts[:3])
        mounts = (*view.read, *view.write, *view.links)
        if len(path.parts) > 2 and any(it.is_relative_to(top) for it in mounts):
            return None
        return self.temporary().joinpath(*path.parts[2:])

    def as_commands_name_it(self, path: Path) -> Path:
        if self._temporary and path.is_relative_to(self._temporary) and self.has_own_tmp:
            return "/tmp" / path.relative_to(self._temporary)
        return path

    async def with_rules(self, access: Access) -> Access:
        """Also closes what the user has denied, as far as the backend can."""
        able = self.hides_files or (self.backend and (access.read_only or access.bare))
        if not (access.ruled and able and (find := self.spec.finder())):
            return access
        closed = await asyncio.to_thread(find)
        hidden, frozen = self._fitting(closed.hidden), self._fitting(closed.read_only)
        return replace(access, hidden=access.hidden + hidden, frozen=access.frozen + frozen)

    def cannot_close(self) -> str:
        """Why denied paths are not closed to every command, or nothing."""
        if self.backend is None:
            return "there is no sandbox"
        return (
            "" if self.hides_files else f"{self._name} can hide them only from read-only commands"
        )

    def _fitting(self, paths: tuple[Path, ...]) -> tuple[Path, ...]:
        if not self.backend or len(paths) <= (most := self.backend.most_hidden):
            return paths
        self._warn(
            f"Deny rules cover more than {most:,} files and folders. The sandbox closes only the "
            "shallowest to scripts. Deny their folders instead."
        )
        return tuple(sorted(paths, key=lambda path: len(path.parts))[:most])

    def variables(self, view: View, inherited: Mapping[str, str], *, bare: bool) -> dict[str, str]:
        common = self._registries | {HIDDEN_STATE: str(self.spec.state)}
        if not self.has_own_tmp:  # Java ignores TMPDIR.
            options = inherited.get("JAVA_TOOL_OPTIONS", "")
            common["JAVA_TOOL_OPTIONS"] = f'{options} -Djava.io.tmpdir="{view.temporary}"'.strip()
        if bare:
            temporary = "/tmp" if self.has_own_tmp else str(view.temporary)
            return {"TMPDIR": temporary} | common
        return private_folders(view.temporary, self._layout.caches) | common

    @property
    def survey(self) -> SensitiveFiles:
        """Of the workspace and the added folders."""
        return self._layout.survey

    @property
    def outside(self) -> SensitiveFiles:
        """Of the other folders that a child can read."""
        return self._layout.outside

    def git_folders(self) -> list[Path]:
        """The workspace's, which a child may write wherever they lie."""
        return self._layout.git_folders()

    def why_not_contained(self) -> str:
        """Why a command cannot have loopback alone and its secret files hidden. It may block."""
        if self.backend is None:
            return "there is no sandbox"
        if not self.hides_files:
            return f"{self._name} cannot hide files from a command that writes: it needs bubblewrap"
        return self.backend.why_not_isolated()

    def why_not_filtered(self) -> str:
        """Why a child cannot be held to some hosts, or nothing."""
        return self.backend.why_not_filtered() if self.backend else "there is no sandbox"

    def server_gaps(self) -> str:
        """Sentences on what is not enforced of a server's reach here, or nothing."""
        if self.backend:
            return self.backend.server_gaps()
        cause = "the sandbox is off" if self.spec.mode == "off" else "no sandbox works here"
        return f"Not enforced: {cause}, so it has all of your rights."

    def why_not_hidden(self, secrets: Collection[object]) -> str:
        """Why the secret files of the last survey cannot be hidden from a child, or nothing."""
        if not self.survey.is_complete:
            return "a folder lies too deep to be searched for secret files"
        if self.backend and len(secrets) > self.backend.most_hidden:
            return f"the sandbox cannot hide more than {self.backend.most_hidden:,} secret files"
        return ""

    @asynccontextmanager
    async def watch(
        self, report: Callable[[str], None], vet: Callable[[list[str]], list[str]] = list
    ) -> AsyncIterator[None]:
        """Run a child inside this, to `report` what it did to configuration.

        Landlock cannot guard that, and bubblewrap cannot guard what does not exist yet. `report`
        gets the end of a sentence. `vet` gets the changed files first, and gives those to report.
        """
        await self.survey.look()
        before = dict(self.survey.configuration)

        async def compare() -> None:
            await self.survey.look()
            if files := vet(changes(before, self.survey.configuration)):
                report(self._changed(files))

        try:
            yield
        finally:
            task = asyncio.create_task(compare())
            self._comparing.add(task)
            task.add_done_callback(self._comparing.discard)
            # After an interrupt, the report on a large project may come later than the prompt.
            current = asyncio.current_task()
            await asyncio.wait([task], timeout=0.2 if current and current.cancelling() else None)

    def lost_registries(self, command: str) -> list[str]:
        """What to tell the user before a command that may ask the wrong registry."""
        return [
            f"The sandbox does not pass on {path}, which names a package registry, so the public "
            "one may be asked instead. Name the registry in the project's own settings."
            for path in self._layout.registries.lost_to(command)
            if self.backend and not any(map(path.is_relative_to, self.spec.extra_ro))
        ]

    def _changed(self, files: list[str]) -> str:
        names = [file.removeprefix(f"{self.spec.workspace}/") for file in files[:_MOST_NAMED]]
        more = f" and {len(files) - _MOST_NAMED:,} more" if len(files) > _MOST_NAMED else ""
        return (
            f"changed {', '.join(names)}{more}, which can instruct an agent or make programs run "
            "outside the sandbox. Check the change."
        )

    def explain(self, output: str, access: Access | None = None) -> str:
        """What to say if a confined child's failure looks like the sandbox's doing."""
        view = self.view(access or Access()) if self.backend else None
        is_cut = not self.spec.network
        return denial(output, self.spec.workspace, view, is_cut=is_cut) if view else ""

    def findings(self) -> Sequence[Finding]:
        extras = {"RO": self.spec.extra_ro, "RW": self.spec.extra_rw}
        missing = [
            Finding(
                "sandbox",
                "warning",
                f"{path} does not exist, so it cannot be granted.",
                f"Make it, or mend FERRULE_SANDBOX_EXTRA_{kind}.",
            )
            for kind, paths in extras.items()
            for path in paths
            if not os.access(path, os.F_OK)
        ]
        return [self._state(), *missing]

    def _state(self) -> Finding:
        if self.spec.mode == "off":
            text = "Off: children are not confined, and a command asks unless a rule covers it."
            return Finding("sandbox", "warning", text, f"Use {Fix('sandbox', 'warn')}.")
        network = "on" if self.spec.network else "off"
        if self.backend:
            gaps = self.backend.gaps()
            text = f"{self._name}, with the network {network}. {gaps}".strip()
            return Finding("sandbox", "warning" if gaps else "info", text, gaps and self._fix())
        strict = self.spec.mode == "strict"
        return Finding("sandbox", "error" if strict else "warning", self._absence(), self._fix())

    async def close(self) -> None:
        await asyncio.gather(*self._comparing, return_exceptions=True)
        if backend := vars(self).get("backend"):
            backend.close()
        if self._temporary and not (self._temporary / KEEP_MARK).exists():
            shutil.rmtree(self._temporary, ignore_errors=True)
        self._temporary = None

    @property
    def _name(self) -> str:
        return self.backend.name.capitalize() if self.backend else ""

    @property
    def _bubblewrap(self) -> tuple[str | None, str]:
        return bubblewrap.find(self._env.get("PATH", ""))

    def _absence(self) -> str:
        if self.spec.mode == "strict":
            strict = Fix("sandbox", "strict")
            return f"No sandbox works on this system, and {strict} runs nothing without one."
        return (
            "No sandbox works on this system: children are not confined, "
            "and a command asks unless a rule covers it."
        )

    def _fix(self) -> str:
        if sys.platform != "linux":
            return f"Use {Fix('sandbox', 'warn')} to run them unconfined." * (
                self.spec.mode == "strict"
            )
        if self.spec.backend != "auto":
            return f"Unset FERRULE_SANDBOX_BACKEND, which asks for {self.spec.backend}."
        return remedy(self._bubblewrap[1])
