"""Runs the official MCP conformance scenarios against Ferrule's client, one at a time.

python bench/conformance.py [--runner PATH] [--revision 2026-07-28] [SCENARIO...]
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
CLIENT = shlex.join([sys.executable, str(ROOT / "bench/conformance_client.py")])


def run(runner, *arguments):
    env = os.environ | {
        "PATH": f"{ROOT / '.tools/conda/bin'}{os.pathsep}{os.environ['PATH']}",
        "NODE_OPTIONS": f'--require "{ROOT / "tests/support/mcp_loopback.cjs"}"',
        "NO_COLOR": "1",
    }
    with tempfile.TemporaryDirectory() as folder:
        return subprocess.run(
            [runner, *arguments], env=env, cwd=folder, text=True, capture_output=True, check=False
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--runner", type=Path, default=ROOT / ".tools/node_modules/.bin/conformance"
    )
    parser.add_argument("--revision", help="only this revision's scenarios (needs runner 0.2)")
    parser.add_argument("--verbose", action="store_true", help="print all of a failure's output")
    parser.add_argument("scenarios", nargs="*")
    args = parser.parse_args()
    runner, only = args.runner.absolute(), ["--spec-version", args.revision] * bool(args.revision)
    names = args.scenarios or re.findall(r"- (\S+)", run(runner, "list", "--client", *only).stdout)
    passed = 0
    for name in names:
        scenario = ["--scenario", name, "--timeout", "120000", *only]
        done = run(runner, "client", "--command", CLIENT, *scenario)
        output = done.stdout + done.stderr
        good = done.returncode == 0 and "OVERALL: PASSED" in output
        passed += good
        print("pass" if good else "FAIL", name, flush=True)
        for line in [] if good else output.splitlines():
            if args.verbose or re.search("FAILURE|WARNING|SKIPPED|MCP server peer", line):
                print("    ", line[:300], flush=True)
    print(f"{passed} of {len(names)} passed")
    return 0 if names and passed == len(names) else 1


if __name__ == "__main__":
    sys.exit(main())
