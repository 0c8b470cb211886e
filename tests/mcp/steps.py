"""What the tests of this folder do again and again."""

import asyncio
from contextlib import asynccontextmanager

from ferrule.app import Project
from ferrule.config.document import Node
from ferrule.contracts.events import Asked, Notice
from ferrule.contracts.operations import Answer
from ferrule.mcpclient import Listener, connect, parse_servers
from tests.support.model import call
from tests.support.user import turn

ANY = {"FERRULE_MCP_ALLOW_ANY": "1"}
DRIFT = {"FERRULE_MCP_APPROVE_DRIFT": "1"}


def entry_of(raw):
    warnings = []
    servers = parse_servers(Node.of({"notes": raw}, "mcp.json"), warnings.append)
    assert not warnings
    return servers["notes"]


@asynccontextmanager
async def connected(user, raw, env=None, **listener):
    project = Project(user.config(env), print)
    try:
        arguments = (entry_of(raw), project.config, project.spawner, Listener(**listener))
        async with connect("notes", *arguments) as connection:
            yield connection
    finally:
        await project.aclose()


def notices(session):
    return "\n".join(
        event.text for event in session.context.log.past() if isinstance(event, Notice)
    )


async def unattended(user, *replies, env=None, prompt="Go.", **flags):
    """A turn with nobody to ask. Gives its last request, with what the user was `told`."""
    first = len(user.model.requests)
    user.model.script(
        *replies, *([] if replies and getattr(replies[-1], "text", "") else ["Done."])
    )
    async with user.session(interactive=False, env=env, **flags) as session:
        events = await turn(session, prompt)
        assert events.end.stopped == "finished", events.end
        last = user.model.requests[-1]
        last.told, last.events, last.first = notices(session), events, user.model.requests[first]
    return last


async def approve_all(user):
    await unattended(user, env=ANY)


def use(name, /, **arguments):
    return call(f"mcp__notes__{name}", **arguments)


async def answer(session, choice, after=0):
    """Answers the next question, which may come between turns, and gives its event."""
    async with asyncio.timeout(60):
        async for event in session.events(after):
            if isinstance(event, Asked):
                session.send(Answer(event.question_id, choice))
                return event
    raise AssertionError("the session closed")


async def until(check):
    async with asyncio.timeout(60):
        while not check():
            await asyncio.sleep(0.01)
