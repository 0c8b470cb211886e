from pathlib import Path

import pytest

from ferrule.contracts import effects as e
from ferrule.contracts.events import Asked
from tests.support.model import call
from tests.support.user import turn, write
from tests.system.calls import act, need_sandbox, sh

ALWAYS = [e.ReadPath(Path("a.txt")), e.WritePath(Path("new/file")), e.CallServer("s", "t")]
ALWAYS += [e.RunCommand("ls", read_only=True), e.RunProgram("tool:x", asks=False)]
UNDER_ALLOW = [e.RunCommand("make"), e.RunProgram("harness:pi"), e.Fetch("example.org")]
UNDER_YOLO = [e.ReadPath(Path(it)) for it in ("../x", "out/x", ".env", "harmless", "k/id_rsa")]
UNDER_YOLO += [
    e.WritePath(Path(it))
    for it in ("out/x", ".ENV", ".git/config", "sub/.git/x", ".ferrule/x", ".agents/x", ".mcp.json")
]
UNDER_YOLO += [e.Change("install x"), e.RunCommand("ls", unsandboxed=True)]


@pytest.mark.parametrize(
    ("perms", "asking"), [("ask", UNDER_ALLOW + UNDER_YOLO), ("allow", UNDER_YOLO), ("yolo", [])]
)
def test_the_table(policy, perms, asking):
    decide = policy(perms=perms, gate=3).decide
    for effect in ALWAYS + UNDER_ALLOW + UNDER_YOLO:
        assert decide([effect]).verdict == ("ask" if effect in asking else "allow"), effect


def test_the_gate_is_a_ceiling(policy):
    judges = policy(), policy(perms="yolo"), policy(perms="yolo", gate=1)
    assert [it.agent.gate for it in judges] == [2, 3, 1]
    needs = [e.WritePath(Path("a")), e.Fetch("h"), e.RunCommand("ls", unsandboxed=True)]
    for gate, effect in enumerate(needs):
        decision = policy(perms="yolo", gate=gate).decide([e.ReadPath(Path(".env")), effect])
        assert (decision.verdict, decision.fix) == ("deny", f"--gate {gate + 1}")


def test_some_things_are_for_the_user_alone_and_never_for_always(policy, user):
    for effect in (*UNDER_YOLO[-2:], e.WritePath(user.config_dir / "hooks.json")):
        decision = policy(gate=3).decide([e.Fetch("h"), effect])
        assert decision.user_only and not decision.always


def test_with_no_sandbox_a_command_asks_unless_a_rule_covers_it(user):
    user.write("Makefile", "test:\n\t@echo passed\n")
    user.write(".env", "TOKEN=Zq81xVb27Lmw\n")
    calls = sh("make test | tail -1"), sh("ls"), sh("grep -r TOKEN"), sh("make other")
    flags = ("--sandbox", "off", "--allow", "make test")
    results, stderr = act(user, *calls, flags=flags)
    assert [it.startswith("Denied") for it in results] == [False, True, True, True]
    assert "--allow shell:read-only" in stderr
    results, stderr = act(user, *calls, flags=(*flags, "--allow", "shell:read-only"))
    assert [it.startswith("Denied") for it in results] == [False, False, True, True]
    assert "warning" not in stderr


def test_a_skill_can_be_read_but_not_written(policy, user):
    skill = write(user.home / ".agents/skills/a/SKILL.md", "---\ndescription: A.\n---\nA.")
    verdicts = [policy().decide([kind(skill)]).verdict for kind in (e.ReadPath, e.WritePath)]
    assert verdicts == ["allow", "ask"]


def test_a_denial_names_the_flag_that_then_allows_it(user):
    need_sandbox(user)
    _, stderr = act(user, sh("touch mark"), flags=(), code=None)
    assert "--allow touch" in stderr and not (user.workspace / "mark").exists()
    act(user, sh("touch mark"), flags=("--allow", "touch"))
    assert (user.workspace / "mark").exists()


async def test_once_no_always_and_revoke(user):
    need_sandbox(user)
    user.model.script(*(sh(f"touch {name}") for name in "abcd"), "Done.")
    async with user.session() as session:
        events = await turn(session, "Go.", ["y", ("n", "not that one"), "a"])
        assert "touch" in events.of(Asked)[2].question.choices[1].label
        assert "not that one" in user.model.requests[-1].results[1]
        assert sorted(path.name for path in user.workspace.iterdir()) == ["a", "c", "d"]

        assert user.json("rules", "list") == [
            {"number": 1, "verdict": "allow", "rule": "touch", "file": None}
        ]
        assert user.json("rules", "list", "-w", user.home) == []
        assert "no rule" in user.run("rules", "revoke", "rm", code=2).stderr
        user.run("rules", "revoke", "touch")
        user.model.script(sh("touch e"), "Done.").new_conversation()
        await turn(session, "Again.", ["n"])


def test_a_damaged_rules_file_is_set_aside(policy, user):
    remembering = policy()
    remembering.remember(remembering.decide([e.Fetch("h")]))
    (file,) = (it for it in user.state_dir.rglob("*.json") if "fetch:h" in it.read_text())
    file.write_text('{"version": 1, "rul')
    assert "set aside" in user.run("rules").stderr
    assert len(list(file.parent.glob("*.damaged-*"))) == 1


def test_tools_above_the_gate_are_neither_offered_nor_run(user):
    replies = sh("touch mark"), call("fetch_url", url=user.model.url)
    results, stderr = act(user, *replies, flags=("--perms", "yolo", "--gate", "1"), code=None)
    assert "run_shell" not in user.model.requests[0].tools and "--gate 2" in stderr
    assert all("gate" in result for result in results) and not (user.workspace / "mark").exists()
