"""MCP servers from npm: an exact version with its integrity hash, installed with scripts off."""

import re
from typing import Any

import msgspec
from msgspec.structs import replace

from ferrule.catalog.sources.npm_pins import read_pins, write_pins
from ferrule.catalog.sources.packages import check_integrity, choose_program, package_fetched
from ferrule.catalog.sources.staging import Fetched, StagingFolder
from ferrule.catalog.types.descriptor import Npm, Package, Pins
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Json

_SPEC = r"((?:@[a-z0-9][\w.-]*/)?[A-Za-z0-9][\w.-]*)(?:@([\w^~<>=*][\w.^~<>=*+ |-]*))?"
_INSTALL_SCRIPTS = ("preinstall", "install", "postinstall")
_QUIET = ("--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error")
# A dependency from git would be built by running its code.
_NO_CODE = ("--ignore-scripts", "--git=/usr/bin/false")
_FLAGS = (*_NO_CODE, "--omit=dev", "--package-lock=true", "--lockfile-version=3", *_QUIET)


class _Dist(msgspec.Struct, rename="camel"):
    integrity: str = ""
    shasum: str = ""
    unpacked_size: int = 0


class _Manifest(msgspec.Struct):
    version: str
    dist: _Dist
    description: Any = ""
    license: Any = ""
    bin: dict[str, str] | str = {}
    scripts: Json = {}
    deprecated: Any = ""


def spec_of(source: Package) -> re.Match[str] | None:
    """None for what is no name in the registry."""
    is_file = source.package.endswith((".tgz", ".tar", ".tar.gz"))
    return None if is_file else re.fullmatch(_SPEC, source.package)


async def fetch_npm(source: Npm, stage: StagingFolder) -> Fetched:
    exact = source.version is None or re.fullmatch(r"\d[\w.+-]*", source.version)
    if not (spec := spec_of(source)) or not exact:
        raise FerruleError(
            f"source.package: {source.package[:80]!r} must be a name in the npm registry, with "
            "an optional @version. URLs, paths and options are not taken."
        )
    name, short = spec[1], spec[1].rpartition("/")[2]
    # With a manifest of its own, npm looks no further up for a project and its settings.
    (stage.folder / "package.json").write_text('{"private": true}')
    manifest = await _view(f"{name}@{source.version or spec[2] or 'latest'}", stage)
    integrity = manifest.dist.integrity or f"sha1:{manifest.dist.shasum}"
    check_integrity(source, integrity)
    programs = [short] if isinstance(manifest.bin, str) else list(manifest.bin)
    program = choose_program(source, programs, short)

    async def resolve() -> Pins:
        wanted = {name: manifest.version}
        own = {"private": True, "dependencies": wanted}
        (stage.folder / "package.json").write_bytes(msgspec.json.encode(own))
        if stage.pins:
            write_pins(stage.folder, wanted, stage.pins)
        else:
            await stage.run(["npm", "install", "--package-lock-only", *_FLAGS])
        pins = read_pins(stage.folder)
        if manifest.dist.integrity:
            check_integrity(pinned, pins.get(f"node_modules/{name}", {}).get("integrity"))
        return pins

    async def install() -> str:
        await stage.run(["npm", "ci", *_FLAGS])
        return str(stage.folder / "node_modules/.bin" / program)

    scripts = [f"{k}: {manifest.scripts[k]}" for k in _INSTALL_SCRIPTS if k in manifest.scripts]
    warnings = ["Its install scripts are not run, so it may not work."] if scripts else []
    if manifest.deprecated:
        warnings.append(f"It is deprecated: {manifest.deprecated}")
    pinned = replace(source, version=manifest.version, integrity=integrity)
    return package_fetched(
        pinned,
        program,
        resolve,
        install,
        id=short,
        description=str(manifest.description or ""),
        license=str(manifest.license or ""),
        size=manifest.dist.unpacked_size,
        scripts=tuple(scripts),
        warnings=tuple(warnings),
    )


async def _view(spec: str, stage: StagingFolder) -> _Manifest:
    printed = await stage.run(["npm", "view", "--json", *_QUIET, "--", spec])
    try:
        found = msgspec.json.decode(printed, type=_Manifest | list[_Manifest])
    except msgspec.DecodeError:
        found = []
    if not found:
        raise FerruleError(f"source.package: npm has no {spec}.")
    versions: list[_Manifest] = found if isinstance(found, list) else [found]
    return max(versions, key=lambda it: [int(n) for n in re.findall(r"\d+", it.version)[:3]])
