import random
import sqlite3
import subprocess
import sys
import time

import pytest

from ferrule.search import Collection, Document, Index
from tests.support.user import REPOSITORY

ANIMALS = ["otter river", "heron marsh", "badger sett", "otter sea"]


class Shelf:
    """What one process would hold."""

    def __init__(self, folder, texts=ANIMALS):
        self.warnings, self.read = [], []
        self.index = Index(folder, self.warnings.append)

        def read(position):
            self.read.append(texts[position])
            return Document("", texts[position])

        stamps = [text.encode() for text in texts]
        self.collection = Collection(self.index, lambda: self.index.entries(stamps, read))

    def search(self, query="otter sea"):
        return [(hit.position, hit.score) for hit in self.collection.search(query, 5)]


def test_nothing_to_search_touches_no_file(tmp_path):
    assert Shelf(tmp_path / "cache", []).search() == []
    assert not (tmp_path / "cache").exists()


def test_only_what_changed_is_read(tmp_path):
    Shelf(tmp_path).search()
    later = Shelf(tmp_path, [*ANIMALS[:3], "seal sea"])
    assert {position for position, _ in later.search()} == {0, 3}
    assert later.read == ["seal sea"]


def test_another_projects_documents_change_no_score(tmp_path):
    Shelf(tmp_path / "shared", [*ANIMALS, *(f"otter {n}" for n in range(50))]).search()
    assert Shelf(tmp_path / "shared").search() == Shelf(tmp_path / "alone").search()


@pytest.mark.parametrize("in_use", [False, True])
@pytest.mark.parametrize("damage", [lambda data: b"junk" * 500, lambda data: data[:5_000]])
def test_a_damaged_file_is_rebuilt(tmp_path, damage, in_use):
    first = Shelf(tmp_path)
    expected = first.search()
    first.index.path.write_bytes(damage(first.index.path.read_bytes()))
    second = first if in_use else Shelf(tmp_path)
    assert second.search() == expected
    assert "rebuilt" in second.warnings[0]
    third = Shelf(tmp_path)
    assert (third.search(), third.read, third.warnings) == (expected, [], [])


def test_overwritten_stretches_never_raise_or_misreport(tmp_path):
    first = Shelf(tmp_path)
    first.search()
    data, dice = first.index.path.read_bytes(), random.Random(1)
    used = [place for place, byte in enumerate(data) if byte]
    for _ in range(200):
        start = dice.choice(used)
        first.index.path.write_bytes(data[:start] + dice.randbytes(8) + data[start + 8 :])
        shelf = Shelf(tmp_path)
        assert {position for position, _ in shelf.search()} <= {0, 3}
        assert [entry.description for entry in shelf.collection.entries] == ANIMALS


def test_the_cache_may_be_deleted_while_in_use(tmp_path):
    shelf = Shelf(tmp_path)
    expected = shelf.search()
    shelf.index.path.unlink()
    assert shelf.search() == expected
    assert shelf.warnings == []


def test_a_cache_that_cannot_be_made_is_named_and_search_works(tmp_path):
    (tmp_path / "file").touch()
    shelf = Shelf(tmp_path / "file/cache")
    assert shelf.search() == Shelf(tmp_path).search()
    assert len(shelf.warnings) == 1
    assert "XDG_CACHE_HOME" in shelf.warnings[0]


def test_a_read_only_cache_is_still_read(tmp_path, monkeypatch):
    Shelf(tmp_path).search()
    connect = sqlite3.connect  # File modes would not stop root.
    monkeypatch.setattr(
        sqlite3, "connect", lambda path, **_: connect(f"file:{path}?mode=ro", uri=True)
    )
    shelf = Shelf(tmp_path, [*ANIMALS, "seal sea"])
    assert {position for position, _ in shelf.search("sea")} == {3, 4}
    assert shelf.read == ["seal sea"]
    assert "cannot be written" in shelf.warnings[0]


def test_documents_that_nobody_uses_are_dropped(tmp_path, monkeypatch):
    Shelf(tmp_path).search()
    Shelf(tmp_path, ["stoat"]).search()
    later = time.time() + 30 * 86_400
    monkeypatch.setattr(time, "time", lambda: later)
    used, unused = Shelf(tmp_path), Shelf(tmp_path, ["stoat"])
    assert used.search()
    assert unused.search("stoat")
    assert (used.read, unused.read) == ([], ["stoat"])


def test_processes_build_one_index_at_once(tmp_path):
    script = """
import sys, pathlib
from tests.search.test_index import Shelf
for round in range(10):
    texts = [f"word{n}x of round{round}y" for n in range(300)] + [f"only{sys.argv[2]}z"]
    shelf = Shelf(pathlib.Path(sys.argv[1]), texts)
    assert shelf.search("word7x")[0][0] == 7 and shelf.search(texts[-1])[0][0] == 300
    assert not shelf.warnings, shelf.warnings
"""
    command = [sys.executable, "-c", script, tmp_path]
    children = [subprocess.Popen([*command, str(n)], cwd=REPOSITORY) for n in range(4)]
    assert [child.wait() for child in children] == [0] * 4
