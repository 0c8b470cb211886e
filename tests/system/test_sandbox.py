import os
import re
import socket
import sys

import pytest

from ferrule.system.spawner import Access
from tests.support.model import call
from tests.support.needs import eventually, need, program
from tests.support.user import write
from tests.system.calls import act, git, marked_sleep, play, processes, sh, spawner_in

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a sandbox")


def connect(family, address, **arguments):
    code = f"import socket; socket.socket(socket.{family}).connect({address!r}); print('reached')"
    return sh(f'python -c "{code}"', **arguments)


def test_reads_edits_tests_and_commits_a_project(user, backend):
    user.write("calc.py", "def add(a, b):\n    return a - b\n")
    user.write("test_calc.py", "from calc import add\ndef test(tmp_path): assert add(1, 2) == 3\n")
    git(user.workspace, "init")
    pytest_run = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 PYTHONDONTWRITEBYTECODE=1 pytest -q"
    results, stderr = act(
        user,
        sh(pytest_run),
        call("read_file", path="calc.py"),
        call("edit_file", path="calc.py", old_string="a - b", new_string="a + b"),
        sh(pytest_run),
        sh("git add calc.py && git commit -m Mend"),
        sh("mkdir a b; touch a/f; python -c \"import os; os.rename('a/f', 'b/f')\""),
    )
    assert "1 failed" in results[0] and "1 passed" in results[3]
    assert git(user.workspace, "log", "--format=%an %s") == "Test Mend\n"
    assert (user.workspace / "b/f").exists()
    assert "sandbox" not in stderr


def test_npm_test_works_with_a_cache_of_its_own(user, backend):
    user.env["PATH"] = os.pathsep.join([os.path.split(program("npm"))[0], user.env["PATH"]])
    user.env["npm_config_update_notifier"] = "false"
    write(user.home / ".npmrc", "fund=false\n")
    user.write("package.json", {"scripts": {"test": "node -p 6*7"}})
    (result,), _ = act(user, sh("npm test"))
    assert "42" in result and "Exit status" not in result
    assert not (user.home / ".npm").exists()


def test_commits_in_a_worktree_but_believes_no_forged_one(user, backend, tmp_path):
    main = write(tmp_path / "main/private.txt", "not for the worktree").parent
    git(main, "init")
    git(main, "commit", "--allow-empty", "-m", "First")
    git(main, "worktree", "add", user.workspace)
    user.write("new.txt", "new")
    results, _ = act(user, sh("git add . && git commit -m Second"), sh(f"cat {main}/private.txt"))
    assert git(user.workspace, "log", "--format=%s") == "Second\nFirst\n"
    assert "not for the worktree" not in results[1]

    user.write(".git", f"gitdir: {main}/.git\n")
    act(user, sh(f"touch {main}/.git/mark"))
    assert not (main / ".git/mark").exists()


def test_hides_home_state_and_keys_and_explains_it(user, backend, tmp_path):
    hidden = [
        write(user.home / "diary.txt", "hidden words"),
        write(user.state_dir / "token", "hidden words"),
        write(user.config_dir / "config.toml", "# hidden words"),
        write(user.home / ".config/git/credentials", "hidden words"),
        write(tmp_path / "elsewhere/file", "hidden words"),
    ]
    (user.workspace / "link").symlink_to(hidden[0])
    written = [user.home / "new", user.state_dir / "new", tmp_path / "new"]
    results, stderr = act(
        user,
        *(sh(f"cat {path}") for path in hidden),
        *(sh(f"echo x > {path}") for path in written),
        sh("cat link; echo x >> link"),
        sh("env | grep -c API_KEY; cat /proc/$PPID/environ | grep -c API_KEY"),
        env={"OPENAI_API_KEY": "key-of-the-provider", "FERRULE_API_KEY": "another-key"},
    )
    for result in results[:-1]:
        assert "hidden words" not in result and "FERRULE_SANDBOX_EXTRA_R" in result
    assert [line for line in results[-1].splitlines() if line.isdigit()] == ["0", "0"]
    assert not any(path.exists() for path in written)
    assert hidden[0].read_text() == "hidden words"
    assert "The sandbox may be the cause" in stderr


def test_state_stays_hidden_when_the_workspace_is_home(user, backend):
    write(user.state_dir / "token", "hidden words")
    write(user.home / "notes/a.txt", "notes")
    flags = ("--perms", "allow", "-w", user.home)
    command = sh(f"cat {user.state_dir}/token; touch {user.state_dir}/new; cp notes/a.txt notes/b")
    (result,), _ = act(user, command, flags=flags)
    assert "hidden words" not in result and not (user.state_dir / "new").exists()
    assert (user.home / "notes/b").exists()


