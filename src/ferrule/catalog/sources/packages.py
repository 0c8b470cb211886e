"""What servers from npm and from PyPI have in common."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from msgspec.structs import replace

from ferrule.catalog.sources.staging import Fetched, source_hash
from ferrule.catalog.types.descriptor import Npm, Package, Pins, Pypi
from ferrule.catalog.types.reports import Inspection
from ferrule.config.document import Node
from ferrule.config.values import convert
from ferrule.contracts.errors import FerruleError
from ferrule.mcpclient import ServerEntry, variables
from ferrule.mcpclient.review import what_runs

OPTIONS = (
    "cwd",
    "timeout_sec",
    "startup_timeout_sec",
    "sandbox",
    "reach",
    "includeTools",
    "excludeTools",
)


def check_integrity(source: Package, found: str | None) -> None:
    if source.integrity not in (None, found):
        raise FerruleError(
            f"source.integrity: {source.package} is refused, because its hash is {found}, "
            f"and not {source.integrity}."
        )


def choose_program(source: Package, programs: Sequence[str], name: str) -> str:
    programs = [program for program in programs if "/" not in program]
    wanted = source.bin or (programs[0] if len(programs) == 1 else name)
    if wanted not in programs:
        offered = f"Name one of: {', '.join(programs)}" if programs else "It has none at all"
        raise FerruleError(f"source.bin: {source.package} has no program {wanted!r}. {offered}.")
    return wanted


def package_fetched(
    source: Npm | Pypi,
    program: str,
    resolve: Callable[[], Awaitable[Pins]],
    install: Callable[[], Awaitable[str]],
    **findings: Any,
) -> Fetched:
    """`install` gives the path of the program that it has installed."""
    if unknown := source.options.keys() - set(OPTIONS):
        raise FerruleError(f"source.options: {min(unknown)!r} is not one of {', '.join(OPTIONS)}.")
    fields = {**source.options, "args": source.args, "env": source.env}
    entry = convert(Node.of(fields, "source.options"), ServerEntry)

    resolved: list[Pins] = []

    async def resolve_once() -> Pins:
        if not resolved:
            resolved.append(await resolve())
        return resolved[0]

    async def build() -> ServerEntry:
        await resolve_once()
        return replace(entry, command=await install())

    reads = variables(entry).names
    runs = what_runs(replace(entry, command=program))
    found = Inspection(
        kind="mcp", source=source, hash=source_hash(source), runs=runs, variables=reads, **findings
    )
    return Fetched(found, build, resolve=resolve_once, server=replace(entry, command=program))
