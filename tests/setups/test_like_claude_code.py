import json
import subprocess
import sys

import pytest

from tests.support.needs import need, program
from tests.support.user import REPOSITORY
from tests.system.calls import spawner_in


@pytest.mark.skipif(sys.platform != "linux", reason="needs a network namespace")
def test_one_project_gives_the_same_outcomes_under_both(tmp_path):
    program("claude")
    need(spawner_in(tmp_path, backend="bubblewrap").confines(), "needs bubblewrap")
    only_loopback = [program("bwrap"), "--unshare-net", "--dev-bind", "/", "/"]
    drive = [sys.executable, "-m", "tests.setups.both_agents", tmp_path.resolve()]
    done = subprocess.run([*only_loopback, *drive], cwd=REPOSITORY, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    theirs, ours = json.loads(done.stdout)
    assert ours == theirs
    assert ours["read"] == ["open.txt", "docs/x.md"] and ours["served"] == ["list"]
    assert len(ours["told"]) == 3
    assert {"allowed", "new.txt", "ran-", "ran-waved", "rewritten"} <= set(ours["files"])
    assert not {"half", "ruled", "ran-more", "narrow", "blocked", "asked"} & set(ours["files"])
