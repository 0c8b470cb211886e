"""The web UI on the terminal screenshot's piece of work. `scripts/screenshot` runs it."""

import sys
import tempfile
from pathlib import Path

from playwright.sync_api import expect

from tests.server.served import Served
from tests.support.model import ScriptedModel
from tests.support.user import User
from tests.tui.demo import PROMPT, stage
from tests.web.browser import chromium, press, type_in_chat

EARLIER = ("Why does the import job time out?", "Add a --dry-run flag to deploy")


def screenshot(target):
    with tempfile.TemporaryDirectory() as folder:
        user = User(Path(folder).resolve(), ScriptedModel())
        user.workspace = user.home / "project"
        user.workspace.mkdir()
        for prompt in EARLIER:
            user.model.script("Done.")
            user.run("-p", prompt)
        stage(user)
        with Served(user) as daemon, chromium() as browser:
            page = browser.new_page(viewport={"width": 1180, "height": 1150})
            project, session = daemon.project().removeprefix("/projects"), daemon.session()
            page.goto(f"{daemon.url}#{project}/chat/{session}")
            press(page, "Approve")
            expect(page.locator(".status")).to_contain_text("MCP 1/1")
            type_in_chat(page, PROMPT)
            expect(page.get_by_role("form", name="Question")).to_contain_text("pytest")
            expect(page.get_by_role("navigation")).to_contain_text("Asks")
            page.mouse.move(0, 0)
            page.screenshot(path=target)


if __name__ == "__main__":
    screenshot(Path(sys.argv[1]))
