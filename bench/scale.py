"""What skills and tools cost as their numbers grow: turns through the real command, and searches.

    python bench/scale.py

The libraries are generated, with word frequencies that follow Zipf's law and bodies of 600 words.
It needs Linux, for the peak memory.
"""

import itertools
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from ferrule.app import Project
from ferrule.contracts.tools import Tool, parameters
from ferrule.features.toolsearch.finder import ToolFinder
from tests.support.live import hub_env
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
    """Milliseconds of one whole `-p` turn, and its peak MiB up to the request."""
    peaks = []

    def answer(request):
        status = Path(f"/proc/{process.pid}/status").read_text()
        peaks.append(int(status.partition("VmHWM:")[2].split()[0]) / 1_024)
        return "Done."

    user.model.otherwise = answer
    start = time.perf_counter()
    with user.start("-p", words(12)) as process:
        errors = process.communicate()[1]
    assert process.returncode == 0, errors
    return 1_000 * (time.perf_counter() - start), peaks[0]


def searches(search):
    """The median and the slowest of 50 one-sentence queries."""
    times = [timed(search, words(12), 5) for _ in range(50)]
    return statistics.median(times), max(times)


def cold_searches(user):
    """Whole commands. It downloads the model for search by meaning."""

    def median():
        return statistics.median(timed(user.run, "skills", "search", words(12)) for _ in range(11))

    by_words = median()
    began = time.perf_counter()
    with user.start("index", env=hub_env() | {"XDG_CACHE_HOME": None}) as process:
        assert process.communicate()[0].startswith("Indexed")
    print(f"`index` takes {time.perf_counter() - began:.0f} s")
    print(f"`skills search`: {by_words:.0f} ms by words, {median():.0f} ms with meaning")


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
    with tempfile.TemporaryDirectory() as scratch:
        print("skills  cold turn  cold peak  warm turn  warm peak")
        users = {n: with_skills(Path(scratch).resolve(), model, n) for n in (0, 1_000, 10_000)}
        # The sizes take turns, so that a busy spell of the machine slows all of them.
        rounds = [{number: turn(user) for number, user in users.items()} for _ in range(16)]
        for number in users:
            cold, cold_peak = rounds[0][number]
            warm, peak = statistics.median_low(each[number] for each in rounds[1:])
            print(
                f"{number:6,} {cold:7,.0f} ms {cold_peak:6.0f} MiB {warm:7.0f} ms {peak:6.0f} MiB"
            )
        project = Project(users[10_000].config(), print)
        finder = ToolFinder(project.index, map(tool, range(TOOLS)))
        print(f"\n{TOOLS:,} tools are indexed in {timed(finder.search, 'x', 5):.0f} ms")
        results = {
            "10,000 skills": searches(project.skills.snapshot().all.search),
            f"{TOOLS:,} tools": searches(finder.search),
        }
        cold_searches(users[10_000])
    model.close()
    for name, (median, slowest) in results.items():
        print(f"search of {name}: median {median:.1f} ms, slowest {slowest:.1f} ms")
    return int(any(median > SEARCH_LIMIT_MS for median, _ in results.values()))


if __name__ == "__main__":
    raise SystemExit(main())
