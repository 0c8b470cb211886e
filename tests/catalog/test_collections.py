"""Marketplaces and folders of skills: choosing from them, and what spares what."""

import resource

import pytest

from ferrule.catalog import browse, sync
from ferrule.catalog.types.decisions import CONSENTING
from ferrule.catalog.types.descriptor import Descriptor, Git, Local
from ferrule.catalog.types.reports import NeedsChoice
from ferrule.contracts.errors import Conflict, FerruleError, NotFound
from tests.catalog.kits import files, kit, marketplace
from tests.catalog.test_skills import states
from tests.catalog.test_versions import install, lock, texts
from tests.support.model import call
from tests.support.user import turn, write


@pytest.fixture
def shop(user, commit):
    far = files(user.home / "far", {"inner/commands/far.md": "Far."})
    commit(far)
    folder = marketplace(
        user.home / "shop",
        {"name": "kit", "source": "./plugins/kit", "description": "Reviews code"},
        {"name": "bare", "source": "bare", "keywords": ["sql"]},
        {"name": "pdf", "source": "./", "strict": False, "skills": ["./skills/pdf"]},
        {"name": "gone", "source": "./gone"},
        {"name": "escapes", "source": "../far/inner"},
        {"name": "packed", "source": {"source": "npm", "package": "packed"}},
        {
            "name": "far",
            "source": {"source": "git-subdir", "url": f"file://{far}", "path": "inner"},
        },
        metadata={"pluginRoot": "./plugins"},
    )
    kit(folder / "plugins/kit")
    skills = {f"skills/{name}/SKILL.md": f"About {name}." for name in ("pdf", "csv")}
    commit(files(folder, {"plugins/bare/agents/dba.md": "Tune.", **skills}))
    return folder


def test_with_no_terminal_the_choices_are_listed_and_flags_choose(user, shop):
    lines = user.run("capability", "install", f"file://{shop}", code=2).stderr.splitlines()
    assert (
        "--only" in lines[0] and lines[1].split() == ["kit", "Reviews", "code"] and len(lines) == 8
    )
    done = user.run("capability", "install", shop, "--only", "kit,gone", "--no-hooks", "-y", code=1)
    assert "gone is left out" in done.stdout and list(states(user)) == ["kit"]
    (user.home / "far").rename(user.home / "unreachable")
    said = user.run("capability", "install", shop, "--all").stdout
    for words in ("leaves the repository", "'npm' is not supported", "Left out 1 plugin"):
        assert words in said
    rows = {it["id"]: it for it in user.json("capability", "list")}
    assert list(rows) == ["bare", "kit", "pdf"] and rows["kit"]["hooks"] == "off"
    assert [it["name"] for it in rows["pdf"]["parts"]] == ["pdf"]


async def test_an_entry_elsewhere_is_fetched_by_name_and_pinned(user, shop, commit, project_in):
    here, away = project_in(), project_in(XDG_DATA_HOME=str(user.home / "second"))
    with pytest.raises(NotFound, match="Did you mean far"):
        await install(here, Git(str(shop)), only=("farr",))
    await install(here, Git(str(shop)), only=("far", "kit"))
    lock(here)
    commit(files(user.home / "far", {"inner/commands/new.md": "New."}))
    await sync.sync(away.catalog, CONSENTING)
    assert away.catalog.listings() == here.catalog.listings()
    assert [it.id for it in await here.catalog.outdated()] == ["far"]


async def test_a_folder_of_skills(user, project_in):
    names = [
        "a/review",
        "b/review",
        "b/review/inner",
        "My Notes",
        ".claude/skills/review",
        "linked",
    ]
    folder = files(user.home / "set", {f"{name}/SKILL.md": name for name in names})
    (folder / "linked/CLAUDE.md").symlink_to("SKILL.md")
    project = project_in()
    with pytest.raises(NeedsChoice) as caught:
        await install(project, Local(str(folder)))
    assert [it.name for it in caught.value.options] == [
        "My-Notes",
        "a-review",
        "b-review",
        "linked",
    ]
    *_, refused = await install(project, Local(str(folder)), all=True)
    assert refused.failed and "a skill may hold no symlink" in refused.message
    assert texts(project) == {
        "My-Notes": "My Notes",
        "a-review": "a/review",
        "b-review": "b/review",
    }
    (whole,) = await install(project, Local(str(folder)), kind="plugin")
    assert [it.name for it in whole.parts if not it.problem] == ["My-Notes", "linked", "review"]


