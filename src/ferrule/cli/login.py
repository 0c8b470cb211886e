"""Sends the user of a command to a server's login page."""

import sys

from ferrule.contracts.text import printable
from ferrule.system.browser import open_browser


async def open_login_page(name: str, url: str) -> bool:
    print(printable(f"Log in to {name} at {url}"), file=sys.stderr, flush=True)
    open_browser(url)
    return True
