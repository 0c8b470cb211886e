"""How time and memory grow with the size of a project and of a command's output.

    python bench/growth.py

Each figure is from a turn through the real command that makes one call several times. A call's
time runs from the model's reply to its next request. It needs Linux, for the peak memory.
"""

import base64
import itertools
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.model import ScriptedModel, call
from tests.support.user import User, write

FILES = (20_000, 200_000)
MEGABYTES = (20, 200)
MOST_MIB = 150
MOST_FOR_SKILLS_MS = 80
NO_COMPACTION = {"match": "*", "num_ctx": 1_000_000}
LINE = "a line of ordinary output, of the kind that a build prints\n"


def sh(command):
    return call("run_shell", command=command)


def measure(user, reply, times=4):
    """Milliseconds of the first call, the median of the later ones, and the peak MiB."""
    moments, peaks = [], []

    def answer(request):
        moments.append(1_000 * time.perf_counter())
        status = Path(f"/proc/{process.pid}/status").read_text()
        peaks.append(int(status.partition("VmHWM:")[2].split()[0]) / 1_024)
        assert not request.last.startswith("Denied"), request.last
        return reply(len(moments)) if len(moments) <= times else "Done."

    user.model.otherwise = answer
    write(user.config_dir / "model_profiles.json", json.dumps({"profiles": [NO_COMPACTION]}))
    with user.start("-p", "Go.", "--perms", "allow") as process:
        errors = process.communicate()[1]
    assert process.returncode == 0 and len(moments) == times + 1, errors
    first, *later = (end - start for start, end in itertools.pairwise(moments))
    return first, statistics.median(later), max(peaks)


def with_files(user, number):
    user.write(".env", "TOKEN=Zq81xVb27Lmw\n")
    for index in range(number):
        user.write(f"pkg{index // 2_000}/mod{index // 20}/f{index}.py", f"common = {index}\n")
    user.write("pkg0/rare.py", "rare = 1\n")
    # Each call differs a little, or the loop guard would end the turn.
    return {
        "grep_files, rare word": lambda n: call("grep_files", pattern=f"rare|x{n}x"),
        "grep_files, common word": lambda n: call("grep_files", pattern=f"common|x{n}x"),
        "glob_files": lambda n: call("glob_files", pattern=f"**/f{n}*.py"),
        "read_file": lambda n: call("read_file", path=f"pkg0/mod0/f{n}.py"),
        "grep -r, read-only": lambda n: sh(f"grep -r rare . # {n}"),
        "touch, watched": lambda n: sh(f"touch mark{n}"),
    }


def with_output(user, megabytes):
    size = megabytes * 1_000_000
    user.write(".env", "TOKEN=Zq81xVb27Lmw\n")
    user.write("big.log", LINE * (size // len(LINE)))
    secrets = LINE * 9 + "Zq81xVb27Lmw at https://me:pass-word@host/\n"
    user.write("secrets.log", secrets * (size // len(secrets)))
    last = size // len(LINE) - 10
    return {
        "grep_files, every line": lambda n: call(
            "grep_files", pattern=f"line|x{n}", path="big.log"
        ),
        "read_file, last page": lambda n: call("read_file", path="big.log", offset=last + n),
        "cat": lambda n: sh(f"cat big.log # {n}"),
        "cat, with secrets to redact": lambda n: sh(f"cat secrets.log # {n}"),
    }


def table(folder, model, title, sizes, fill):
    """Prints the figures for both sizes, and gives them by name."""
    figures = {}
    for size in sizes:
        user = User(folder / str(size), model)
        for name, reply in fill(user, size).items():
            figures.setdefault(name, []).append(measure(user, reply))
    print(f"\n{title:30}" + "".join(f"{size:>14,}: first, later, peak" for size in sizes))
    for name, row in figures.items():
        print(
            f"{name:30}" + "".join("{:12,.0f} ms {:7,.0f} ms {:4.0f} MiB".format(*it) for it in row)
        )
    return figures


def with_skills(user, number):
    for index in range(number):
        text = f"---\ndescription: Skill {index}.\n---\nText."
        write(user.workspace / f".agents/skills/s{index}/SKILL.md", text)
    return {"echo": lambda n: sh(f"echo {n}"), "touch": lambda n: sh(f"touch mark{n}")}


def with_base64(user, size):
    data = json.dumps([{"id": it, "name": f"item {it}"} for it in range(size // 20)]).encode()
    user.write("data.txt", base64.b64encode(data)[:size])
    return {"read_file": lambda n: call("read_file", path="data.txt", offset=n)}


def main():
    model = ScriptedModel()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        skills = table(folder, model, "skills", (0, 10_000), with_skills)
        table(folder, model, "bytes of base64", (140_000, 1_400_000), with_base64)
        output = table(folder, model, "megabytes", MEGABYTES, with_output)
        files = table(folder, model, "files", FILES, with_files)
    model.close()
    rows = (files | output).items()
    missed = [f"{name}: memory" for name, (_, large) in rows if large[2] > MOST_MIB]
    # Half as much again is allowed for noise.
    missed += [f"{name}: growth" for name, (small, large) in rows if large[1] > 15 * small[1]]
    missed += [
        f"{name}: skills" for name, (a, b) in skills.items() if b[1] - a[1] > MOST_FOR_SKILLS_MS
    ]
    words = zip(files["grep_files, rare word"], files["grep_files, common word"], strict=True)
    missed += ["a common word" for rare, common in words if common[1] > 2 * rare[1]]
    print("\nMissed:", "; ".join(missed) or "nothing")
    return int(bool(missed))


if __name__ == "__main__":
    raise SystemExit(main())
