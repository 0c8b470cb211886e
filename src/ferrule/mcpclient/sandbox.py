"""Builds the sandbox of a confined server from its reach."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from ferrule.config.places import Places
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.reach import Reach
from ferrule.mcpclient.deadlines import Deadlines
from ferrule.mcpclient.paths import file_stem
from ferrule.mcpclient.reach import SCRIPTS, granted_paths
from ferrule.system.disk.files import make_private
from ferrule.system.network.gate import HostGate
from ferrule.system.processes.guardian import guardian
from ferrule.system.protected import real
from ferrule.system.sandbox.view import below, within
from ferrule.system.secrecy import Secrecy
from ferrule.system.secrets.redact import Redactor
from ferrule.system.spawner import Access, Spawner

_PROJECT_FILES = ("package.json", "pyproject.toml", "requirements.txt", "deno.json", "pyvenv.cfg")
_MOST_SIBLINGS = 100


def private_home(places: Places, name: str, owner: str) -> Path:
    """`owner` tells apart servers of one name, so that none finds another's logins."""
    return places.data / "homes" / file_stem(name, owner)


class ServerSandbox:
    """For one connection. `own` has the server's own folders, beside its private `home`."""

    def __init__(
        self,
        reach: Reach,
        home: Path,
        own: Sequence[Path],
        places: Places,
        spawner: Spawner,
        redactor: Redactor,
        gate: HostGate,
    ) -> None:
        self.reach = reach
        self.home = home
        self.gate = gate
        self.deadlines = Deadlines()
        """The connection's, which stand still while the user is asked about a host."""
        self._own = own
        self._places = places
        self._spawner = spawner
        self._redactor = redactor
        self._temporary: Path | None = None
        self._closed: set[tuple[Path, int]] = set()

    async def access(self, argv: Sequence[str], cwd: Path) -> Access:
        places, sandbox = self._places, self._spawner.sandbox
        own = [make_private(it) for it in (self.home, *self._own)]
        write = granted_paths(self.reach.write, places)
        changeable = [places.repository, places.workspace, *own, *write]
        read = _unswapped(granted_paths(self.reach.read, places), changeable)
        write = _unswapped(write, changeable)
        self._link_into_home([*read, *write])
        found = os.sep not in argv[0] and shutil.which(argv[0], path=self._spawner.env.get("PATH"))
        code = list(_own_code([found or argv[0], *argv[1:]], cwd, changeable, places.home))
        is_filtered = not sandbox.why_not_filtered()
        access = Access(
            bare=True,
            network="open" if self.reach.hosts and not is_filtered else "off",
            hosts=self.gate if is_filtered else None,
            read=(*read, *code, *([places.workspace] if self._lies_above else [])),
            write=(*own, *write),
            temporary=self._temporary_folder(),
        )
        access = await self._with_secrets_hidden(access)
        self._closed = _identities(access)
        return access

    async def is_outdated(self) -> bool:
        """Whether a file to hide has appeared or been replaced since the server started."""
        return not _identities(await self._with_secrets_hidden(Access(bare=True))) <= self._closed

    def close(self) -> None:
        if self._temporary:
            shutil.rmtree(self._temporary, ignore_errors=True)

    async def _with_secrets_hidden(self, access: Access) -> Access:
        sandbox, secrecy = self._spawner.sandbox, self._secrecy
        if not (sandbox.hides_files or (sandbox.backend and not self._writes_workspace)):
            return access
        files = await secrecy.files(outside=False)
        if obstacle := sandbox.why_not_hidden(files):
            raise FerruleError(f"it cannot be confined here, because {obstacle}.")
        histories = [await secrecy.history(secrecy.secret_kind(files), files)]
        if denied := self._spawner.spec.denied_kind():
            histories.append(await secrecy.history(denied))
        named = set(map(real, granted_paths(self.reach.read + self.reach.write, self._places)))
        access = replace(access, hidden=tuple(it for it in map(Path, files) if it not in named))
        for history in histories:
            access = history.covering(access, can_replace=sandbox.hides_files)
        return replace(await sandbox.with_rules(access), ruled=False)

    @property
    def _lies_above(self) -> bool:
        """Whether its project holds the session's folder, with no repository around the two."""
        return below(self._spawner.spec.repository, [self._places.workspace])

    @cached_property
    def _secrecy(self) -> Secrecy:
        spawner, top = self._spawner, self._places.workspace
        if self._lies_above:
            spec = replace(spawner.spec, workspace=top, repository=top)
            spawner = Spawner(spec, spawner.env, lambda text: None)
        return Secrecy(spawner, self._redactor)

    @property
    def _writes_workspace(self) -> bool:
        top = real(self._places.repository)
        paths = map(real, granted_paths(self.reach.write, self._places))
        return any(within(it, [top]) or within(top, [it]) for it in paths)

    def _temporary_folder(self) -> Path:
        if self._temporary is None:
            parent = self._spawner.env.get("TMPDIR")
            self._temporary = real(tempfile.mkdtemp(prefix="ferrule-", dir=parent))
            guardian.remove_at_exit(self._temporary)
        return self._temporary

    def _link_into_home(self, paths: Sequence[Path]) -> None:
        """A server that is granted `~/.aws` looks for it in the home folder that it was given."""
        for path in (it for it in paths if below(it, [self._places.home])):
            link = self.home / path.relative_to(self._places.home)
            if within(real(link.parent), [real(self.home)]):
                with suppress(OSError):
                    link.parent.mkdir(parents=True, exist_ok=True)
                    link.symlink_to(path)


def _identities(access: Access) -> set[tuple[Path, int]]:
    """A mount hides a file and not a name, so a file that was saved anew counts as another."""
    found = set()
    for path in (*access.hidden, *access.frozen, *access.replaced):
        with suppress(OSError):
            found.add((path, path.lstat().st_ino))
    return found


def _unswapped(paths: Sequence[Path], changeable: Sequence[Path]) -> list[Path]:
    """Less those that lead out of a folder where the model or the server could have put a link."""
    return [
        path
        for path in paths
        if all(within(real(path), [real(it)]) for it in changeable if below(path, [it]))
    ]


def _own_code(
    argv: Sequence[str], cwd: Path, changeable: Sequence[Path], home: Path
) -> Iterator[Path]:
    """The program and its script, each with the project or the modules that it lies among."""
    scripts = [it for it in argv[1:] if it.endswith(SCRIPTS)][:1]
    for name in [argv[0]] * (os.sep in argv[0]) + scripts:
        path = Path(os.path.normpath(cwd / name))
        if within(path, changeable) or not os.path.isfile(path):  # noqa: PTH113
            continue
        for file in {path, real(path)}:
            above = (up for up in file.parents[:3] if not within(home, [up]))
            tops = [up for up in above if any((up / it).is_file() for it in _PROJECT_FILES)]
            siblings = file.parent.glob(f"*{file.suffix}") if file.suffix in SCRIPTS else ()
            modules = (it for it in siblings if not it.is_symlink())
            yield from tops[:2] or [file, *islice(modules, _MOST_SIBLINGS)]
