"""Single traits of other systems, imitated here."""

import os
import pwd
import shutil
import ssl
import sys
import threading
import tomllib
from pathlib import Path

import pytest

from ferrule.app.checks import diagnose
from ferrule.cli import stdin
from ferrule.contracts.errors import FerruleError
from ferrule.system import extras, web
from ferrule.system.patterns import Pattern
from ferrule.system.sandbox import bubblewrap, remedies
from ferrule.system.spawner import Access
from tests.support.model import call
from tests.support.needs import need
from tests.support.tls import private_ca
from tests.support.user import write
from tests.system.calls import play, sh, spawner_in

DENIED = "bwrap: setting up uid map: Permission denied"


async def test_a_missing_library_costs_only_its_feature(user, monkeypatch):
    for extra in extras.ALL:
        monkeypatch.setitem(sys.modules, extra.module, None)
    assert Pattern(r"[[:digit:]]+\b", False).search("née 42") == (4, 6)
    told = [it.text for it in await diagnose(user.config()) if it.topic == "install"]
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    for name, text in zip(("embedded", "meaning", "re2"), told, strict=True):
        assert project["optional-dependencies"][name][0].partition(";")[0] in text


@pytest.mark.parametrize(
    ("fault", "file", "content", "advice"),
    [
        (DENIED, "proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n", "apparmor_parser"),
        (DENIED, ".dockerenv", "", "seccomp=unconfined"),
        (DENIED, "run/.containerenv", "", "This is a container"),
        (DENIED, "proc/sys/user/max_user_namespaces", "0\n", "-w user.max_user_namespaces="),
        (remedies.NOT_INSTALLED, "sbin/apk", "", "apk add bubblewrap"),
    ],
)
def test_doctor_names_what_stops_bubblewrap(tmp_path, monkeypatch, fault, file, content, advice):
    write(tmp_path / "root" / file, content)
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    monkeypatch.setattr(remedies, "ROOT", tmp_path / "root")
    monkeypatch.setattr(bubblewrap, "find", lambda path: (None, fault))
    (found,) = spawner_in(tmp_path).sandbox.findings()
    assert advice in found.fix
    assert ("Install bubblewrap" in found.fix) == (fault == remedies.NOT_INSTALLED)


def test_a_companys_ca_is_not_held_to_python_313s_strict_rules(tmp_path, monkeypatch):
    default = ssl.create_default_context

    def strict(**options):
        context = default(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)
    context = web.tls_context({"SSL_CERT_FILE": private_ca(tmp_path)[0]})
    assert not context.verify_flags & ssl.VERIFY_X509_STRICT
    assert context.check_hostname and context.verify_mode == ssl.CERT_REQUIRED


async def test_a_command_can_make_a_terminal_and_java_gets_a_folder(user, backend):
    java = 'eval "set -- $JAVA_TOOL_OPTIONS"; d=${1#*=}; touch "${d:-/tmp}/a" && echo made'
    results, _ = await play(user, sh("script -qec tty /dev/null"), sh(java), perms="yolo")
    assert "/dev/pts/" in results[0] and "made" in results[1]


async def test_landlock_keeps_terminals_from_servers_and_read_only_commands(tmp_path):
    spawner = spawner_in(tmp_path, backend="landlock")
    need(spawner.confines(), "needs Landlock")
    for access in (Access(bare=True), Access(read_only=True)):
        done = await spawner.run(["sh", "-c", ": </dev/ptmx"], timeout=20, access=access)
        assert "Permission denied" in done.stderr
    await spawner.aclose()


async def test_without_a_sandbox_tools_and_commands_share_tmpdir(user):
    user.env["FERRULE_SANDBOX"] = "off"
    writing = call("write_file", path="$TMPDIR/a", content="shared")
    results, _ = await play(user, writing, sh("cat $TMPDIR/a"), perms="yolo")
    assert "shared" in results[1]


async def test_the_users_bash_is_used_but_never_the_projects(user):
    folders = {"project": user.workspace / "bin", "brew": user.home.with_name("brew")}
    for name, folder in folders.items():
        write(folder / "bash", f'#!/bin/sh\nWHOSE={name} exec {shutil.which("bash")} "$@"\n', 0o755)
    user.env["PATH"] = os.pathsep.join(["bin", *map(str, folders.values()), user.env["PATH"]])
    user.env["FERRULE_SANDBOX"] = "off"
    results, _ = await play(user, sh("echo $WHOSE"), perms="yolo")
    assert "brew" in results[0]


def test_without_proc_a_slow_pipe_is_waited_for(tmp_path, monkeypatch):
    monkeypatch.setattr(stdin, "_PROCESSES", tmp_path / "absent")
    monkeypatch.setattr(stdin, "_writers", list)
    monkeypatch.setattr(stdin, "_PATIENCE_SECONDS", 0)
    reading, writing = os.pipe()
    threading.Timer(0.2, lambda: (os.write(writing, b"late"), os.close(writing))).start()
    with os.fdopen(reading) as pipe:
        monkeypatch.setattr(sys, "stdin", pipe)
        assert stdin.whole_prompt("why") == ("why\n\nlate", False)


def test_a_user_without_a_home_is_told_so(user, monkeypatch):
    monkeypatch.delenv("HOME", raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    with pytest.raises(FerruleError, match="HOME is not set"):
        user.config({"HOME": None})


@pytest.mark.parametrize(
    "said",
    [
        "Cannot autolaunch D-Bus without X11 $DISPLAY",
        "Failed to show notification: Could not connect: No such file or directory",
        "Error: Can't open display: :0",
    ],
)
def test_a_failure_to_reach_the_desktop_names_the_sandbox(tmp_path, said):
    assert "hides the desktop" in spawner_in(tmp_path).sandbox.explain(said)
