import subprocess
import sys

import pytest

from tests.support.needs import need, program
from tests.support.user import REPOSITORY
from tests.system.calls import spawner_in


@pytest.mark.skipif(sys.platform != "linux", reason="needs a network namespace")
@pytest.mark.parametrize("backend", ["bubblewrap", "landlock"])
@pytest.mark.parametrize("engine", ["claude", "pi"])
def test_a_real_agent_edits_a_file_inside_the_sandbox(engine, backend, tmp_path):
    program(engine)
    for name in ("bubblewrap", backend):
        need(spawner_in(tmp_path, backend=name).confines(), f"needs {name}")
    only_loopback = [program("bwrap"), "--unshare-net", "--dev-bind", "/", "/"]
    drive = [sys.executable, "-m", "tests.harness.drive", engine, backend, tmp_path / "user"]
    done = subprocess.run([*only_loopback, *drive], cwd=REPOSITORY, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
