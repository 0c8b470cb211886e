"""What recording a command's changes adds to it, and how long a large undo takes.

    python bench/snapshots.py [FILES...]

A command's added time is the gap between two requests of the real command, under `--perms auto`,
less the same gap in an empty project. So it holds every check, and not only the snapshot.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.model import ScriptedModel, call
from tests.support.user import User, write
from tests.system.calls import git

MOST_MS = {20_000: 30, 200_000: 60}
MOST_UNDO_RATIO = 3


def project(scratch, files, skills=0):
    user = User(Path(scratch).resolve() / f"{files}-{skills}", ScriptedModel())
    for index in range(files):
        user.write(f"pkg{index // 2_000}/mod{index // 20}/f{index}.py", f"x = {index}\n" * 100)
    for index in range(skills):
        user.write(f".agents/skills/s{index}/SKILL.md", f"---\ndescription: Job {index}.\n---\nGo.")
    git(user.workspace, "init", "-q")
    git(user.workspace, "add", "-A")
    git(user.workspace, "-c", "gc.auto=0", "commit", "-q", "--allow-empty", "-m", "First")
    git(user.workspace, "repack", "-qad")
    write(user.workspace / "pkg0/mod0/log", "")
    return user


def gaps(user, count):
    """Milliseconds for each command of one run."""
    lines = (f"echo {n} >> pkg0/mod0/f{n}.py" for n in range(count))
    user.model.script(*(call("run_shell", command=it) for it in lines), "Done.")
    user.run("-p", "Go.", "--perms", "auto", timeout=900)
    times = [it.time for it in user.model.requests[-count - 1 :]]
    return [1_000 * (after - before) for before, after in zip(times, times[1:], strict=False)]  # noqa: RUF007


def undo_ratio(user):
    """Seconds for `/undo` of deleting every file, as a whole command, and for `git checkout`."""
    undos, checkouts = [], []
    for _ in range(3):
        user.model.script(call("run_shell", command="rm -r pkg*"), "Done.")
        user.run("-p", "Go.", "--perms", "auto")
        undos.append(seconds(user.run, "-c", "-p", "/undo"))
        subprocess.run("rm -r pkg*", shell=True, cwd=user.workspace, check=True)
        checkouts.append(seconds(git, user.workspace, "checkout", "-q", "."))
    return statistics.median(undos), statistics.median(checkouts)


def seconds(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def main():
    missed = False
    cases = [(int(it), 0) for it in sys.argv[1:]] or [(20_000, 0), (200_000, 0), (0, 10_000)]
    with tempfile.TemporaryDirectory() as scratch:
        bare = statistics.median(gaps(project(scratch, 0), 15))
        print(f"A command in an empty project takes {bare:.0f} ms. Added to that, in ms:")
        for files, skills in cases:
            user = project(scratch, files, skills)
            (first,), (new, *later) = gaps(user, 1), gaps(user, 15)
            each = statistics.median(later) - bare
            missed |= each > MOST_MS.get(files, 30)
            print(
                f"{files:,} files, {skills:,} skills: the project's first {first - bare:,.0f}, "
                f"a later run's first {new - bare:,.0f}, each after that {each:,.0f}"
            )
            if files == 20_000:
                ours, gits = undo_ratio(user)
                missed |= ours > MOST_UNDO_RATIO * gits
                print(f"Undoing 20,000 deletions: {ours:.2f} s, against git's {gits:.2f} s")
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
