"""Installs a skill at the limits (10,000 files, 32 MiB), and tries one past each limit."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FILES, BYTES = 10_000, 32 << 20
FERRULE = Path(sys.executable).with_name("ferrule")


def install(title, root, name):
    argv = [FERRULE, "capability", "install", root / "skill", "--id", name]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    started = time.perf_counter()
    child = subprocess.Popen(argv, cwd=root, env={"HOME": str(root / "home")}, **quiet)
    _, status, usage = os.wait4(child.pid, 0)
    outcome = "installed" if status == 0 else "refused"
    seconds, peak = time.perf_counter() - started, usage.ru_maxrss / 1_024
    print(f"{title:20}{outcome:10}{seconds:6.2f} s {peak:5.0f} MiB")


with tempfile.TemporaryDirectory() as scratch:
    root = Path(scratch)
    (root / "skill/assets").mkdir(parents=True)
    each = BYTES // FILES
    for number in range(FILES - 1):
        (root / f"skill/assets/{number}.txt").write_text("x" * each)
    manifest = root / "skill/SKILL.md"
    manifest.write_text("A large skill.\n".ljust(BYTES - each * (FILES - 1)))
    install("At both limits", root, "at")
    (root / "skill/more").touch()
    install("One file more", root, "file")
    (root / "skill/more").unlink()
    manifest.write_text(manifest.read_text() + " ")
    install("One byte more", root, "byte")
