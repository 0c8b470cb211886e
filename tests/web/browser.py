"""Debian's Chromium, able to reach nothing but 127.0.0.1.

Its headless shell is used, because the whole browser draws a window for each test.
"""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.needs import program

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]

# The limit only bounds a failure.
expect.set_options(timeout=30_000)


@contextmanager
def chromium():
    path = program("chromium-headless-shell")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=FLAGS)
        yield browser
        browser.close()


def visit(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name).click()


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def type_in_chat(page, text):
    page.get_by_label("Message").fill(text)
    page.get_by_label("Message").press("Enter")