def test_more_skills_than_a_process_may_open_files(user):
    folder = files(user.home / "set", {f"s{n}/SKILL.md": "A skill." for n in range(100)})

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

    assert len(user.json("capability", "install", folder, "--all", preexec_fn=limit)) == 100


@pytest.mark.parametrize("from_git", [False, True])
async def test_a_skill_reads_an_installed_siblings_file(user, model, commit, project_in, from_git):
    contents = {"skills/one/SKILL.md": "See ../other/list.md", "skills/other/SKILL.md": "Other."}
    folder = files(user.home / "set", contents | {"skills/other/list.md": "THE LIST"})
    commit(folder)
    project = project_in()
    for name in ("skills/one", "skills/other"):
        await install(
            project, Git(str(folder), None, name) if from_git else Local(str(folder / name))
        )
    commit(files(folder, {"skills/other/list.md": "THE NEW LIST"}))
    project.assigned.skills()
    await project.catalog.update("other")
    beside = f"{project.skills.snapshot().all.get('one').file.folder}/../other/list.md"
    reads = call("load_skill", id="one", path="../other/list.md") + call("read_file", path=beside)
    model.script(reads, "ok")
    async with user.session() as session:
        await turn(session, "go")
    assert ["THE NEW LIST" in it for it in model.requests[1].results] == [True, True]
    project.catalog.remove("other", uninstall=True)
    assert not list(project.config.places.data.rglob("list.md"))


@pytest.mark.parametrize("kind", [Local, Git])
async def test_the_nearest_licence_counts(user, commit, project_in, kind):
    folder = files(
        user.home / "set",
        {
            "LICENSE": "\r\n   Apache License\r\n",
            "skills/plain/SKILL.md": "Plain.",
            "skills/stated/SKILL.md": "---\nlicense: CC0\n---\nStated.",
            "partner/COPYING.txt": "GNU GPL",
            "partner/theirs/SKILL.md": "Theirs.",
        },
    )
    commit(kit(folder / "kit").parent)
    found = await project_in().catalog.inspect(Descriptor(source=kind(str(folder)), all=True))
    assert {it.id: it.license for it in found} == {
        "kit": "MIT",
        "plain": "Apache License (see ../../LICENSE)",
        "stated": "CC0",
        "theirs": "GNU GPL (see ../COPYING.txt)",
    }


def test_an_added_marketplace_is_searched_read_and_installed_from(user, shop, model):
    assert "Added shop, with 7 plugins" in user.run("marketplace", "add", f"file://{shop}").stdout
    assert user.json("marketplace", "list")[-1]["name"] == "shop"
    assert [(it["provider"], it["id"]) for it in user.json("marketplace", "search", "SQL")] == [
        ("shop", "bare")
    ]
    assert "hooks/guard" in user.run("marketplace", "read", "shop", "kit").stdout
    user.run("marketplace", "install", "shop", "bare")
    user.run("marketplace", "remove", "shop")
    assert list(states(user)) == ["bare"]


async def test_marketplaces_that_cannot_be_added_or_reached(user, shop, project_in):
    project = project_in()
    await browse.add(project.catalog, Local(str(shop)))
    twin = marketplace(user.home / "twin")
    with pytest.raises(Conflict, match="--name"):
        await browse.add(project.catalog, Local(str(twin)))
    with pytest.raises(FerruleError, match="cannot be used"):
        await browse.add(project.catalog, Local(str(twin)), "clawhub")
    with pytest.raises(FerruleError, match="is no marketplace"):
        await browse.add(project.catalog, Local(str(user.workspace)))
    write(shop / ".claude-plugin/marketplace.json", '{"plugins": [')
    assert [it.id for it in await browse.search_any(project.catalog, "reviews", "shop")] == ["kit"]
    assert "as it was last read" in project.warnings[0]


async def test_the_agent_chooses_from_a_collection(user, shop, model):
    wanted = {"source": {"type": "local", "path": str(shop)}, "activate": True}
    model.script(
        call("capability_install", **wanted), call("capability_install", **wanted, only=["kit"])
    )
    model.script(call("load_skill", id="kit:review"), "ok")
    async with user.session(perms="yolo", interactive=False) as session:
        await turn(session, "go")
    assert "Reviews code" in model.requests[1].last and "hooks are off" in model.requests[2].text
    assert "The kit way" in model.requests[3].text
