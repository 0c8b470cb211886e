import os
import random
import shutil
from pathlib import Path

import pytest
from msgspec import Struct

from ferrule.system.tree import folder_cache
from ferrule.system.tree.folder_cache import FolderCache


class Contents(Struct):
    below: list
    files: dict
    cost: int = 1
    is_linked: bool = False


def read(path, known, names):
    if Path(path).is_symlink() or not Path(path).is_dir():
        return None
    entries = [it for it in sorted(Path(path).iterdir()) if not it.is_symlink()]
    files = {it.name: it.read_text() for it in entries if it.is_file()}
    return Contents([str(it) for it in entries if it.is_dir()], files)


def refreshed(cache, root):
    return [key for key, _, new in cache.refresh([str(root)]) if new]


@pytest.fixture(autouse=True)
def watching(monkeypatch):
    monkeypatch.setattr(folder_cache, "MOST_CHECKED", -1)


@pytest.mark.parametrize("seed", range(5))
def test_it_follows_any_change_to_the_tree(tmp_path, seed):
    dice, cache = random.Random(seed), FolderCache(str, read)
    for step in range(150):
        a, b = (tmp_path.joinpath(*dice.choices("abc", k=dice.randint(1, 3))) for _ in range(2))
        kind = dice.choice(["folder", "folder", "file", "move", "move", "remove"])
        try:
            if kind == "folder":
                a.mkdir(parents=True)
            elif kind == "file":
                (a / "file").write_text(str(step))
            else:
                a.rename(b) if kind == "move" else shutil.rmtree(a)
        except OSError:
            continue
        if dice.random() < 0.4:
            refreshed(cache, tmp_path)
            assert cache.entries == {top: read(top, None, None) for top, _, _ in os.walk(tmp_path)}


def test_it_reads_only_what_changed_and_everything_after_an_overflow(tmp_path):
    for name in "abc":
        (tmp_path / name).mkdir()
    cache = FolderCache(str, read)
    refreshed(cache, tmp_path)
    (tmp_path / "b/file").touch()
    assert refreshed(cache, tmp_path) == [str(tmp_path / "b")]
    for number in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) + 1):
        os.utime(tmp_path / "ab"[number % 2])
    (tmp_path / "c/file").write_text("unreported")
    refreshed(cache, tmp_path)
    assert cache.entries[str(tmp_path / "c")].files == {"file": "unreported"}
