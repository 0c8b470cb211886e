"""A client of the gateway in this process, in either revision of MCP."""

from contextlib import asynccontextmanager

from ferrule.app import Project
from ferrule.catalog.types.descriptor import Descriptor, McpConfig
from ferrule.gateway.conversation import Conversation
from ferrule.gateway.gateway import Gateway
from ferrule.mcpclient.client import Client
from ferrule.mcpclient.peer import Disconnected, Peer, RpcError
from tests.support.mcp import FakeServer


class Guest:
    """`answers` are the results of the elicitations to come. With none left, it has an error."""

    def __init__(self, conversation):
        self.asked, self.answers, self.heard = [], [], []
        self.server = Peer(lambda it: self.client.peer.receive(it), conversation)
        self.client = Client(Peer(self.server.receive, self), self.provide)
        self.request = self.client.request

    async def provide(self, method, params):
        self.asked.append(params)
        if not self.answers:
            raise RpcError(-32601, "It cannot ask.")
        return self.answers.pop(0)

    async def answer(self, request):
        return await self.provide(request.method, request.params)

    def hear(self, method, params):
        self.heard.append(method)

    def complain(self, text):
        raise AssertionError(text)

    def closed(self, error):
        pass

    async def tools(self):
        return {it["name"]: it for it in (await self.request("tools/list", {}))["tools"]}

    async def call(self, tool, /, **arguments):
        return await self.request("tools/call", {"name": tool, "arguments": arguments})

    async def text(self, tool, /, **arguments):
        return (await self.call(tool, **arguments))["content"][0]["text"]


@asynccontextmanager
async def guest_of(user, *, stateless=False, listing=None, code=False, env=None, **flags):
    project = Project(user.config(env, **flags), print)
    gateway = Gateway(project)
    guest = Guest(conversation := Conversation(gateway, listing, code=code))
    try:
        await guest.client.greet(30 if stateless else None)
        yield guest
    finally:
        guest.server.close(Disconnected())
        conversation.close()
        await gateway.close()
        await project.aclose()


async def installed(user, name="notes", allow=None, **spec):
    """A catalog server. Without `allow`, every tool is granted as `write`."""
    server, project = FakeServer(user.home, name, **spec), Project(user.config(), print)
    grant = {"allow_tools": allow} if allow else {"tool_permission": "write"}
    source = McpConfig({name: server.entry})
    await project.catalog.install(Descriptor(source=source, activate=True, **grant))
    await project.aclose()
    return server
