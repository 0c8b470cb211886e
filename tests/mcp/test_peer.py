"""Two peers back to back: each can be either side."""

import asyncio

import pytest

from ferrule.mcpclient.peer import Disconnected, Peer, RpcError


class Side:
    def __init__(self):
        self.peer = Peer(self.send, self)
        self.sent, self.cancelled, self.other = [], asyncio.Event(), None

    def send(self, message):
        self.sent.append(message)
        asyncio.get_running_loop().call_soon(self.other.peer.receive, message)

    async def answer(self, request):
        request.report(1, None, "begun")
        if request.method == "ask back":
            return await self.peer.request("echo", request.params)
        if request.method == "refuse":
            raise RpcError(7, "No.", {"why": "because"})
        if request.method == "hang":
            try:
                await asyncio.Event().wait()
            finally:
                self.cancelled.set()
        return {"echo": request.params["value"]}

    def hear(self, *_):
        pass

    complain = closed = hear


@pytest.fixture
def sides():
    one, two = Side(), Side()
    one.other, two.other = two, one
    return one, two


async def test_requests_go_both_ways_past_a_slow_one(sides):
    client, server = sides
    steps, slow = [], asyncio.create_task(client.peer.request("hang", {}))
    value = {"content": [{"type": "image", "data": "aGk=", "_meta": {"own": None}}]}
    result = await client.peer.request("ask back", {"value": value}, lambda *it: steps.append(it))
    assert (result, steps) == ({"echo": value}, [(1, None, "begun")])
    slow.cancel()
    await asyncio.wait_for(server.cancelled.wait(), 60)


async def test_errors_pass_whole_and_a_bug_costs_one_request(sides):
    client, _ = sides
    with pytest.raises(RpcError) as refusal:
        await client.peer.request("refuse", {})
    assert refusal.value.as_json() == {"code": 7, "message": "No.", "data": {"why": "because"}}
    with pytest.raises(RpcError, match="Internal error"):
        await client.peer.request("echo", {})


async def test_malformed_messages_are_refused_and_closing_fails_what_waits(sides):
    client, server = sides
    for fields in (
        {"id": 1, "method": 5},
        {"id": 2, "method": "a", "params": [1]},
        {"id": [], "method": "a"},
        {"id": {}, "result": {}},
        {"method": "notifications/progress", "params": {"progressToken": []}},
        {"method": "notifications/cancelled", "params": {"requestId": {}}},
    ):
        server.peer.receive({"jsonrpc": "2.0", **fields})
    assert [(it["id"], it["error"]["code"]) for it in server.sent] == [(1, -32600), (2, -32600)]
    await asyncio.sleep(0)  # Those refusals must not meet the next request, whose id is 1 too.
    asyncio.get_running_loop().call_later(0.01, client.peer.close, Disconnected("gone"))
    with pytest.raises(Disconnected):
        await client.peer.request("hang", {})
    server.peer.close(Disconnected("gone"))
