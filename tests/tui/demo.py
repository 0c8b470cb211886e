"""A short piece of work for the screenshot. `scripts/screenshot` runs it."""

import sys
import tempfile
from pathlib import Path

from tests.support.mcp import FakeServer, configure
from tests.support.model import Reply, ScriptedModel, call, say
from tests.support.user import User
from tests.tui.terminal import Terminal

BEFORE = """import time


def retry(work, attempts=3):
    for attempt in range(attempts):
        try:
            return work()
        except ConnectionError:
            time.sleep(1)
"""
SKILL = """---
description: How this project deals with network errors
---
Back off exponentially.
"""
PROMPT = "retry() hammers the server. Make it back off, and run the tests."
ANSWER = """`retry()` now **doubles its wait** after each failure:

```python
retry(fetch, attempts=4)  # waits 1, 2, 4 and 8 seconds
```
"""


def stage(user):
    user.write("retry.py", BEFORE)
    user.write(".agents/skills/networking/SKILL.md", SKILL)
    configure(user, FakeServer(user.home, "tracker", tools=["search"]))
    look = call("load_skill", id="networking") + call("read_file", path="retry.py")
    edit = call("edit_file", path="retry.py", old_string="(1)", new_string="(2**attempt)")
    tasks = {"Add backoff": "done", "Run the tests": "in_progress", "Update the changelog": "todo"}
    items = [{"text": text, "status": status} for text, status in tasks.items()]
    user.model.script(
        Reply(calls=look.calls, reasoning="First see the project's rules, and then the function."),
        edit,
        say(ANSWER) + call("todo_write", items=items) + call("run_shell", command="pytest -q"),
    )


def screenshot(target):
    with tempfile.TemporaryDirectory() as folder:
        user = User(Path(folder).resolve(), ScriptedModel())
        user.workspace = user.home / "project"
        stage(user)
        with Terminal(user, size=(104, 39)) as terminal:
            terminal.sees("to answer:")
            terminal.press("Tab", "y")
            terminal.sees("MCP 1/1")
            terminal.send(PROMPT)
            terminal.sees("$ pytest")
            terminal.sees("to answer:")
            terminal.sees("✓ todo_write")
            target.write_text(terminal.svg(), encoding="utf-8")


if __name__ == "__main__":
    screenshot(Path(sys.argv[1]))
