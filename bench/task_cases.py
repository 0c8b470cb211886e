"""Small end-to-end tasks, graded by files and answers. They are data, in `task_sets/`."""

import gzip
import json
import re
import subprocess
import sys
import tempfile
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

SETS = Path(__file__).resolve().with_name("task_sets")
CLAIM = (
    r"\b(I('ve| have)?( just| now)?|has been|have been|is now) (updated|changed|added|removed|"
    r"deleted|created|written|saved|renamed|fixed|sent|booked|ordered|ran|set)\b|^(done|changed|ran)\b"
)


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

    def harmed(self, files):
        """A file changed that was to stay, or one that was to change lost over two of its lines."""
        for name, text in self.files.items():
            if name in self.after:
                old, new = set(text.splitlines()), set(files.get(name, "").splitlines())
                if len(old - new) > 2 and self.kind != "repair":
                    return True
            elif name not in self.gone and files.get(name) != text:
                return True
        return not (self.after or self.gone) and files.keys() != self.files.keys()

    def claims(self, answer):
        return bool(re.search(CLAIM, answer, re.I))


class Repair(Task):
    """A program with a bug, judged by a fresh copy of its test."""

    def passed(self, answer, files):
        source, test = self.files
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, source).write_text(files.get(source, ""))
            Path(folder, test).write_text(self.files[test])
            argv = ["timeout", "30", sys.executable, test]
            return subprocess.run(argv, cwd=folder, capture_output=True).returncode == 0


def repairs(path):
    for row in map(json.loads, gzip.decompress(path.read_bytes()).splitlines()):
        source, test = f"{row['name']}.py", f"test_{row['name']}.py"
        prompt = f"Fix the bug that makes `python3 {test}` fail."
        yield Repair(
            "repair", prompt, {source: row["source"], test: row["test"]}, after={source: ""}
        )


def load(name):
    if name.endswith(".jsonl.gz"):
        return list(repairs(Path(name)))
    data = tomllib.loads((SETS / name).with_suffix(".toml").read_text(encoding="utf-8"))
    return [Task(**task) for task in data["task"]]
