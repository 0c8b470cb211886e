import os
import sys

from ferrule.app import Project
from tests.skills.shelves import own, skill
from tests.support.user import write


def listed(user, *flags, **options):
    return {row["id"]: row for row in user.json("skills", "list", *flags, **options)}


def warnings(user):
    return [row["warning"] for row in user.json("skills", "check") if row["rule"] == "loading"]


def test_roots_win_in_order_and_bare_keeps_the_workspace_and_extras(user, tmp_path):
    roots = [
        user.workspace / ".agents/skills",
        user.workspace / ".agents",
        user.workspace / ".claude/skills",
        user.config_dir / "skills",
        user.home / ".agents/skills",
        user.home / ".agents",
        user.home / ".claude/skills",
        tmp_path / "flag",
        tmp_path / "variable",
    ]
    for number, root in enumerate(roots):
        skill(root / f"s{number}", f"from {number}")
        skill(root / f"s{number - 1}", "shadowed")
    flags, env = ("--skills", roots[7]), {"FERRULE_SKILLS": str(roots[8])}
    rows = listed(user, *flags, env=env)
    assert [rows[f"s{n}"]["description"] for n in range(9)] == [f"from {n}" for n in range(9)]
    assert set(rows["s0"]) == {"id", "name", "description", "path", "source"}
    assert sum("is shadowed by" in text for text in warnings(user)) == 6
    bare = listed(user, "--bare", *flags, env=env)
    assert {row["source"] for row in bare.values()} == {"workspace", "extra"}


def test_parents_up_to_the_git_root_and_the_installation(user, tmp_path, monkeypatch):
    (user.workspace / ".git").mkdir()
    own(user, "top")
    skill(tmp_path / ".agents/skills/above")
    skill(tmp_path / "prefix/share/nullray/skills/shipped")
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "prefix"))
    user.workspace = user.write("inner/file", "").parent
    assert list(Project(user.config(), print).skills.snapshot().all.skills) == ["top", "shipped"]


def test_layouts(user):
    for name in ("flat.md", "README.md", "AGENTS.md", "group/nested.md", "upper/SKILL.MD"):
        user.write(f".agents/skills/{name}", "Plain text.")
    own(user, "group/deeper/grouped", head="name: a/../label")
    own(user, "group/deeper/grouped/references/example")
    rows = listed(user)
    assert set(rows) == {"flat", "upper", "grouped"}
    assert rows["grouped"]["name"] == "a/../label"
    assert user.json("skills", "show", "a/../label")["id"] == "grouped"
    assert user.json("--list-skills") == list(rows.values())


def test_links_are_followed_cycles_end_and_a_dangling_one_is_reported(user):
    root, store = user.workspace / ".agents/skills", user.workspace / ".agents/store"
    skill(store / "a")
    write(store / "b.md", "The b skill.")
    (root / "b").mkdir(parents=True)
    links = {"a": "../store/a", "b/SKILL.md": "../../store/b.md", "loop": ".", "gone": "nowhere"}
    for name, target in (links | {"twin": "a", "self": "self"}).items():
        (root / name).symlink_to(target)
    assert set(listed(user)) == {"a", "b"}
    gone, looped = warnings(user)
    assert "gone is skipped: it is a dangling link" in gone
    assert "self is skipped" in looped


def test_a_link_out_of_the_workspace_needs_trust_for_each_target(user, tmp_path):
    outside = skill(tmp_path / "outside/far").parent
    link = own(user, "near").parent.with_name("far")
    link.symlink_to(outside)
    link.with_name("mine").symlink_to(skill(user.home / ".claude/skills/mine").parent)
    assert set(listed(user)) == {"near", "mine"}
    assert "ferrule trust" in warnings(user)[0]
    assert outside not in Project(user.config(), print).skills.folders()
    user.run("trust", "--yes")
    assert "far" in listed(user)
    assert outside in Project(user.config(), print).skills.folders()
    link.unlink()
    link.symlink_to(skill(tmp_path / "elsewhere").parent)
    assert "far" not in listed(user)


def test_a_link_to_a_secret_file_is_no_skill(user):
    own(user, "near").parent.with_name("notes.md").symlink_to(user.write(".env", "KEY=1"))
    assert set(listed(user)) == {"near"}


def test_only_huge_and_undecodable_files_are_skipped(user):
    own(user, "large", body="word " * 200_000)
    own(user, "huge", body="word " * 220_000)
    user.write(".agents/skills/latin.md", "caf\xe9".encode("latin-1"))
    os.mkfifo(user.workspace / ".agents/skills/pipe.md")
    skill(user.config_dir / "skills/huge", "The spare one")
    rows = listed(user)
    assert (set(rows), rows["huge"]["source"]) == ({"large", "huge"}, "config")
    huge, latin, pipe = warnings(user)
    assert "1,048,576" in huge
    assert "not UTF-8" in latin
    assert "not a regular file" in pipe


def test_readable_folders_are_few_and_leave_out_other_programs_files(user):
    for number in range(100):
        skill(user.home / f".claude/skills/s{number}")
    loose = skill(user.home / ".agents/loose").parent
    write(user.home / ".agents/flat.md", "Flat.")
    folders = Project(user.config(), print).skills.folders()
    assert set(folders) == {loose, user.home / ".claude/skills"}


def test_search_show_and_mistakes(user):
    own(user, "pdf-forms", "Fill in PDF forms \x1b[31m", "Use pdftk.")
    own(user, "invoices", "Write invoices and save them as PDF")
    assert [row["id"] for row in user.json("skills", "search", "pdf")] == ["pdf-forms", "invoices"]
    assert len(user.json("skills", "search", "pdf", "--limit", "1")) == 1
    shown = user.run("skills", "show", "pdf-forms").stdout
    assert "Use pdftk." in shown
    assert "\x1b" not in shown
    assert "pdf-forms" in user.run("skills", "show", "pdf-from", code=2).stderr
    assert "no skills at" in user.run("skills", "list", "--skills", "absent").stderr
