"""MCP servers from PyPI: wheels only, so no build runs, each in an environment of its own."""

import asyncio
import importlib.metadata
import re
import shutil
import sys
import zipfile
from importlib.util import find_spec

from msgspec.structs import replace

from ferrule.catalog.sources import pypi_pins
from ferrule.catalog.sources.packages import check_integrity, choose_program, package_fetched
from ferrule.catalog.sources.staging import Fetched, StagingFolder
from ferrule.catalog.types.descriptor import Package, Pins, Pypi
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.text import one_line

_SPEC = r"([A-Za-z0-9][\w.-]*)(\[[\w.,-]+\])?(?:@([\w.!+]+)|([<>=!~][\w.!+*,<>=~ ]+))?"
_FLAGS = ("--quiet", "--no-input", "--disable-pip-version-check", "--only-binary=:all:")


def spec_of(source: Package) -> re.Match[str] | None:
    """None for what is no name on PyPI."""
    is_file = source.package.endswith((".whl", ".zip", ".gz", ".tar", ".tgz"))
    return None if is_file else re.fullmatch(_SPEC, source.package)


async def fetch_pypi(source: Pypi, stage: StagingFolder) -> Fetched:
    exact = source.version is None or re.fullmatch(r"\d[\w.!+]*", source.version)
    if not (spec := spec_of(source)) or not exact:
        raise FerruleError(
            f"source.package: {source.package[:80]!r} must be a name on PyPI, with an optional "
            "==version. URLs, paths and options are not taken."
        )
    name, extras, version = spec[1], spec[2] or "", source.version or spec[3]
    wanted = name + (f"=={version}" if version not in (None, "latest") else spec[4] or "")
    pip = await _pip(stage)
    await stage.run([*pip, "download", *_FLAGS, "--no-deps", "--dest=wheel", "--", wanted])
    (wheel,) = (stage.folder / "wheel").iterdir()
    own = pypi_pins.pins_of_wheels([wheel])
    integrity = next(iter(own.values()))["integrity"]
    if source.integrity and pypi_pins.is_for_another_platform(own, stage.pins):
        integrity = source.integrity
    check_integrity(source, integrity)
    with zipfile.ZipFile(wheel) as archive:
        info = next(it for it in zipfile.Path(archive).iterdir() if it.name.endswith(".dist-info"))
        package = importlib.metadata.PathDistribution(info)
        facts, programs = package.metadata, package.entry_points.select(group="console_scripts")
        files = {entry.filename: entry.file_size for entry in archive.infolist()}
    program = choose_program(source, sorted(programs.names), name)

    async def resolve() -> Pins:
        (stage.folder / "pins.txt").write_text(pypi_pins.constraints(stage.pins))
        flags = (*_FLAGS, "--constraint=pins.txt", "--dest=wheel")
        await stage.run([*pip, "download", *flags, "--", f"{wheel}{extras}"])
        found = await asyncio.to_thread(pypi_pins.pins_of_wheels, wheel.parent.iterdir())
        if stage.pins:
            pypi_pins.check_pins(found, stage.pins, stage.warn)
        # A lockfile's pins stay as they are, so that it does not change with the platform.
        return stage.pins or found

    async def install() -> str:
        wheels = map(str, wheel.parent.iterdir())
        await stage.run([*pip, "install", *_FLAGS, "--no-index", "--no-deps", "--", *wheels])
        shutil.rmtree(wheel.parent)
        return str(stage.folder / "venv/bin" / program)

    licences = facts.get_all("License-Expression") or facts.get_all("License") or [""]
    return package_fetched(
        replace(source, version=facts["Version"], integrity=integrity),
        program,
        resolve,
        install,
        id=name,
        description=(facts.get_all("Summary") or [""])[0],
        license=one_line(licences[0], 80),
        files=tuple(files),
        size=sum(files.values()),
        warnings=tuple(f"{it} runs at each start." for it in files if it.endswith(".pth")),
    )


async def _pip(stage: StagingFolder) -> list[str]:
    """Makes the environment. Ferrule's own pip serves it, which saves seconds, if there is one."""
    python, own = str(stage.folder / "venv/bin/python"), find_spec("pip") is not None
    flags = ["--without-pip"] if own else []
    await stage.run([sys.executable, "-I", "-m", "venv", *flags, "venv"])
    return [sys.executable, "-m", "pip", "--python", python] if own else [python, "-m", "pip"]
