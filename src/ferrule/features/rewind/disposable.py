"""Recognises folders that can be made again: caches, installed dependencies and build output.

Nothing in them is copied or recorded, so a name is never enough. The tool must have left its mark.
"""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

_CACHE_TAG = b"Signature: 8a477f597d28d172789f06886806bc55"
_IN_A_VENV = frozenset(
    {"pyvenv.cfg", "bin", "lib", "lib64", "include", "share", "etc", "man", "Lib", "Scripts"}
    | {".gitignore", "CACHEDIR.TAG", ".lock"}
)
_BESIDE_PACKAGE_JSON = (".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache", ".angular")
_BUILT = {"CMakeCache.txt": "CMakeLists.txt", "maven-status": "pom.xml"}
"""What a build tool leaves in its output folder, and the file that it builds from."""


def is_disposable(
    path: str, entries: Mapping[str, os.DirEntry[str]], is_tracked: Callable[[str], bool]
) -> bool:
    above, _, name = path.rpartition("/")
    if name == "__pycache__":
        return all(".pyc" in it for it in entries)
    if ".git" in entries:
        return False
    if "pyvenv.cfg" in entries:
        return _IN_A_VENV.issuperset(entries)
    if "CACHEDIR.TAG" in entries and entries["CACHEDIR.TAG"].is_file():
        with suppress(OSError), Path(path, "CACHEDIR.TAG").open("rb") as tag:
            return tag.read(len(_CACHE_TAG)) == _CACHE_TAG
    if name == "node_modules":
        has_loose_file = any(it.is_file() for key, it in entries.items() if key[0] != ".")
        source = "" if has_loose_file else "package.json"
    elif name in _BESIDE_PACKAGE_JSON:
        source = "package.json"
    else:
        source = next((it for mark, it in _BUILT.items() if mark in entries), "")
    is_output = source and source not in entries and Path(above, source).is_file()
    return bool(is_output) and not is_tracked(path)
