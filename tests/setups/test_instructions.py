"""Which instructions reach the model, and when."""

import pytest

from tests.support.model import call
from tests.support.user import command, turn, write
from tests.system.calls import act, sh


def start(user, *flags):
    user.model.script("Done.")
    said = user.run("-p", "Go.", *flags).stderr
    return user.model.requests[-1].system, said


def test_both_files_arrive_and_shared_text_once(user):
    user.write("AGENTS.md", "SHARED")
    user.write("CLAUDE.md", "@AGENTS.md\n<!-- ASIDE -->\nEXTRA")
    user.write("CLAUDE.local.md", "\ufeffSHARED\r\n")
    system, _ = start(user)
    assert system.count("SHARED") == 1 and "EXTRA" in system and "ASIDE" not in system


def test_each_kind_of_file(user):
    write(user.home / ".claude/CLAUDE.md", "MINE")
    write(user.home / ".claude/rules/a.md", "MY-RULE")
    write(user.home / ".codex/AGENTS.md", "CODEX")
    sent = [".claude/CLAUDE.md", "CLAUDE.local.md", ".claude/rules/all.md", "AGENTS.override.md"]
    for name in (*sent, "AGENTS.md", "GEMINI.md"):
        user.write(name, f"<{name}>")
    user.write(".cursor/rules/a.mdc", "---\nglobs: *.ts\nalwaysApply: true\n---\nALWAYS")
    user.write(".cursor/rules/b.mdc", "---\ndescription: For releases\nglobs:\n---\nON-REQUEST")
    system, _ = start(user)
    assert all(it in system for it in ("MINE", "MY-RULE", "ALWAYS", "For releases"))
    assert all(f"<{name}>" in system for name in sent)
    assert not any(it in system for it in ("<AGENTS.md>", "<GEMINI.md>", "CODEX", "ON-REQUEST"))
    assert "AGENTS.md: not read, since AGENTS.override.md" in user.run("doctor", code=None).stdout
    assert "MINE" not in start(user, "--bare")[0]
    write(user.config_dir / "AGENTS.md", "OURS")
    system, _ = start(user)
    assert "OURS" in system and "MINE" not in system


def test_the_last_resorts(user):
    write(user.home / ".codex/AGENTS.md", "CODEX")
    user.write(".github/copilot-instructions.md", "COPILOT")
    assert all(it in start(user)[0] for it in ("CODEX", "COPILOT"))


def test_imports_go_five_deep_and_not_into_code(user):
    user.write("CLAUDE.md", "See @docs/1.md. Not `@docs/no.md`, me@docs/no.md or @types/node.")
    user.write("docs/no.md", "QUOTED")
    for depth in range(1, 7):
        user.write(f"docs/{depth}.md", f"DEPTH{depth} @{depth + 1}.md @../CLAUDE.md")
    system, said = start(user)
    assert [f"DEPTH{n}" in system for n in range(1, 7)] == [True] * 5 + [False]
    assert "QUOTED" not in system and "imports 6.md, which is not read" in said


def test_a_projects_import_of_a_secret_or_outside_file_is_held(user):
    write(user.home / "notes.md", "OUTSIDE")
    user.write(".env", "SECRET")
    user.write("pay.md", "DENIED")
    (user.workspace / "link.md").symlink_to(".env")
    user.write("CLAUDE.md", "@~/notes.md @.env @link.md @pay.md")
    system, said = start(user, "--deny", "Read(pay.md)")
    assert not any(it in system for it in ("OUTSIDE", "SECRET", "DENIED"))
    assert said.count("which is held") == 4
    user.run("trust", "--yes")
    system, _ = start(user)
    assert "OUTSIDE" in system and "SECRET" not in system


def test_a_subfolders_file_and_a_rule_come_once_with_the_result(user, model):
    user.write("api/CLAUDE.md", "OF-API")
    user.write(".claude/rules/api.md", '---\npaths: ["api/**"]\n---\nBY-PATH')
    user.write(".cursor/rules/ts.mdc", "---\nglobs: *.{ts,tsx}, lib/**\n---\nBY-GLOB")
    for name in ("api/v.py", "api/w.py", "a.py", "web/a.tsx"):
        user.write(name, "x")
    reads = [call("read_file", path=it) for it in ("a.py", "api/v.py", "api/w.py")]
    (plain, first, _, shell), _ = act(user, reads[0], reads[1] + reads[2], sh("wc web/a.tsx"))
    assert "OF-API" in first and "BY-PATH" in first and "BY-GLOB" in shell and "BY-" not in plain
    model.script(reads[1], "Done.")
    user.run("-c", "-p", "Again.")
    assert [model.requests[-1].text.count(it) for it in ("OF-API", "BY-PATH", "BY-GLOB")] == [1] * 3


@pytest.mark.anyio
async def test_memory_and_init(user, model):
    file = user.write("GEMINI.md", "One.\r\nTwo.")
    model.script("Done.", "Drafted.")
    async with user.session() as session:
        await turn(session, "Go.")
        assert '["GEMINI.md","read"]' in await command(session, "/memory")
        assert "Added to GEMINI.md" in await command(session, "/memory Use tabs.")
        await turn(session, "/init in French")
    assert file.read_bytes() == b"One.\r\nTwo.\r\n- Use tabs.\r\n"
    assert all(it in model.requests[1].last for it in ("Draft AGENTS.md", "in French", "Use tabs."))
