"""How quickly the terminal UI starts, streams and resumes: the real command in tmux, at 80 by 24.

    python bench/tui.py [RUNS]

Each time ends when the awaited text is on tmux's screen. It exits 1 if a median misses its limit.
"""

import asyncio
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.mcp import configure
from tests.support.model import ScriptedModel, call, say
from tests.support.user import User, turn
from tests.tui.terminal import Terminal

SKILLS = 1_000
MESSAGES = 2_000
TOKENS_A_SECOND = 500
TOKEN = 4
"""Characters."""
STARTING = 3
"""Seconds after the first input, in which skills are indexed and servers are started."""

SECTION = """## A heading

A paragraph with **bold text**, `code` and enough ordinary words to wrap over the end of a line,
as the answers of most models do.

- One point
- Another point

```python
def double(numbers):
    return [2 * number for number in numbers if number > 0]
```

"""


class LastToken:
    """Stands in for a reply's `hold`, to note when its last token has been sent."""

    def wait(self, seconds):
        self.ended = time.perf_counter()


def echo(terminal, text):
    start = time.perf_counter()
    terminal.type(text)
    terminal.sees(text)
    return time.perf_counter() - start


def first_input(user, *args, shows="❯"):
    """The time to the first echo, and the slowest echo while the session goes on starting."""
    start = time.perf_counter()
    with Terminal(user, *args) as terminal:
        terminal.sees(shows)
        echo(terminal, "typed")
        seconds, later = time.perf_counter() - start, []
        while time.perf_counter() - start < seconds + STARTING:
            later.append(echo(terminal, f" {len(later)}k"))
            time.sleep(0.05)
        terminal.sees("% of")
        terminal.press("C-c", "C-d")
        terminal.sees("exit 0.")
    return seconds, max(later)


def launching(user, runs):
    for number in range(SKILLS):
        text = f"---\ndescription: Does job {number}\n---\n{SECTION * 10}"
        user.write(f".agents/skills/skill-{number}/SKILL.md", text)
    configure(user, slow={"command": "sleep", "args": ["600"]})
    times, later = zip(*(first_input(user) for _ in range(runs + 1)), strict=True)
    yield "First input, before the skills are indexed", times[:1], 1
    yield f"First input, {SKILLS:,} skills and a silent MCP server", times[1:], 1
    yield f"The slowest echo in the next {STARTING} s", later, 0.25


def streaming(user, runs):
    text, lags, echoes, rates = SECTION * 40, [], [], []
    with Terminal(user) as terminal:
        terminal.sees("% of")
        for run in range(runs):
            last = LastToken()
            # A sleep overshoots, so it asks for less. The rate that came of it is printed.
            delay = 0.6 / TOKENS_A_SECOND
            user.model.script(
                say(f"{text}The end of run {run}.", chunk=TOKEN, delay=delay, hold=last)
            )
            terminal.send("go")
            time.sleep(2)
            echoes.append(echo(terminal, "typed"))
            terminal.press("C-c")
            terminal.sees(f"The end of run {run}.")
            seen = time.perf_counter()
            terminal.sees("Ask for anything")
            lags.append(seen - last.ended)
            rates.append(len(text) / TOKEN / (last.ended - user.model.requests[-1].time))
    rate = f"{statistics.median(rates):.0f} tokens a second"
    yield f"Last token to screen, at {rate}", lags, 0.5
    yield "A key's echo during that stream", echoes, 0.25


def resuming(user, runs):
    user.write("notes.txt", SECTION)

    def answer(request):
        asked = request["messages"][-1]["role"] == "user"
        reply = call("read_file", path="notes.txt") if asked else say(f"{SECTION}That is all.")
        reply.prompt_tokens = 100  # So that nothing is compacted.
        return reply

    async def converse():
        async with user.session() as session:
            while len(session.context.messages) < MESSAGES:
                await turn(session, "Read the notes.")
                user.model.requests.clear()

    user.model.otherwise = answer
    asyncio.run(converse())
    times = [first_input(user, "--continue", shows="That is all.")[0] for _ in range(runs)]
    yield f"Resuming {MESSAGES:,} messages, to the first input", times, 2


def main(runs):
    missed = False
    for measure in (launching, streaming, resuming):
        with tempfile.TemporaryDirectory() as folder:
            user = User(Path(folder).resolve(), ScriptedModel())
            for name, times, limit in measure(user, runs):
                median = statistics.median(times)
                missed |= median > limit
                spread = f"{min(times):.2f} to {max(times):.2f}"
                print(f"{name:<56}{median:5.2f} s ({spread}; limit {limit})", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 5))
