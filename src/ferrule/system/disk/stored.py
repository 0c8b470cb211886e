"""The versioned JSON files that Ferrule stores."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import msgspec

from ferrule.contracts.errors import FerruleError
from ferrule.contracts.text import all_encodable
from ferrule.system.disk.files import set_aside, write_atomic

T = TypeVar("T")


class _Versioned(msgspec.Struct):
    version: int


def check_version(path: Path, found: int, known: int) -> None:
    if found > known:
        raise FerruleError(f"{path} was written by a newer Ferrule. Upgrade to open it.")


def load_stored(path: Path, kind: type[T], version: int, warn: Callable[[str], None]) -> T | None:
    """A stored JSON object, or None if it is missing, or damaged and now set aside."""
    try:
        data = path.read_bytes()
        check_version(path, msgspec.json.decode(data, type=_Versioned).version, version)
        return msgspec.json.decode(data, type=kind)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        warn(f"{path} is damaged ({error}). It was set aside as {set_aside(path).name}.")
        return None


def save_stored(path: Path, value: msgspec.Struct, version: int, *, private: bool = True) -> None:
    data = msgspec.json.encode({"version": version, **all_encodable(msgspec.to_builtins(value))})
    write_atomic(path, msgspec.json.format(data) + b"\n", private=private)
