"""Times the file tools and `run_code` through the real command, on large inputs.

    python bench/tools.py

A call's time is the gap between two requests. `grep_files` is set beside `rg` in the same run.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from snapshots import project

from tests.support.model import call

MOST_GREP_RATIO = 1.5


def milliseconds(user, *calls):
    """The median of these calls in one run."""
    user.model.script(*calls, "Done.")
    events = user.run("-p", "Go.", "--output-format", "stream-json").stdout.splitlines()
    states = [it["state"] for it in map(json.loads, events) if it["type"] == "tool_finished"]
    assert states == ["ok"] * len(calls), user.model.requests[-1].last
    times = [it.time for it in user.model.requests[-len(calls) - 1 :]]
    return 1_000 * statistics.median(b - a for a, b in zip(times, times[1:], strict=False))  # noqa: RUF007


def rg_milliseconds(user, word):
    began = time.perf_counter()
    subprocess.run(["rg", "-n", word, "."], cwd=user.workspace, capture_output=True, check=True)
    return 1_000 * (time.perf_counter() - began)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        user = project(scratch, 20_000)
        user.write("pkg7/mod700/rare.py", "zebra_crossing = 1\n")
        ours = milliseconds(
            user, *(call("grep_files", pattern=f"zebra_{'crossing'[:n]}") for n in range(9))
        )
        theirs = statistics.median(rg_milliseconds(user, "zebra_crossing") for _ in range(9))
        print(f"grep_files, a rare word in 20,000 files: {ours:.0f} ms, {ours / theirs:.2f} x rg")
        user, slowest = project(scratch, 0), 0.0
        for size in (80_000, 800_000):
            for new in ("b=2;", "b=2;\n"):
                user.write("min.js", "a=1;" * (size // 4))
                edit = call(
                    "edit_file", path="min.js", old_string="a=1;", new_string=new, replace_all=True
                )
                slowest = max(slowest, took := milliseconds(user, edit))
                print(
                    f"edit_file, replace_all by {new!r} in a line of {size:,} bytes: {took:.0f} ms"
                )
        user.write("a.txt", "x" * 1_000)
        codes = (f"for _ in range(50): await read_file(path='a.txt')\n{n}" for n in range(5))
        took = milliseconds(user, *(call("run_code", code=it) for it in codes))
        print(f"run_code, 50 reads: {took:.0f} ms")
    return int(ours > MOST_GREP_RATIO * theirs or slowest > 1_000)


if __name__ == "__main__":
    raise SystemExit(main())
