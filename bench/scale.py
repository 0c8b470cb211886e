"""What skills and tools cost as their numbers grow: turns through the real command, and searches.

    python bench/scale.py

The libraries are generated, with word frequencies that follow Zipf's law and bodies of 600 words.
"""

import itertools
import os
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from ferrule.app import Project
from ferrule.contracts.tools import Tool, parameters
from ferrule.features.toolsearch.finder import Finder
from tests.support.model import ScriptedModel
from tests.support.user import User, write

SEARCH_LIMIT_MS = 50
TOOLS = 3_000

DICE = random.Random(0)
WORDS = ["".join(DICE.choices("bcdfgklmnprtvaeiou", k=DICE.randint(4, 9))) for _ in range(40_000)]
RANKS = list(itertools.accumulate(1 / (rank + 30) for rank in range(len(WORDS))))


def words(number):
    return " ".join(DICE.choices(WORDS, cum_weights=RANKS, k=number))


def timed(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return 1_000 * (time.perf_counter() - start)


def turn(user):
    """Milliseconds and peak MiB of one whole `-p` turn."""
    start = time.perf_counter()
    with user.start("-p", words(12)) as process:
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, process.stderr.read()
    mebibyte = 1 << (20 if sys.platform == "darwin" else 10)
    return 1_000 * (time.perf_counter() - start), usage.ru_maxrss / mebibyte


def searches(search):
    """The median and the slowest of 50 one-sentence queries."""
    times = [timed(search, words(12), 5) for _ in range(50)]
    return statistics.median(times), max(times)


def with_skills(folder, model, number):
    user = User(folder / str(number), model)
    for index in range(number):
        text = f"---\ndescription: {words(30)}\n---\n{words(600)}"
        write(user.config_dir / f"skills/{words(2).replace(' ', '-')}-{index}/SKILL.md", text)
    return user


def tool(number):
    schema = parameters(**{word: {"description": words(8)} for word in words(3).split()})
    return Tool(f"mcp__s{number // 30}__{words(1)}_{number}", words(30), schema, None)


def main():
    model = ScriptedModel()
    model.otherwise = "Done."
    with tempfile.TemporaryDirectory() as scratch:
        print("skills  cold turn  cold peak  warm turn  warm peak  request")
        for number in (0, 1_000, 10_000):
            user = with_skills(Path(scratch).resolve(), model, number)
            cold, cold_peak = turn(user)
            warm, peak = min(turn(user) for _ in range(9))
            print(
                f"{number:6,} {cold:7,.0f} ms {cold_peak:6.0f} MiB {warm:7.0f} ms {peak:6.0f} MiB "
                f"{model.requests[-1].size:6,} B"
            )
        project = Project(user.config(), print)
        finder = Finder(project.index, map(tool, range(TOOLS)))
        print(f"\n{TOOLS:,} tools are indexed in {timed(finder.search, 'x', 5):.0f} ms")
        results = {
            "10,000 skills": searches(project.skills.shelf().all.search),
            f"{TOOLS:,} tools": searches(finder.search),
        }
    model.close()
    for name, (median, slowest) in results.items():
        print(f"search of {name}: median {median:.1f} ms, slowest {slowest:.1f} ms")
    return int(any(median > SEARCH_LIMIT_MS for median, _ in results.values()))


if __name__ == "__main__":
    raise SystemExit(main())
