"""A PyPI server's dependencies: each one's version, and the wheel that was taken for it."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from ferrule.catalog.types.descriptor import Pins
from ferrule.config.files import Warn
from ferrule.contracts.errors import FerruleError


def pins_of_wheels(wheels: Iterable[Path]) -> Pins:
    pins = {}
    for wheel in sorted(wheels):
        name, version = wheel.name.split("-")[:2]
        with wheel.open("rb") as file:
            integrity = f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
        pins[_normal(name)] = {"version": version, "wheel": wheel.name, "integrity": integrity}
    return pins


def pins_of_environment(folder: Path) -> Pins:
    """Of a server that was installed before pins were kept. Its wheels are gone."""
    found = (it.stem.split("-") for it in folder.glob("venv/lib/*/site-packages/*-*.dist-info"))
    return {_normal(words[0]): {"version": words[1]} for words in sorted(found)}


def constraints(pins: Pins) -> str:
    lines = [f"{name}=={pin.get('version')}" for name, pin in pins.items()]
    if bad := [it for it in lines if not re.fullmatch(r"[a-z0-9][a-z0-9-]*==\d[\w.!+]*", it)]:
        raise FerruleError(f"dependencies: {bad[0][:200]!r} is not a package with a version.")
    return "\n".join(lines)


def is_for_another_platform(found: Pins, locked: Pins) -> bool:
    """Whether the same versions were locked, but as other wheels."""
    return all(
        name in locked
        and locked[name].get("version") == pin["version"]
        and locked[name].get("wheel", pin["wheel"]) != pin["wheel"]
        for name, pin in found.items()
    )


def check_pins(found: Pins, locked: Pins, warn: Warn) -> None:
    same = [
        name for name, pin in found.items() if locked.get(name, {}).get("wheel") == pin["wheel"]
    ]
    for name in same:
        if found[name]["integrity"] != locked[name].get("integrity"):
            wheel = found[name]["wheel"]
            raise FerruleError(
                f"dependencies: {wheel} is refused: it differs from the locked hash."
            )
    if others := [it for it in found if it not in same and "wheel" in locked.get(it, ())]:
        warn(
            "This platform takes other wheels than the locked ones, so only the version is pinned "
            f"for {', '.join(others)}."
        )
    if extra := [f"{name} {pin['version']}" for name, pin in found.items() if name not in locked]:
        warn(f"This platform also needs {', '.join(extra)}, which the lockfile does not pin.")


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
