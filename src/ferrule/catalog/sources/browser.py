"""The browser preset: a pinned Playwright server that drives the machine's own Chrome."""

import json
import os
import shutil
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ferrule.catalog.sources.npm import fetch_npm
from ferrule.catalog.sources.staging import Fetched, StagingFolder, source_hash
from ferrule.catalog.types.descriptor import Npm, Preset
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Image
from ferrule.contracts.text import one_line

if TYPE_CHECKING:
    from ferrule.mcpclient.connection import Connection

PACKAGE = "@playwright/mcp"
VERSION = "0.0.86"

SAFE_TOOLS = tuple(
    f"browser_{name}"
    for name in (
        *("navigate", "navigate_back", "snapshot", "take_screenshot", "click", "hover", "type"),
        *("fill_form", "select_option", "press_key", "wait_for", "tabs", "handle_dialog"),
        *("console_messages", "resize", "close"),
    )
)
_BROWSERS = (
    *("google-chrome", "google-chrome-stable", "chromium", "chromium-browser"),
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
)
_SETTINGS = {
    # It would look for updates at each start, and the user would be asked about that host.
    "browser": {"launchOptions": {"args": ["--component-updater=url-source=https://no.invalid/"]}}
}
_TEST_PAGE = (
    "data:text/html,<body style='font:32px sans-serif;padding:2em'><h1>The browser works</h1>"
    "Ferrule took this screenshot to check it."
)


async def fetch_browser(source: Preset, stage: StagingFolder) -> Fetched:
    given, places = source.executable_path, stage.config.places
    names = [str(places.resolve(given)) if "/" in given else given] if given else _BROWSERS
    path = stage.config.env.get("PATH")
    browser = next(filter(None, (shutil.which(name, path=path) for name in names)), None)
    if browser is None:
        fault = f"{given} is not a program" if given else "no Chrome or Chromium was found"
        raise FerruleError(f"source.executablePath: {fault}. Install one, or give its path.")
    args = ["--headless", "--isolated", "--executable-path", browser]
    args += ["--output-dir", str(places.cache / "browser")]
    (settings := stage.folder / "browser.json").write_text(json.dumps(_SETTINGS))
    args += ["--config", str(settings)]
    # Chromium's own sandbox refuses to start as root.
    if os.geteuid() == 0:
        args.append("--no-sandbox")
    version = source.version or VERSION
    package = Npm(PACKAGE, args=tuple(args), version=version, integrity=source.integrity)
    fetched = await fetch_npm(package, stage)
    assert isinstance(fetched.inspection.source, Npm)
    pinned = replace(source, version=version, integrity=fetched.inspection.source.integrity)
    found = replace(fetched.inspection, id="browser", source=pinned, hash=source_hash(pinned))
    return replace(fetched, inspection=found, prove=_screenshot)


async def _screenshot(connection: "Connection") -> Image:
    output = await connection.call("browser_navigate", {"url": _TEST_PAGE})
    if not output.is_error:
        output = await connection.call("browser_take_screenshot", {"type": "png"})
    if output.is_error or not output.images:
        raise FerruleError(
            "source.executablePath: the preset is refused, because the browser took no "
            f"screenshot: {one_line(output.text, 400)}"
        )
    return output.images[0]
