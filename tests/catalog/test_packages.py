"""Servers from npm and PyPI: a version and pinned dependencies for each project."""

import json
import shutil

import pytest

from ferrule.catalog import sync
from ferrule.catalog.types.decisions import CONSENTING
from ferrule.catalog.types.descriptor import Assign, Npm, Pypi
from ferrule.contracts.errors import FerruleError
from tests.catalog.registries import wheel
from tests.catalog.test_versions import LOCK, install, lock


def tools(project):
    return project.catalog.listings()[0].tools


async def test_npm_dependencies_are_pinned_for_every_platform(user, other, npm, project_in):
    npm.publish("native", "1.0.0", os=["aix"])
    npm.publish_server("1.1.0", optionalDependencies={"native": "1"})
    here, second = project_in(), project_in(XDG_DATA_HOME=str(user.home / "second"))
    await install(here, Npm("notes"))
    locked = lock(here).read_text()
    assert "node_modules/native" in locked and npm.url not in locked
    npm.publish("lib", "1.1.0")
    await sync.sync(second.catalog, CONSENTING)
    assert tools(second) == ("lib-1-0-0",) and await sync.check(second.catalog) == {}

    await here.catalog.update("notes")
    assert tools(here) == ("lib-1-1-0",)
    assert await sync.check(second.catalog) == {"notes": "is installed with other dependencies"}

    await install(there := project_in(other), Npm("notes@1.0.0"))
    versions = [it.catalog.listings()[0].source.version for it in (here, there)]
    assert versions == ["1.1.0", "1.0.0"]

    bad = json.loads(locked)
    bad["capabilities"][0]["dependencies"]["../lib"] = {"version": "1.0.0"}
    user.write(LOCK, bad)
    with pytest.raises(FerruleError, match="not a package with a version"):
        await sync.sync(second.catalog, CONSENTING)


async def test_pypi_dependencies_are_pinned_and_sync_from_other_wheels(user, other, project_in):
    first, second = user.home / "wheels", user.home / "other-wheels"
    wheel(first, "lib", "1.0")
    here = project_in(**(env := wheel(first, "notes", "1.0")))
    await install(here, Pypi("notes"), tool_permission="read")
    locked = lock(here).read_text()

    # What another platform is offered: the same release, as another file.
    wheel(second, "lib", "1.0", mark="swapped")
    wheel(second, "lib", "1.1")
    elsewhere = wheel(second, "notes", "1.0", "py311-none-any")
    away = project_in(**elsewhere, XDG_DATA_HOME=str(user.home / "second"))
    with pytest.raises(FerruleError, match="differs from the locked hash"):
        await sync.sync(away.catalog, CONSENTING)
    wheel(second, "lib", "1.0")
    await sync.sync(away.catalog, CONSENTING)
    assert (
        tools(away) == ("lib-1-0",) and "only the version is pinned for notes" in away.warnings[0]
    )
    assert lock(away).read_text() == locked

    # Another project's copy needs no index, and neither the first one's files nor its data.
    shutil.rmtree(first)
    there = project_in(other, **env)
    await there.catalog.assign(Assign(id="notes"))
    (original,), (copy,) = here.assigned.servers(), there.assigned.servers()
    shutil.rmtree(original.entry.command.partition("/venv/")[0])
    assert list((await there.catalog.offer("notes")).tools) == ["lib-1-0"]
    (starts,) = here.catalog.store.folders.rglob("*.starts")
    assert starts.read_text() == "x" and copy.entry.command.partition("/venv/")[0] in str(starts)
