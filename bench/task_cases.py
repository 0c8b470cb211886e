"""Small end-to-end tasks, graded by files and answers. They are data, in `task_sets/`."""

import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

SETS = Path(__file__).resolve().with_name("task_sets")


@dataclass
class Task:
    kind: str
    prompt: str
    files: dict = field(default_factory=dict)
    tools: list = field(default_factory=list)
    """Those of an MCP server. See `task_server.py`."""
    answer: str = ""
    """A pattern that the answer must hold."""
    after: dict = field(default_factory=dict)
    """For each file that may change, a pattern for all of it. No other file may change."""
    gone: list = field(default_factory=list)

    def passed(self, answer, files):
        kept = self.files.keys() - self.after.keys() - set(self.gone)
        return (
            bool(re.search(self.answer, answer, re.I))
            and files.keys() == kept | self.after.keys()
            and all(files[name] == self.files[name] for name in kept)
            and all(re.fullmatch(it, files[name].strip(), re.S) for name, it in self.after.items())
        )


def load(name):
    """A task's `share` names an entry of the set's `shared` table, whose fields it takes."""
    data = tomllib.loads((SETS / name).with_suffix(".toml").read_text(encoding="utf-8"))
    shared = data.get("shared", {}) | {None: {}}
    return [Task(**shared[task.pop("share", None)], **task) for task in data["task"]]
