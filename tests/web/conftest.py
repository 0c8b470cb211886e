import pytest

from tests.server.served import Served
from tests.web.browser import chromium


# Not for the whole run: while Playwright is up, it occupies this thread's event loop.
@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def daemon(user):
    with Served(user) as served:
        yield served


@pytest.fixture
def page(browser, daemon):
    """Fails the test on a script error, a breach of the page's policy, or a request elsewhere."""
    faults = []
    with browser.new_context(reduced_motion="reduce") as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda it: "Content Security" in it.text and faults.append(it.text))
        page.on("request", lambda it: it.url.startswith(daemon.origin) or faults.append(it.url))
        yield page
        assert not context.cookies()
    assert not faults


@pytest.fixture
def chat(page, daemon):
    """The page, on a new chat in the user's project."""
    page.goto(f"{daemon.url}#{daemon.project().removeprefix('/projects')}/chat")
    return page
