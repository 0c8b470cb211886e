"""Recognises the links that `ferrule connect` puts in other agents' folders."""

import os

FOLDER = "connected"
"""In the data folder. Every such link leads there."""


def is_own_link(path: str | os.PathLike[str]) -> bool:
    try:
        return f"/ferrule/{FOLDER}/" in os.readlink(path)  # noqa: PTH115 (for every link of a scan)
    except OSError:
        return False