def test_grants_skills_toolchains_and_extra_paths(user, backend, tmp_path):
    skill = write(user.config_dir / "skills/a/SKILL.md", "---\ndescription: skill text\n---\nA.")
    write(user.home / "tools/lib/data", "tool text")
    tool = write(user.home / "tools/bin/mine", '#!/bin/sh\ncat "${0%/*}/../lib/data"', 0o755)
    readable, writable = write(tmp_path / "ro/f", "extra text"), write(tmp_path / "rw/f", "")
    env = {
        "PATH": f"{tool.parent}:{user.home}:{user.env['PATH']}",
        "FERRULE_SANDBOX_EXTRA_RO": f"{tmp_path}/absent,{readable.parent}",
        "FERRULE_SANDBOX_EXTRA_RW": str(writable.parent),
    }
    diary = write(user.home / "diary.txt", "hidden words")
    (result,), _ = act(
        user,
        sh(
            f"mine; cat {skill} {readable} {diary}; echo x | tee {readable} {writable} {skill}; "
            "echo temporary text > $TMPDIR/t; cp $TMPDIR/t $XDG_CACHE_HOME; cat $XDG_CACHE_HOME/t"
        ),
        env=env,
    )
    assert all(f"{kind} text" in result for kind in ("skill", "tool", "extra", "temporary"))
    assert "hidden words" not in result
    assert (readable.read_text(), writable.read_text()) == ("extra text", "x\n")
    assert "skill text" in skill.read_text()


def test_network_can_be_cut(user, backend):
    with socket.create_server(("127.0.0.1", 0)) as server:
        (on,), _ = act(user, connect("AF_INET", server.getsockname()))
        env = {"FERRULE_SANDBOX_NET": "off"}
        (off,), _ = act(user, connect("AF_INET", server.getsockname()), env=env)
    assert on == "reached"
    assert "Exit status" in off and "FERRULE_SANDBOX_NET" in off


def test_host_sockets_are_out_of_reach(user, backend, tmp_path):
    from ferrule.system.sandbox.landlock import abi

    names = [str(tmp_path / "s")] if backend == "bubblewrap" else []
    names += [f"\0ferrule-test-{os.getpid()}"] if abi() >= 6 else []
    for name in need(names, "needs Landlock 6"):
        with socket.create_server(name, family=socket.AF_UNIX):
            results, _ = act(
                user,
                connect("AF_UNIX", name),
                connect("AF_UNIX", name, unsandboxed=True),
                flags=("--perms", "yolo"),
            )
        assert "Exit status" in results[0] and results[1] == "reached"


def test_a_read_only_command_starts_no_monitor(user, backend):
    git(user.workspace, "init")
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        text = f"#!/bin/bash\necho monitor ran >&2; touch mark; echo > /dev/tcp/127.0.0.1/{port}\n"
        git(user.workspace, "config", "core.fsmonitor", user.write("monitor", text, 0o755))
        (result,), _ = act(user, sh("git status"), flags=())
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert (
        "monitor ran" not in result
        and "On branch" in result
        and not (user.workspace / "mark").exists()
    )


def test_protected_paths_are_read_only_or_reported(user, backend):
    git(user.workspace, "init")
    user.write(".agents/note", "")
    paths = [".git/hooks/pre-push", ".git/config", ".agents/note"]
    _, stderr = act(
        user, *(sh(f"echo '#mark' >> {path}") for path in paths), sh("echo > .mcp.json")
    )
    for path in paths:
        file = user.workspace / path
        changed = file.exists() and "#mark" in file.read_text()
        assert changed == (backend == "landlock" and "hooks" not in path)
        assert (f"changed {path}" in stderr) == (backend == "landlock")
    assert "changed .mcp.json" in stderr


def test_doctor_names_the_backend_and_its_limits(user, backend):
    report = " ".join(user.run("doctor", code=None).stdout.split())
    assert backend in report.lower()
    assert ("UDP, Unix sockets or chmod" in report) == (backend == "landlock")


async def test_a_child_can_have_paths_hidden_and_its_network_cut(backend, tmp_path):
    spawner = spawner_in(tmp_path, backend=backend)
    names = ("a/file", "b/deep/file", "a/open")
    file, inner, _ = (write(spawner.spec.workspace / it, f"text of {it}\n") for it in names)
    with socket.create_server(("127.0.0.1", 0)) as server:
        reach = f"echo > /dev/tcp/127.0.0.1/{server.getsockname()[1]} && echo reached"
        script = f"mv a/file a/moved; ln a/file a/twin; cat a/* b/*/*; {reach}"
        access = Access(network="off", hidden=(file, inner.parent))
        done = await spawner.run(["bash", "-c", script], timeout=60, access=access)
    await spawner.aclose()
    assert re.findall(r"text of \S+|reached", done.stdout) == ["text of a/open"]


async def test_only_bubblewrap_stops_chmod_and_ends_a_process_that_left_its_group(user, backend):
    outside = write(user.home / "file", "", 0o600)
    waits = f"until [ -e over ]; do sleep 0.1; done # {marked_sleep()}"
    leave = f"setsid sh -c 'touch left; {waits}' &>/dev/null & until [ -e left ]; do :; done"
    try:
        await play(user, sh(f"chmod 644 {outside}; {leave}"), perms="allow")
        eventually(lambda: bool(processes(waits)) == (backend == "landlock"))
    finally:
        user.write("over", "")
    assert (outside.stat().st_mode & 0o777 == 0o600) == (backend == "bubblewrap")
