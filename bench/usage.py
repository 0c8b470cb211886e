"""Times `ferrule usage` over 100,000 calls, in 1,000 sessions with the events that go with each.

python bench/usage.py
"""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from snapshots import project

from tests.support.model import call

SESSIONS, CALLS_EACH, MOST_SECONDS = 1_000, 100, 1.0


def multiply(journal):
    """Copies a real journal under other ids and times, as if the sessions had all been run."""
    events = [json.loads(line) for line in journal.read_text().splitlines()]
    for number in range(1, SESSIONS):
        copy = journal.parent.with_name(f"{journal.parent.name}-{number}") / journal.name
        copy.parent.mkdir()
        moved = (it | {"time": it["time"] - number * 3_600} for it in events)
        copy.write_text("".join(json.dumps(it, separators=(",", ":")) + "\n" for it in moved))


def seconds(user, *words):
    began = time.perf_counter()
    user.run("usage", *words)
    return time.perf_counter() - began


def main():
    with tempfile.TemporaryDirectory() as scratch:
        user = project(scratch, 0)
        for number in range(CALLS_EACH):
            user.write(f"{number}.txt", "A line of a small file.\n" * 10)
        user.model.script(*(call("read_file", path=f"{it}.txt") for it in range(CALLS_EACH)), "ok")
        user.run("-p", "Go.", "--max-steps", str(CALLS_EACH + 1))
        multiply(next(Path(scratch).rglob("journal.jsonl")))
        assert user.json("usage")[0]["uses"] == SESSIONS * CALLS_EACH
        slowest = 0.0
        for words in (("--by", "tool"), ("--by", "model"), ("--calls", "write_file")):
            taken = statistics.median(seconds(user, *words) for _ in range(3))
            print(f"usage {' '.join(words)}: {taken:.2f} s")
            slowest = max(slowest, taken)
    return int(slowest > MOST_SECONDS)


if __name__ == "__main__":
    raise SystemExit(main())
