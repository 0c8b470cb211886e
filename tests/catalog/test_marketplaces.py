"""Each marketplace, against a loopback server that gives its documented replies."""

import io
import json
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from ferrule.app import Project
from ferrule.catalog.browse import PROVIDERS, read, search
from ferrule.contracts.errors import FerruleError
from tests.catalog.test_skills import states
from tests.support.model import call
from tests.support.user import write

SEARCH = dict(zip(PROVIDERS, ("/api/search", "/api/v1/search", "/v0.1/servers"), strict=True))
EMPTY = {"skills": [], "results": [], "servers": [], "metadata": {}}
SKILL = "---\ndescription: Fill in PDF forms\n---\nUse \x1b[31mcare."


class Market(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        self.server.asked.append(dict(parse_qsl(url.query)))
        replies = self.server.replies.get(url.path) or [(404, b"Not found")]
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        status, body = reply if isinstance(reply, tuple) else (200, reply)
        self.send_response(status)
        self.send_header("Retry-After", self.server.retry_after)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *args):
        pass


@pytest.fixture
def market(user):
    with ThreadingHTTPServer(("127.0.0.1", 0), Market) as server:
        server.replies, server.asked, server.retry_after = {}, [], "0"
        server.handle_error = lambda *args: None
        url = f"http://127.0.0.1:{server.server_port}"
        user.env |= {name: url for name in user.env if "MARKETPLACE" in name}
        # GitHub is a folder here.
        write(user.home / ".gitconfig", f'[url "{user.home}/"]\ninsteadOf = https://github.com/\n')
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_empty_results_and_faults(user, market, provider):
    async def answer(*replies):
        market.replies[SEARCH[provider]] = list(replies)
        return await search(user.config(), "a&b=c", provider)

    assert await answer((429, b"slow down"), EMPTY) == []
    assert "a&b=c" in market.asked[-1].values()
    market.retry_after = "3600"
    for reply, said in (
        ((429, b"slow down"), "Try again in 3,600 s"),
        ((409, b"ambiguous"), "409: ambiguous"),
        ((500, b"\x1b[2Jplain text"), "500: plain text"),
        (b"<html>", "unexpected reply"),
        (b" " * (5 << 20), "limit of 4 MiB"),
    ):
        with pytest.raises(FerruleError, match=said):
            await answer(reply)


def test_skills_sh(user, market, model):
    hit = {
        "id": "acme/skills/pdf",
        "name": "p\x1b]0;x\x07df",
        "source": "acme/skills",
        "installs": 7,
    }
    market.replies["/api/search"] = [{"skills": [hit]}]
    first, later = ({"files": [{"path": "SKILL.md", "contents": it}]} for it in (SKILL, "Other."))
    market.replies["/api/download/acme/skills/pdf"] = [first, first, later, first]
    assert [(r["id"], r["name"]) for r in user.json("marketplace", "search", "pdf")] == [
        ("acme/skills/pdf", "pdf")
    ]
    model.script(call("marketplace_read", provider="skills-sh", id="acme/skills/pdf"), "ok")
    user.run("-p", "go")
    assert "Use care." in model.requests[1].last and "sha256:" in model.requests[1].last
    install = ("marketplace", "install", "skills-sh", "acme/skills/pdf")
    assert "source has changed" in user.run(*install, code=2).stderr
    assert states(user) == {}
    user.run(*install)
    assert states(user) == {"pdf": (True, True)}


@pytest.mark.parametrize("provider", ["skills-sh", "clawhub"])
async def test_a_skill_may_be_in_its_github_repository(user, market, commit, provider):
    write(user.home / "acme/skills/all/pdf/SKILL.md", SKILL)
    write(user.home / "acme/skills/all/doc/SKILL.md", "Another.")
    head = commit(user.home / "acme/skills")
    market.replies["/api/v1/skills/pdf"] = [{"moderation": None}]
    market.replies["/api/v1/download"] = [
        {"repo": "acme/skills", "commit": head, "path": "all/pdf"}
    ]
    entry = "acme/skills/pdf" if provider == "skills-sh" else "acme/pdf"
    source = (await read(Project(user.config(), print).catalog, provider, entry)).descriptor[
        "source"
    ]
    assert (source["commit"], source["subdirectory"]) == (head, "all/pdf")


def test_clawhub_installs_a_zip(user, market):
    hit = {"slug": "pdf", "displayName": "PDF", "summary": None, "ownerHandle": "acme"}
    market.replies["/api/v1/search"] = [{"results": [hit]}]
    market.replies["/api/v1/skills/pdf"] = [{"moderation": {"isSuspicious": False}}]
    market.replies["/api/v1/download"] = [zipped({"pdf/SKILL.md": SKILL})]
    assert "acme/pdf" in user.run("marketplace", "search", "pdf", "--provider", "clawhub").stdout
    user.run("marketplace", "install", "clawhub", "acme/pdf", "--no-activate")
    assert market.asked[-1] == {"slug": "pdf", "ownerHandle": "acme"}
    assert states(user) == {"pdf": (False, False)}


