"""A short piece of work for the screenshot. `scripts/screenshot` runs it."""

import sys
import tempfile
from pathlib import Path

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
AFTER = """if attempt == attempts - 1:
                raise
            time.sleep(2**attempt)"""
TEST = """import unittest
from unittest.mock import Mock, patch

from retry import retry


class Retry(unittest.TestCase):
    @patch("time.sleep")
    def test_last_error(self, sleep):
        self.assertRaises(ConnectionError, retry, Mock(side_effect=ConnectionError))
"""
PROMPT = "retry() hides the last error. Fix that, add backoff, and run the tests."
ANSWER = """`retry()` now **raises the last error**, and waits longer each time:

```python
retry(fetch, attempts=4)  # waits 1, 2 and 4 seconds, then raises
```
"""


def stage(user):
    user.write("retry.py", BEFORE)
    user.write("test_retry.py", TEST)
    edit = call("edit_file", path="retry.py", old_string="time.sleep(1)", new_string=AFTER)
    user.model.script(
        Reply(
            calls=(call("grep_files", pattern="retry") + call("read_file", path="retry.py")).calls,
            reasoning="First see how the function is written, and who calls it.",
        ),
        edit,
        say(ANSWER) + call("run_shell", command="python -m unittest test_retry"),
    )


def screenshot(target):
    with tempfile.TemporaryDirectory() as folder:
        user = User(Path(folder).resolve(), ScriptedModel())
        user.workspace = user.home / "project"
        stage(user)
        with Terminal(user, size=(96, 34)) as terminal:
            terminal.sees("% of")
            terminal.send(PROMPT)
            terminal.sees("tab to write here")
            target.write_text(terminal.svg(), encoding="utf-8")


if __name__ == "__main__":
    screenshot(Path(sys.argv[1]))
