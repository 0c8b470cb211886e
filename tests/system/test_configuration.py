"""Git and agent configuration, for the file tools, the sandbox and the report alike."""

import os
import re

from tests.support.model import call
from tests.support.needs import program
from tests.support.user import write
from tests.system.calls import git, play, sh

SETTINGS = [
    "sub/.claude/settings.json",
    "a/b/.mcp.json",
    ".github/instructions/x.md",
]
SETTINGS += [".git/modules/vendor/lib/config", ".git/modules/vendor/lib/hooks/pre-push"]
REPORTED = ["AGENTS.md", "CLAUDE.md", "sub/GEMINI.md", "docs/rules.md", "hk/pre-push"]


def lay_out(user):
    library = write(user.home / "lib/a", "").parent
    git(library, "init")
    git(library, "commit", "--allow-empty", "-m", "First")
    git(user.workspace, "init")
    git(
        user.workspace,
        "-c",
        "protocol.file.allow=always",
        "submodule",
        "add",
        library,
        "vendor/lib",
    )
    git(user.workspace, "config", "core.hooksPath", "hk")
    for name in (*SETTINGS, *REPORTED):
        if not (user.workspace / name).exists():
            user.write(name, "")
    (user.workspace / "sub/AGENTS.md").symlink_to("../docs/rules.md")


async def test_the_file_tools_ask(user):
    lay_out(user)
    names = [*SETTINGS, *REPORTED, "new/.cursor/rules/a.mdc", "vendor/lib/.git"]
    results, _ = await play(user, *(call("write_file", path=it, content="x") for it in names))
    assert all("is git or agent configuration" in it for it in results)


async def test_a_command_is_stopped_or_reported(user, backend):
    lay_out(user)
    names = [*SETTINGS, *REPORTED, "sub/.codex"]
    commands = [sh(f"echo '#mark' >> {name}") for name in names]
    _, said = await play(user, *commands, perms="allow")
    for name in names:
        changed = "#mark" in (user.workspace / name).read_text()
        if f"changed {name} so that git could start" in said:
            assert not changed, name
            continue
        assert changed == (f"changed {name}" in said), name
        if name in SETTINGS:
            assert changed == (backend == "landlock"), name


async def test_no_number_of_files_hides_a_change(user, backend):
    for number in range(2_100):
        user.write(f".agents/skills/{number}", "")
    for number in range(210):
        user.write(f"p{number}/.mcp.json", "")
    commands = [sh("true > a"), sh("echo x > .agents/skills/999"), sh("echo x | tee p*/.mcp.json")]
    _, said = await play(user, *commands, perms="allow")
    assert bool((user.workspace / ".agents/skills/999").read_text()) == ("changed .agents" in said)
    changed = sum(bool(it.read_text()) for it in user.workspace.glob("p*/.mcp.json"))
    assert changed == len(re.findall(r"p\d+/", said)) or f"and {changed - 20} more" in said


async def test_the_users_registries_hold_without_their_logins(user, backend):
    user.env["PATH"] = os.pathsep.join([os.path.split(program("npm"))[0], user.env["PATH"]])
    user.env["npm_config_update_notifier"] = "false"
    npm = "registry=https://npm.corp.invalid/\n//npm.corp.invalid/:_authToken=open-sesame\n"
    write(user.home / ".npmrc", npm)
    pip = "[global]\nindex-url = https://me:open-sesame@pip.corp.invalid/simple\n"
    write(user.home / ".config/pip/pip.conf", pip)
    write(user.home / ".cargo/config.toml", '[source.corp]\nregistry = "https://corp.invalid"\n')
    commands = ["npm config get registry", "pip config list", "command -v cargo build"]
    commands.append("cat $npm_config_userconfig $PIP_CONFIG_FILE ~/.npmrc")
    results, said = await play(user, *map(sh, commands), perms="allow")
    assert results[0] == "https://npm.corp.invalid/"
    assert "https://pip.corp.invalid/simple" in results[1]
    assert "sesame" not in results[3] and ".cargo/config.toml, which names a package" in said
