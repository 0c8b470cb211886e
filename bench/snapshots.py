"""What recording a command's changes adds to a turn, in a git repository of 20,000 files.

    python bench/snapshots.py

The figures are the snapshots' own times, from the debug log of the real command.
"""

import re
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.model import ScriptedModel, call
from tests.support.user import User
from tests.system.calls import git

FILES = 20_000
MOST_MS = 150


def snapshots(user, *commands):
    """Milliseconds for each command of one run: the look before it and the look after it."""
    user.model.script(*(call("run_shell", command=it) for it in commands), "Done.")
    user.run("-p", "Go.", "--perms", "allow", "--debug")
    (log,) = (user.state_dir / "logs").iterdir()
    looks = [1_000 * float(it) for it in re.findall(r"snapshot in ([\d.]+) s", log.read_text())]
    log.unlink()
    return [before + after for before, after in zip(looks[::2], looks[1::2], strict=True)]


def main():
    with tempfile.TemporaryDirectory() as scratch:
        user = User(Path(scratch).resolve(), ScriptedModel())
        for index in range(FILES):
            user.write(f"pkg{index // 2_000}/mod{index // 20}/f{index}.py", f"x = {index}\n" * 100)
        git(user.workspace, "init", "-q")
        git(user.workspace, "add", "-A")
        reading = sum(snapshots(user, "ls"))
        (first,) = snapshots(user, "touch mark")
        new, *later = snapshots(user, *(f"echo {n} >> pkg0/mod0/f{n}.py" for n in range(10)))
    rows = {
        "A command that only reads": reading,
        "The project's first command that writes": first,
        "The first of a later run": new,
        "Each after that (median of 9)": statistics.median(later),
    }
    for name, milliseconds in rows.items():
        print(f"{name:42}{milliseconds:7,.0f} ms")
    return int(reading > 0 or statistics.median(later) > MOST_MS)


if __name__ == "__main__":
    raise SystemExit(main())
