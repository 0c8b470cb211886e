import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from ferrule.contracts.events import Asked
from ferrule.features.fetch.download import is_link_local
from tests.support.model import call
from tests.support.user import turn
from tests.system.calls import act


class Pages(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append(self.path)
        status, headers, body = self.server.pages.get(self.path, (404, {}, b"gone"))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture
def sites():
    servers = [ThreadingHTTPServer(("127.0.0.1", 0), Pages) for _ in range(2)]
    for server in servers:
        server.pages, server.seen, server.url = {}, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield servers
    for server in servers:
        server.shutdown()
        server.server_close()


def test_pages_become_text_and_faults_are_named(user, sites):
    site = sites[0]
    html = (
        "<script>unseen()</script><h1>Café &amp; tea</h1><p>See  <a href='/b'>this</a>."
        "<ul><li>one<li>two</ul><pre>a\n  b</pre><table><tr><td>x<td>y</table>"
    )
    site.pages = {
        "/page": (200, {"Content-Type": "text/html; charset=latin-1"}, html.encode("latin-1")),
        "/image": (200, {"Content-Type": "image/png"}, b"\x89PNG\0"),
        "/loop": (302, {"Location": "/loop"}, b""),
        "/file": (302, {"Location": f"file://{user.home}/x"}, b""),
        "/huge": (200, {"Content-Type": "text/plain"}, b"word\n" * 1_200_000),
    }
    urls = [site.url + path for path in (*site.pages, "/absent")] + ["http://[bad"]
    results, _ = act(user, *(call("fetch_url", url=url) for url in urls))
    assert results[0] == (
        f"# Café & tea\n\nSee this <{site.url}/b>.\n\n- one\n- two\n\n```\na\n  b\n```\n\nx | y"
    )
    causes = ["not text", "redirects", "not an http", "Cut off", "HTTP 404", "not a web address"]
    for cause, result in zip(causes, results[1:], strict=True):
        assert cause in result


async def test_asks_per_host_also_after_a_redirect(user, sites):
    first, second = sites
    first.pages = {"/a": (302, {"Location": "/b"}, b""), "/b": (302, {"Location": second.url}, b"")}
    second.pages = {"/": (200, {}, b"arrived")}
    user.model.script(*(call("fetch_url", url=f"{first.url}/a") for _ in range(2)), "Done.")
    async with user.session() as session:
        events = await turn(session, "Go.", ["a", "n", "y"])
    hosts = [asked.question.title.split()[-1] for asked in events.of(Asked)]
    assert hosts == [site.url.removeprefix("http://") for site in (first, second, second)]
    assert second.seen == ["/"] and user.model.requests[-1].results[1] == "arrived"


def test_link_local_addresses_are_recognised():
    addresses = ["169.254.0.9", "::ffff:169.254.0.9", "fe80::9", "127.0.0.1"]
    assert list(map(is_link_local, addresses)) == [True, True, True, False]
