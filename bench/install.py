"""Installs a skill at the limits (10,000 files, 32 MiB), and tries one past each limit.

    python bench/install.py

It exits with 1 if a case ends in another way than it should.
"""

import os
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

FILES, BYTES = 10_000, 32 << 20
FERRULE = Path(sys.executable).with_name("ferrule")
MAXRSS_PER_MIB = 1 << 20 if sys.platform == "darwin" else 1 << 10


def install(title, source, expected):
    """Into a fresh catalog. Whether the output has the expected words."""
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryFile("w+") as output:
        argv = [FERRULE, "capability", "install", source]
        started = time.perf_counter()
        child = subprocess.Popen(argv, cwd=home, env={"HOME": home}, stdout=output, stderr=output)
        _, status, usage = os.wait4(child.pid, 0)
        seconds, peak = time.perf_counter() - started, usage.ru_maxrss / MAXRSS_PER_MIB
        output.seek(0)
        said = output.read()
    outcome = "installed" if status == 0 else "refused"
    print(f"{title:26}{outcome:10}{seconds:6.2f} s {peak:5.0f} MiB")
    if expected not in said:
        print(f"  It should have said {expected!r}:\n{said}")
    return expected in said


def zipped(folder):
    path = folder.with_suffix(".zip")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in folder.rglob("*"):
            archive.write(file, file.relative_to(folder))
    return path


def cases(skill):
    def both(title, expected):
        yield install(f"{title}, folder", skill, expected)
        yield install(f"{title}, ZIP", zipped(skill), expected)

    (skill / "assets").mkdir(parents=True)
    each = BYTES // FILES
    for number in range(FILES - 1):
        (skill / f"assets/{number}.txt").write_text("x" * each)
    manifest = skill / "SKILL.md"
    manifest.write_text("A large skill.\n".ljust(BYTES - each * (FILES - 1)))
    yield from both("At both limits", "Installed the skill")
    (skill / "more").touch()
    yield from both("One file more", "at most 10,000 entries")
    (skill / "more").unlink()
    manifest.write_text(manifest.read_text() + " ")
    yield from both("One byte more", "at most 32 MiB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        results = list(cases(Path(scratch) / "skill"))
    sys.exit(not all(results))