@pytest.mark.parametrize(
    ("details", "files", "said"),
    [
        ({"moderation": {"isMalwareBlocked": True}}, {}, "moderation has flagged"),
        ((409, b"Ambiguous slug"), {}, "OWNER/pdf"),
        ({}, {"../escape": ""}, "escape is refused: its path leaves"),
        ({}, {"bomb": "\0" * (33 << 20)}, "bomb is refused.*32 MiB"),
    ],
    ids=["flagged", "ambiguous", "escape", "bomb"],
)
async def test_clawhub_refusals(user, market, details, files, said):
    market.replies["/api/v1/skills/pdf"] = [details]
    market.replies["/api/v1/download"] = [zipped({"SKILL.md": SKILL} | files)]
    with pytest.raises(FerruleError, match=said):
        await read(Project(user.config(), print).catalog, "clawhub", "pdf")


def test_the_mcp_registry_pages_and_gives_a_pinned_descriptor(user, market):
    market.replies["/v0.1/servers"] = [
        {"servers": [{"server": {"name": "io.acme/a"}}], "metadata": {"nextCursor": "next"}},
        {"servers": [{"server": {"name": "io.acme/notes"}}], "metadata": {}},
    ]
    package = {
        "registryType": "npm",
        "identifier": "@acme/notes",
        "version": "1.2.3",
        "packageArguments": [{"type": "named", "name": "--root", "isRequired": True}],
        "environmentVariables": [{"name": "KEY", "isRequired": True}, {"name": "OPTIONAL"}],
    }
    market.replies["/v0.1/servers/io.acme%2Fnotes/versions/latest"] = [
        {"server": {"name": "io.acme/notes", "packages": [package]}}
    ]
    assert len(user.json("marketplace", "search", "acme", "--provider", "mcp-registry")) == 2
    assert market.asked[1]["cursor"] == "next"
    assert user.json("marketplace", "read", "mcp-registry", "io.acme/notes")["descriptor"][
        "source"
    ] == {
        "type": "npm",
        "package": "@acme/notes",
        "version": "1.2.3",
        "args": ["--root", "${NOTES_ROOT}"],
        "env": {"KEY": "${KEY}"},
    }


def test_a_skill_that_clawhub_lists_from_skills_sh_comes_from_there(user, market):
    hit = {"slug": "pdf", "ownerHandle": "acme", "source": "skills-sh"}
    hit["install"] = {"kind": "skills-sh", "reference": "skills-sh:acme/skills/pdf"}
    market.replies["/api/v1/search"] = [{"results": [hit]}]
    files = [{"path": "SKILL.md", "contents": SKILL}]
    market.replies["/api/download/acme/skills/pdf"] = [{"files": files}]
    [row] = user.json("marketplace", "search", "pdf", "--provider", "clawhub")
    assert (row["provider"], row["id"]) == ("skills-sh", "acme/skills/pdf")
    source = user.json("marketplace", "read", "clawhub", row["id"])["descriptor"]["source"]
    assert (source["provider"], source["id"]) == ("skills-sh", row["id"])
    user.run("marketplace", "install", "clawhub", hit["install"]["reference"])
    assert states(user) == {"pdf": (True, True)}


async def test_the_registrys_variables_keep_their_defaults(user, market):
    variables = {"region": {"default": "eu"}, "key": {"default": "demo", "isSecret": True}}
    header = {"name": "X-Zone", "value": "{region}/{key}", "variables": variables}
    remote = {"type": "sse", "url": "https://{region}.example.test", "variables": variables}
    package = {"registryType": "npm", "identifier": "notes"}
    package["packageArguments"] = [{"value": "--at={region}", "variables": variables}]
    market.replies["/v0.1/servers/notes/versions/latest"] = [
        {"server": {"name": "notes", "remotes": [remote | {"headers": [header]}]}},
        {"server": {"name": "notes", "packages": [package]}},
    ]
    catalog = Project(user.config(), print).catalog
    served, packaged = [
        json.dumps((await read(catalog, "mcp-registry", "notes")).descriptor) for _ in "12"
    ]
    assert "https://${NOTES_REGION:-eu}.example.test" in served
    assert "${NOTES_REGION:-eu}/${NOTES_KEY}" in served and "--at=${NOTES_REGION:-eu}" in packaged
