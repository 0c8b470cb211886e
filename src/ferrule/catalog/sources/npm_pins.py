"""An npm server's dependencies, as npm's own lockfile has them, less the registry's address."""

import re
from pathlib import Path

import msgspec

from ferrule.catalog.types.descriptor import Pins
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Json

_LOCK = "package-lock.json"
_EDGES = ("dependencies", "optionalDependencies", "peerDependencies")
_KEPT = (
    *("name", "version", "integrity", "bin", "os", "cpu", "libc", "optional", "peer", *_EDGES),
    *("peerDependenciesMeta", "acceptDependencies", "bundleDependencies", "inBundle"),
    "hasShrinkwrap",
)
_PATH = r"(?:(?:^|/)node_modules/(?:@[\w~-][\w.~-]*/)?[\w~-][\w.~-]*)+"


class _Lock(msgspec.Struct):
    packages: Pins = {}


def read_pins(folder: Path) -> Pins:
    packages = msgspec.json.decode((folder / _LOCK).read_bytes(), type=_Lock).packages
    return _kept({path: it for path, it in packages.items() if path})


def write_pins(folder: Path, wanted: Json, pins: Pins) -> None:
    for path, pin in pins.items():
        if not (re.fullmatch(_PATH, path) and re.fullmatch(r"\d[\w.+-]*", str(pin.get("version")))):
            raise FerruleError(f"dependencies: {path[:200]!r} is not a package with a version.")
    packages = {"": {"dependencies": wanted}, **_kept(pins)}
    (folder / _LOCK).write_bytes(msgspec.json.encode({"lockfileVersion": 3, "packages": packages}))


def _kept(packages: Pins) -> Pins:
    """An address stays only where a package asks for its dependency by that address."""
    edges = (it.get(key) for it in packages.values() for key in _EDGES)
    asked = {str(spec) for each in edges if isinstance(each, dict) for spec in each.values()}
    return {
        path: {k: v for k, v in it.items() if k in _KEPT or (k == "resolved" and str(v) in asked)}
        for path, it in packages.items()
    }
