"""Runs a model, a daemon and schemathesis. `test_fuzz.py` starts it with no network around it."""

import socket
import subprocess
import sys
from pathlib import Path

from tests.server.served import Served
from tests.support.model import ScriptedModel
from tests.support.user import User

CHECKS = (
    "not_a_server_error,ignored_auth,status_code_conformance,content_type_conformance,"
    "response_schema_conformance"
)
PHASES = "coverage,fuzzing"


def fuzz(root, schemathesis, examples):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "this needs a network namespace"
    model = ScriptedModel()
    model.otherwise = "Fine."
    user = User(root, model)
    user.write("skill/SKILL.md", "---\nname: known\ndescription: A skill.\n---\nBody.")
    # With no PATH there is no git and no package manager, and at gate 0 no shell.
    with Served(user, "--gate", "0", env={"PATH": str(root / "empty")}) as daemon:
        project, session = daemon.project(), daemon.session()
        daemon.turn(session, "hello")
        source = {"type": "local", "path": "skill"}
        daemon.post(f"{project}/capabilities/install", {"id": "known", "source": source})
        job = daemon.post(f"{project}/schedules", {"prompt": "hello", "when": "every 1d"})["id"]
        project_id = f'"path.id" = "{project.rpartition("/")[2]}"'
        # Real ids take the fuzzed bodies past the 404. Streams have no end, so they keep to that.
        (root / "schemathesis.toml").write_text(
            f"""
            [[operations]]
            include-path-regex = "/capabilities/(assign|enable|disable|preview|update|.*/tools)$"
            parameters = {{ {project_id}, "path.name" = "known", "body.id" = "known" }}
            [[operations]]
            include-path-regex = "^/api/projects/[^/]+/remove$"
            parameters = {{ "path.id" = "absent" }}
            [[operations]]
            include-path-regex = "/schedules/[^/]+/(edit|log|run|stop|resume|trust)$"
            parameters = {{ {project_id}, "path.job" = "{job}" }}
            [[operations]]
            include-path-regex = "^/api/projects/"
            parameters = {{ {project_id} }}
            [[operations]]
            include-path-regex = "^/api/sessions/[^/]+(/[^e].*)?$"
            parameters = {{ "path.id" = "{session}" }}
            [[operations]]
            include-path-regex = "/events$"
            parameters = {{ "path.id" = "absent" }}
            [[operations]]
            include-path-regex = "^/api/marketplaces/"
            parameters = {{ "path.provider" = "clawhub" }}
            """
        )
        command = [
            *(schemathesis, "run"),
            *(f"{daemon.origin}/openapi.json", "--header", f"Authorization: Bearer {daemon.token}"),
            *("--checks", CHECKS, "--phases", PHASES, "--seed", "1", "--no-color"),
            *("--max-examples", examples, "--generation-database", "none"),
            *("--suppress-health-check", "all"),
        ]
        return subprocess.run(command, cwd=root, env=user.env).returncode


if __name__ == "__main__":
    sys.exit(fuzz(Path(sys.argv[1]), *sys.argv[2:]))
