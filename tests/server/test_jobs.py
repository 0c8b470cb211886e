"""Durable jobs under the daemon. The night is brought forward by dating the stored due time."""

import json
import signal
import threading
import time

from tests.server.served import Served
from tests.support.model import call, say
from tests.support.needs import eventually


def add_nightly(user, prompt, *flags):
    hour = (time.gmtime().tm_hour + 12) % 24
    arguments = ("schedule", "add", f"0 {hour} * * *", prompt, *flags)
    return user.json(*arguments, env={"TZ": "UTC"})["id"]


def make_due(user, job):
    (path,) = (user.state_dir / "schedules").glob("*.json")
    stored = json.loads(path.read_text())
    stored["records"][job]["due"] = time.time() - 1
    path.with_suffix(".new").write_text(json.dumps(stored))
    path.with_suffix(".new").replace(path)


def outcomes(daemon, job):
    return [run["outcome"] for run in daemon.get(f"{daemon.project()}/schedules/{job}/log")]


def let_a_tick_pass(daemon, user, model):
    """Fires another job. The tick that does so would have fired anything else that was due."""
    model.new_conversation()
    model.script("Marker.")
    marker = add_nightly(user, "marker")
    make_due(user, marker)
    eventually(lambda: outcomes(daemon, marker) == ["ok"])


def test_a_nightly_job_fires_once_with_its_own_permissions(user, model):
    calls = call("run_shell", command="touch allowed") + call("run_shell", command="mkdir denied")
    model.script(calls, "Nightly report.")
    job = add_nightly(user, "tidy up", "--allow", "touch")
    with Served(user, "--perms", "yolo", "-w", user.home) as daemon:
        assert outcomes(daemon, job) == []
        make_due(user, job)
        eventually(lambda: outcomes(daemon, job) == ["failed"])
        daemon.stop()
        let_a_tick_pass(daemon.start(), user, model)
        assert daemon.get(f"{daemon.project()}/schedules") == user.json("schedule", "list")
    assert (user.workspace / "allowed").exists() and not (user.workspace / "denied").exists()
    (run,) = user.json("schedule", "log", job)
    assert "Nightly report." in run["text"] and len(model.requests) == 3


def test_a_job_is_not_stored_with_an_allow_rule_that_cannot_work(user):
    job = add_nightly(user, "tidy up", "--allow", "touch")
    for action in (("add", "every 1h", "build"), ("edit", job)):
        done = user.run("schedule", *action, "--allow", "Bash(make", code=2)
        assert "Bash(make: its bracket is not closed" in done.stderr
    assert [it["rights"]["allow"] for it in user.json("schedule", "list")] == [["touch"]]


def test_a_night_that_was_missed_is_caught_up_once_even_if_the_run_is_killed(user, model):
    model.script(say("Working", hold=threading.Event()))
    job = add_nightly(user, "tidy up")
    make_due(user, job)
    with Served(user) as daemon:
        eventually(lambda: model.requests)
        daemon.stop(signal.SIGKILL)
        let_a_tick_pass(daemon.start(), user, model)
        assert len(outcomes(daemon, job)) == 1 and len(model.requests) == 2
        left = daemon.post(f"{daemon.project()}/schedules/{job}/cancel")
    assert [row["prompt"] for row in left] == ["marker"]


def test_a_removed_project_fires_nothing_and_comes_back_whole(user, model):
    job = add_nightly(user, "tidy up")
    model.script(say("Working", hold=threading.Event()))
    with Served(user) as daemon:
        make_due(user, job)
        eventually(lambda: model.requests)
        assert "Nothing was deleted" in user.run("projects", "remove", ".").stdout
        eventually(lambda: user.json("schedule", "log", job)[0]["outcome"] == "interrupted")
        assert daemon.get("/projects") == user.json("projects", "list") == []
        assert "is no project" in user.run("projects", "remove", ".", code=2).stderr
        user.run("projects", "add", ".")
        (project,) = daemon.get("/projects")
        assert [it["id"] for it in daemon.get(f"/projects/{project['id']}/schedules")] == [job]
