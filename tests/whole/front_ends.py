"""Each front end, in this process. It gives a function that sends a line and waits for its end.

Every question is answered with no.
"""

import asyncio
from contextlib import asynccontextmanager, suppress

from acp import schema

from ferrule import open_session
from ferrule.acp.agent import EditorAgent
from ferrule.app import Host, Project
from ferrule.contracts.errors import NotFound
from ferrule.contracts.events import Asked, Shown, TurnEnded
from ferrule.contracts.operations import Answer, Prompt
from ferrule.headless import run_headless
from ferrule.server.daemon import Daemon
from tests.tui.pilot import launch


async def declining(session):
    async for event in session.events():
        if isinstance(event, Asked):
            with suppress(NotFound):
                session.send(Answer(event.question_id, "n"))


@asynccontextmanager
async def attending(session, send):
    async def say(line):
        events = session.events(after=None)
        await send(line)
        async for event in events:
            if isinstance(event, TurnEnded | Shown):
                return

    task = asyncio.create_task(declining(session))
    try:
        yield say
    finally:
        task.cancel()


@asynccontextmanager
async def headless(user):
    yield lambda line: run_headless(user.config(), line, None, False)


@asynccontextmanager
async def python(user):
    async with open_session(user.workspace, env=user.env) as session:
        yield session.run


@asynccontextmanager
async def daemon(user):
    async def send(line):
        session.send(Prompt(line))

    async with Host() as host:
        served = Daemon(host, Project(user.config().moved_to(user.home), print))
        session = await served.open(served.config_of(served.registry.register(user.workspace).id))
        async with attending(session, send) as say:
            yield say


class _Editor:
    async def session_update(self, *args, **fields):
        return None

    async def request_permission(self, options, **fields):
        chosen = next(it.option_id for it in options if it.kind == "reject_once")
        outcome = schema.AllowedOutcome(option_id=chosen)
        return schema.RequestPermissionResponse(outcome=outcome)


@asynccontextmanager
async def editor(user):
    async with Host() as host:
        agent = EditorAgent(host, user.config().moved_to(user.home), print)
        agent.on_connect(_Editor())
        name = (await agent.new_session(str(user.workspace))).session_id
        yield lambda line: agent.prompt(
            session_id=name, prompt=[schema.TextContentBlock(text=line)]
        )
        await agent.close_session(session_id=name)


@asynccontextmanager
async def terminal(user):
    async def send(line):
        ui.app.chat.state.send(ui.app.session, Prompt(line))

    async with launch(user) as ui, attending(ui.app.session, send) as say:
        yield say


FRONT_ENDS = (headless, python, daemon, editor, terminal)
