"""However much a server sends, what is held stays small, and what is cut says so truly."""

import gzip
import json
import re
from unittest.mock import patch

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferrule.mcpclient import ServerError, limits
from ferrule.mcpclient.framing import Framer
from ferrule.mcpclient.limits import MessageTooLarge, Trimmer
from ferrule.mcpclient.remote import _Trimmed
from tests.mcp.steps import connected
from tests.mcp.test_remote import Handler, site  # noqa: F401
from tests.support.mcp import FakeServer, tool
from tests.support.mcp_server import text

TEXTS = st.text(st.sampled_from('ab"\\\n\0é字😀,[{u'), max_size=120)


@given(st.lists(TEXTS, max_size=4), st.booleans(), st.integers(1, 40))
def test_a_cut_keeps_valid_json_and_counts_what_it_drops(texts, escape, size):
    def encoded(value):
        return json.dumps(value, ensure_ascii=escape).encode()

    sent, trimmer = encoded(texts), Trimmer()
    with patch.multiple(limits, _STEP=16, MAX_STRING_BYTES=30):
        kept = b"".join(trimmer.feed(sent[at : at + size]) for at in range(0, len(sent), size))
    for before, after in zip(texts, json.loads(kept), strict=True):
        if cut := re.fullmatch(r"(?s)(.*) \[… (\d+) more bytes were cut\]", after):
            assert before.startswith(cut[1])
            assert len(encoded(before)) - len(encoded(cut[1])) == int(cut[2])
        else:
            assert after == before


@pytest.mark.parametrize(
    ("start", "piece", "limit"),
    [(b'{"a":"', b"x", "64 MiB"), (b"", b"x", "10 MiB"), (b"[", b"[],", "JSON values")],
)
def test_a_line_that_never_ends_is_refused(start, piece, limit):
    framer = Framer(print)
    framer.feed(start)
    with pytest.raises(MessageTooLarge, match=limit):
        for _ in range(65):
            framer.feed(piece * (1 << 20))


def test_the_limits_count_each_message_apart():
    line = json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"v": [0] * 100_000}}).encode()
    framer = Framer(print)
    assert sum(len(framer.feed(line + b"\n")) for _ in range(5)) == 5


async def test_a_long_text_is_cut_and_a_cut_image_is_left_out(user):
    image = {"type": "image", "mimeType": "image/png", "data": "A" * 2_000_000}
    result = {"content": [*text("x" * 9_000_000)["content"], image, *text("end")["content"]]}
    async with connected(user, FakeServer(user.home, tools=[tool("a", result=result)]).entry) as it:
        output = await it.call("a", {})
    kept, dropped = re.match(r"(x+) \[… ([\d,]+) more bytes", output.text).groups()
    assert len(kept) + int(dropped.replace(",", "")) == 9_000_000
    assert not output.images and "left out" in output.text and output.text.endswith("end")


@pytest.mark.parametrize("packed", [False, True])
async def test_a_reply_with_no_length_is_cut_off_at_the_limit(user, site, packed):  # noqa: F811
    class Endless(Handler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Encoding", "gzip" if packed else "identity")
            self.end_headers()
            body = b'{"jsonrpc":"2.0","id":1,"result":{"a":"' + b"x" * (65 << 20)
            self.connection.sendall(gzip.compress(body, 1) if packed else body)

    async with connected(user, site.entry) as connection:
        site.RequestHandlerClass, site.handle_error = Endless, lambda *_: None
        with pytest.raises(ServerError, match="above the limit of 64 MiB"):
            await connection.call("a", {})


async def test_emoji_in_an_event_arrive_whole_however_its_bytes_are_split():
    sent = {"text": "a😀😀\\😀字é"}
    body = f"data: {json.dumps(sent, ensure_ascii=False)}\n\n".encode()

    async def bytewise():
        for at in range(len(body)):
            yield body[at : at + 1]

    headers, request = {"content-type": "text/event-stream"}, httpx2.Request("POST", "http://test")
    response = httpx2.Response(200, headers=headers, content=bytewise(), request=request)
    passed = b"".join([it async for it in _Trimmed(response)]).decode()
    assert "😀" not in passed and json.loads(passed.removeprefix("data: ")) == sent


async def test_a_list_is_bounded_over_all_its_pages(user, monkeypatch):
    monkeypatch.setattr("ferrule.mcpclient.listing.MAX_KEPT_BYTES", 2_500)
    server = FakeServer(user.home, tools=[tool(name, "x" * 1_000) for name in "abcd"], page=1)
    warnings = []
    async with connected(user, server.entry, warn=warnings.append) as connection:
        assert list(connection.definitions.tools) == ["a", "b"]
    assert "it is cut" in warnings[0]
