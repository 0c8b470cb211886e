"""A server's reach as it is stored and shown, and the reach that its arguments suggest."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from ferrule.config.places import Places
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.reach import Reach, host_pattern
from ferrule.mcpclient.entry import ServerEntry, expand, variables
from ferrule.system.protected import real
from ferrule.system.sandbox.toolchains import toolchain_paths
from ferrule.system.sandbox.view import within
from ferrule.system.secrets.secret_names import has_secret_name

SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".rb", ".php", ".pl", ".sh", ".jar")

_DATA_FILES = (".db", ".sqlite", ".sqlite3", ".duckdb", ".jsonl", ".log")
_URL = r"[a-z][\w+.-]*://\S+"
_HOST_AND_PORT = r"(localhost|[\w-]+(\.[\w-]+)+):\d{2,5}"
_CREDENTIALS = (".ssh", ".gnupg", ".aws", ".kube", ".docker", ".config", ".local", ".mozilla")


def portable(reach: Reach, typed_in: Path, places: Places) -> Reach:
    """With each path as a lockfile has it. A relative one was meant from the folder `typed_in`."""

    def stored(names: tuple[str, ...]) -> tuple[str, ...]:
        paths = (_path(it, typed_in, places) for it in names)
        return tuple(dict.fromkeys(_portable(it, places) for it in paths))

    return replace(reach, read=stored(reach.read), write=stored(reach.write))


def granted_paths(names: tuple[str, ...], places: Places) -> list[Path]:
    return [_path(it, places.workspace, places) for it in names]


def refuse_missing(reach: Reach, places: Places) -> None:
    for path in granted_paths(reach.read + reach.write, places):
        if not os.access(path, os.F_OK):
            raise FerruleError(f"reach: {path} does not exist. Make it first, or mend the name.")


def proposed(entry: ServerEntry, places: Places, env: Mapping[str, str]) -> Reach:
    """The folders and addresses that an entry's arguments and variables name."""
    # A key is never an address, and one that is missing must not hide the rest.
    unset = dict.fromkeys(variables(entry).required, "\1")
    with suppress(FerruleError):
        entry = expand(entry, {**unset, **env}, str(places.workspace))
    cwd, hosts = places.resolve(entry.cwd), []
    read, write = [cwd], []
    for word in _words(entry):
        if re.fullmatch(_URL, word) or re.fullmatch(_HOST_AND_PORT, word):
            with suppress(ValueError):
                hosts.append(host_pattern(word))
        word = re.sub(r"^(sqlite|duckdb):///|^file://", "", word)
        if not word.isprintable() or "://" in word or not 0 < len(word) < 1_000:
            continue
        path = _path(word, cwd, places)
        if path.suffix in _DATA_FILES and os.path.isdir(path.parent):  # noqa: PTH112
            write.append(path.parent)  # A database keeps its journal beside it.
        elif os.path.isdir(path) and (word.startswith((".", "~")) or "/" in word):  # noqa: PTH112
            write.append(path)
        elif os.path.isfile(path) and path.suffix not in SCRIPTS:  # noqa: PTH113
            read.append(path)
    system = [real(it) for it in toolchain_paths(env, places.home) if it.is_absolute()]
    read = [it for it in read if not within(it, [places.repository, places.workspace])]

    def fitting(paths: list[Path]) -> tuple[str, ...]:
        return tuple(_portable(it, places) for it in paths if _may_propose(it, places, system))

    return Reach().plus(Reach(fitting(read), fitting(write), tuple(hosts)))


def in_words(reach: Reach | None, gaps: str) -> str:
    """`gaps` is what this system does not enforce."""
    if reach is None or reach.unconfined:
        return "Unconfined: it has all of your rights."
    if gaps:
        return f"{gaps} Its grants: {reach.grants or 'none'}."
    usual = "Confined: it reads the workspace, less secret files, and writes its own data."
    more = f" It may also {reach.grants}." if reach.grants else ""
    return usual + more + ("" if reach.hosts else " It has no network.")


def label_of(words: str) -> str:
    """The first of `in_words`, such as `confined` or `not enforced`."""
    return words.partition(":")[0].lower()


def _words(entry: ServerEntry) -> Iterator[str]:
    values = (it for name, it in entry.env.items() if name != "CLAUDE_PROJECT_DIR")
    for word in (*entry.args, *values):
        yield word.partition("=")[2] if word.startswith("-") else word


def _may_propose(path: Path, places: Places, system: list[Path]) -> bool:
    """The home folder, credentials and what the system runs are granted only by name."""
    target, home = real(path), real(places.home)
    ours = (places.config, places.state, places.data, places.cache)
    if within(home, [target]) or has_secret_name(target):
        return False
    if within(target, [real(places.workspace)]):
        return True
    closed = [it for it in system if not within(home, [it])]
    closed += [*map(real, ours), *(home / it for it in _CREDENTIALS)]
    closed += map(Path, ("/dev", "/proc", "/run", "/var/run"))
    return not within(target, closed) and len(target.parts) > 2


def _path(name: str, folder: Path, places: Places) -> Path:
    name = re.sub(r"^\$\{(workspaceFolder|CLAUDE_PROJECT_DIR)\}", ".", name.strip())
    name = re.sub(r"^\$(\{HOME\}|HOME\b)", "~", name)
    is_in_home = name.partition("/")[0] == "~"
    return Path(os.path.normpath(places.resolve(name) if is_in_home else folder / name))


def _portable(path: Path, places: Places) -> str:
    top = places.workspace if places.home.is_relative_to(places.repository) else places.repository
    if path.is_relative_to(top) and not places.home.is_relative_to(top):
        name = os.path.relpath(path, places.workspace)
        return name if name.startswith(".") else f"./{name}"
    if path.is_relative_to(places.home):
        return str("~" / path.relative_to(places.home))
    return str(path)
