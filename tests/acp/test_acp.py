"""`ferrule acp`, driven by the protocol's official client library."""

import asyncio
import threading
from contextlib import asynccontextmanager

import acp
import pytest
from acp import schema

from tests.support.mcp import FakeServer, tool
from tests.support.model import call, say
from tests.support.user import FERRULE


class Editor:
    def __init__(self, user):
        self.cwd = str(user.workspace)
        self.updates, self.asked, self.answers = [], [], []

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        assert tool_call.tool_call_id in [it.tool_call_id for it in self.of("tool_call")]
        self.asked.append(tool_call)
        kind = self.answers.pop(0)
        if kind == "cancel":
            await self.agent.cancel(session_id=session_id)
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome())
        chosen = next(option.option_id for option in options if option.kind == kind)
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(option_id=chosen))

    async def create_elicitation(self, message, mode, **_):
        self.asked.append(mode.requested_schema)
        return schema.AcceptElicitationResponse(content=self.answers.pop(0))

    async def new(self, servers=()):
        opened = await self.agent.new_session(cwd=self.cwd, mcp_servers=list(servers))
        self.session = opened.session_id
        return opened

    async def prompt(self, *parts):
        blocks = [schema.TextContentBlock(text=it) if isinstance(it, str) else it for it in parts]
        return (await self.agent.prompt(session_id=self.session, prompt=blocks)).stop_reason

    def of(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(update.content.text for update in self.of(kind))

    async def sees(self, check):
        async with asyncio.timeout(20):
            while not check():
                await asyncio.sleep(0.01)


@asynccontextmanager
async def editor_of(user, **capabilities):
    editor = Editor(user)
    process = await asyncio.create_subprocess_exec(
        FERRULE, "acp", env=user.env, cwd=user.home, stdin=-1, stdout=-1, stderr=-1
    )
    editor.agent = acp.connect_to_agent(
        editor, process.stdin, process.stdout, use_unstable_protocol=True
    )
    try:
        offered = schema.ClientCapabilities.model_validate(capabilities)
        hello = await editor.agent.initialize(acp.PROTOCOL_VERSION, client_capabilities=offered)
        assert hello.agent_capabilities.load_session
        yield editor
    finally:
        await editor.agent.close()
        process.stdin.close()
        stderr = await asyncio.wait_for(process.stderr.read(), 30)
    assert (await process.wait(), stderr) == (0, b"")


async def test_a_whole_session_with_a_permission_a_cancellation_and_a_reload(user, model):
    user.write("colours.txt", "red\ngreen\n")
    model.script(
        call("edit_file", path="colours.txt", old_string="green", new_string="teal"),
        call("run_shell", command="touch made"),
        say("Both are done.", reasoning="Let me see.", chunk=4),
        say("A long story", hold=threading.Event()),
        call("run_shell", command="touch never"),
        "Welcome back.",
    )
    async with editor_of(user) as editor:
        await editor.new()
        editor.answers = ["allow_once", "cancel"]
        assert await editor.prompt("do both") == "end_turn"
        assert editor.text() == "Both are done." and len(editor.of("agent_message_chunk")) > 1
        assert editor.text("agent_thought_chunk") == "Let me see."
        assert "touch made" in editor.asked[0].content[0].content.text
        edited, ran = [it for it in editor.of("tool_call_update") if it.status == "completed"]
        (diff,) = edited.content
        assert (diff.old_text, diff.new_text) == ("red\ngreen\n", "red\nteal\n")
        assert diff.path == f"{editor.cwd}/colours.txt" and "touch made" in ran.title

        story = asyncio.create_task(editor.prompt("tell a story"))
        await editor.sees(lambda: "story" in editor.text())
        await editor.agent.cancel(session_id=editor.session)
        assert await story == "cancelled"
        assert await editor.prompt("one more") == "cancelled"
    assert (user.workspace / "made").exists() and not (user.workspace / "never").exists()

    async with editor_of(user) as again:
        (stored,) = (await again.agent.list_sessions(cwd=again.cwd)).sessions
        again.session = stored.session_id
        await again.agent.load_session(cwd=again.cwd, session_id=again.session, mcp_servers=[])
        asked = [update.content.text for update in again.of("user_message_chunk")]
        assert asked == ["do both", "tell a story", "one more"]
        assert again.text().startswith("Both are done.A long story") and not again.asked
        ends = [it.status for it in again.of("tool_call_update") if it.status != "in_progress"]
        assert ends == ["completed", "completed", "failed"]
        assert await again.prompt("hello again") == "end_turn"
        assert again.text().endswith("Welcome back.")


async def test_commands_modes_plans_and_attachments(user, model):
    tasks = [{"text": "Read it", "status": "in_progress"}, {"text": "Mend it"}]
    model.script(call("todo_write", items=tasks), call("run_shell", command="touch made"), "Done.")
    async with editor_of(user) as editor:
        assert (await editor.new()).modes.current_mode_id == "ask"
        await editor.sees(lambda: editor.of("available_commands_update"))
        names = [it.name for it in editor.of("available_commands_update")[0].available_commands]
        assert "compact" in names and "quit" not in names
        await editor.agent.set_session_mode(session_id=editor.session, mode_id="allow")
        assert await editor.prompt("/perms") == "end_turn"
        assert "Permissions are allow" in editor.text()

        unsaved = schema.TextResourceContents(uri="file:///src/my%20file.py", text="```\nx = 1")
        await editor.prompt("mend", schema.EmbeddedResourceContentBlock(resource=unsaved), " now")
        assert "mend /src/my file.py now" in model.requests[0].last
        assert "````\n```\nx = 1\n````" in model.requests[0].last
        assert [it.status for it in editor.of("plan")[-1].entries] == ["in_progress", "pending"]
        assert (user.workspace / "made").exists() and not editor.asked


async def test_trust_is_asked_for_and_faults_name_their_cause(user, model):
    user.write(".ferrule/hooks.json", {"UserPromptSubmit": ["echo not today >&2; exit 2"]})
    async with editor_of(user) as editor:
        with pytest.raises(acp.RequestError, match="cwd"):
            await editor.agent.new_session(cwd="relative", mcp_servers=[])
        with pytest.raises(acp.RequestError, match="no session"):
            await editor.agent.load_session(cwd=editor.cwd, session_id="absent", mcp_servers=[])
        editor.answers = ["allow_once"]
        await editor.new()
        with pytest.raises(acp.RequestError, match="not today"):
            await editor.prompt("hello")
        assert "hooks.json" in editor.asked[0].title


@pytest.mark.parametrize("forms", [True, False])
async def test_the_editors_server_is_approved_used_and_may_ask(user, model, forms):
    server = FakeServer(user.home, tools=[tool("order", "Orders a drink.", does="ask")])
    form = {"type": "object", "properties": {"size": {"type": "string"}}}
    asking = {"message": "Which size?", "requestedSchema": form}
    model.script(call("mcp__cafe__order", method="elicitation/create", params=asking))
    model.otherwise = "Ordered."
    async with editor_of(user, **({"elicitation": {"form": {}}} if forms else {})) as editor:
        editor.answers = ["allow_once", {"size": "large"}]
        await editor.new([schema.McpServerStdio(name="cafe", env=[], **server.entry)])
        await editor.sees(lambda: editor.asked)
        assert "Orders a drink." in editor.asked[0].model_dump_json()
        assert await editor.prompt("a drink, please") == "end_turn"
    assert server.calls == ["order"]
    assert ("large" if forms else "decline") in model.requests[-1].results[0]
    assert ("cannot show a form" in editor.text()) is not forms


async def test_a_shell_line_runs_only_once_confirmed(user, model):
    model.script("A picture.")
    async with editor_of(user) as editor:
        await editor.new()
        editor.answers += ["reject_once", "allow_once"]
        assert await editor.prompt("!important is ignored\ntouch pasted") == "cancelled"
        assert await editor.prompt("![shot](a.png) why?") == "end_turn"
        assert await editor.prompt("!touch typed") == "end_turn"
    assert [path.name for path in user.workspace.iterdir()] == ["typed"]


async def test_the_model_picker_plan_mode_and_a_second_root(user, model):
    second = user.workspace.with_name("second")
    second.mkdir()
    model.pages["/v1/models"] = {"data": [{"id": "scripted"}, {"id": "other"}]}
    writing = call("write_file", path=str(second / "a.txt"), content="a")
    model.script(writing, "The plan.", writing, "Done.")
    async with editor_of(user) as editor:
        with pytest.raises(acp.RequestError, match="additionalDirectories: second is not"):
            await editor.agent.new_session(cwd=editor.cwd, additional_directories=["second"])
        opened = await editor.agent.new_session(
            cwd=editor.cwd, additional_directories=[str(second)]
        )
        editor.session = opened.session_id
        modes, models = opened.config_options
        assert (modes.category, models.category) == ("mode", "model")
        assert [it.value for it in modes.options] == [it.id for it in opened.modes.available_modes]
        assert {it.value for it in models.options} == {
            "openai-compat/scripted",
            "openai-compat/other",
        }

        async def choose(option, value):
            answer = await editor.agent.set_config_option(option, editor.session, value)
            return [it.current_value for it in answer.config_options]

        assert await choose("model", "openai-compat/other") == ["ask", "openai-compat/other"]
        assert await choose("mode", "plan") == ["plan", "openai-compat/other"]
        for option, value in (("mode", "bold"), ("colour", "red"), ("model", "")):
            with pytest.raises(acp.RequestError, match="cannot be set"):
                await choose(option, value)
        editor.answers = ["allow_once"]
        await editor.prompt("write it")
        await editor.sees(lambda: "Done." in editor.text())
        assert "Plan mode is on" in model.requests[1].last
        assert model.requests[0]["model"] == "other" and len(editor.asked) == 1
        assert (second / "a.txt").read_text() == "a"
        assert [it.current_mode_id for it in editor.of("current_mode_update")][-2:] == [
            "plan",
            "ask",
        ]
        assert editor.of("config_option_update")[-1].config_options[0].current_value == "ask"
