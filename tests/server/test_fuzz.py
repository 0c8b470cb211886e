import os
import re
import subprocess
import sys

from tests.support.needs import TOOLS, need, program
from tests.support.user import REPOSITORY

EXAMPLES = os.environ.get("FUZZ_EXAMPLES", "10")
SCHEMATHESIS = TOOLS / "schemathesis/bin/schemathesis"


def test_schemathesis_finds_no_server_error_and_no_route_without_the_token(tmp_path):
    """A fuzzed body may name any address or path, so the daemon gets only loopback and scratch."""
    need(SCHEMATHESIS.exists(), "needs schemathesis, which .ci/run installs")
    seen = {"/usr", "/bin", "/lib", "/lib64", "/etc", sys.base_prefix, sys.prefix, REPOSITORY}
    seen.add(TOOLS.resolve())
    jail = [program("bwrap"), "--unshare-net", "--unshare-pid", "--die-with-parent"]
    jail += ["--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"]
    jail += [word for path in sorted(map(str, seen)) for word in ("--ro-bind-try", path, path)]
    jail += ["--bind", tmp_path, tmp_path, "--chdir", REPOSITORY]
    need(subprocess.run([*jail, "true"]).returncode == 0, "needs bubblewrap's namespaces")
    command = [*jail, sys.executable, "-m", "tests.server.fuzz", tmp_path, SCHEMATHESIS, EXAMPLES]
    done = subprocess.run(command, capture_output=True, text=True, env={"PATH": os.defpath})
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    assert re.search(r"Selected: (\d+)/\1\s+Tested: \1\b", done.stdout)
    assert "✅ Fuzzing" in done.stdout
