"""Gives a user the files of a folder in `stored/`, which a release wrote."""

import hashlib
import sqlite3
from contextlib import closing
from pathlib import Path

from tests.support.mcp import SERVER
from tests.support.user import write


def key_of(folder):
    return f"{folder.name}-{hashlib.sha256(bytes(folder)).hexdigest()[:16]}"


def returning(user, sample):
    """Only the paths are filled in, and the names that the release derived from them."""
    folder, root = Path(__file__).with_name("stored") / sample, user.home.parent
    wiki = ascii(("wiki", f"catalog {user.workspace}")).encode()
    blanks = {
        "@ROOT@": str(root),
        "@KEY@": key_of(user.workspace),
        "@API@": key_of(user.workspace / "api"),
        "@TREE@": key_of(root / "tree"),
        "@WIKI@": hashlib.sha256(wiki).hexdigest()[:16],
    }

    def filled(text):
        for blank, value in blanks.items():
            text = text.replace(blank, value)
        return text

    for file in filter(Path.is_file, folder.rglob("*")):
        text = filled(file.read_text())
        path = write(root / filled(str(file.relative_to(folder))), text)
        if path.suffix == ".sql":
            with closing(sqlite3.connect(path.with_suffix(""))) as database:
                database.executescript(text)
            path.unlink()
    user.env |= {
        "SAMPLE_SERVER": str(SERVER),
        "SAMPLE_SPECS": str(user.home),
        "LLAMACPP_HOST": user.model.url,
    }
    return user
