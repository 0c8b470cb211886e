"""Runs children, and passes what the user should know on to the parent."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, aclosing
from functools import partial

from msgspec.structs import replace

from ferrule.contracts import events as ev
from ferrule.contracts.errors import Denied, ToolError
from ferrule.contracts.extension import Extension, SessionContext
from ferrule.contracts.messages import Json
from ferrule.contracts.operations import Prompt
from ferrule.contracts.setup import Bundle
from ferrule.contracts.text import encodable, one_line
from ferrule.contracts.tools import Call, Output, PreparedCall, Tool, parameters
from ferrule.features.subagents.rights import tool_names, unsupported, with_own_servers
from ferrule.features.subagents.roster import Definition, Roster
from ferrule.skillfile.prompts import read_agent

MOST_AT_ONCE = 3

OpenChild = Callable[[ev.Configured, str], AbstractAsyncContextManager[SessionContext]]
"""Takes what sets the child apart from its parent, whose rights it can never exceed, and the
name of a worktree for it, or nothing."""
FindModel = Callable[[str], Awaitable[str | None]]
"""The whole name of the model that the session's own provider has under a name, if it has one."""

_ALIASES = ("opus", "sonnet", "haiku", "fable")
_BUILT_IN = {"general-purpose": False, "explore": True, "plan": True}
"""The agents that Claude Code's commands count on, and whether each only reads."""


class Subagents(Extension):
    def __init__(
        self,
        session: SessionContext,
        open_child: OpenChild,
        roster: Callable[[], Roster],
        find_model: FindModel,
    ) -> None:
        self._session = session
        self._open_child = open_child
        self._roster = roster
        self._find_model = find_model
        self._slots = asyncio.Semaphore(MOST_AT_ONCE)
        self._call_id = ""
        """Of the call that is being prepared."""
        texts = dict.fromkeys(("prompt", "description", "agent", "model"), "string")
        schema = parameters("prompt", **texts, read_only="boolean", worktree="boolean")
        text = (
            "Delegate work to a subagent with a fresh context, and get its answer. "
            "It sees only the prompt. Up to three run at once. With worktree, it works on a git "
            "branch of its own."
        )
        self._tools = (Tool("task", text, schema, self._prepare, tier="full", changes_things=True),)

    def tools(self) -> Sequence[Tool]:
        return self._tools

    async def before_tool(self, call: Call) -> None:
        if call.tool.name == "task":
            self._call_id = call.id

    def _prepare(self, arguments: Json) -> PreparedCall:
        if not arguments["prompt"].strip():
            raise ToolError("The prompt is empty.")
        spec = self._session.spec
        if arguments.get("worktree") and (spec.read_only or not spec.gate):
            raise Denied("a worktree is a change, and this agent may only read.")
        title = one_line(arguments.get("description") or arguments["prompt"], 60)
        name, agent = (arguments.get("agent") or "").strip(), None
        if name and (name.lower() not in _BUILT_IN or self._roster().find(name)):
            agent = self._roster().get(name)
            if name.lower() not in (agent.name.lower(), agent.file.name.lower()):
                # Rules and hooks have judged the name as it was given.
                raise ToolError(f"Call it again with agent {agent.name!r}.")
            title = f"{agent.name}: {title}"
        run = partial(self._run, arguments, agent, ev.Progress(self._call_id, title))
        return PreparedCall(title, run, parallel=True)

    async def _told(self, arguments: Json, agent: Definition | None) -> ev.Configured:
        name, model = arguments.get("agent") or None, arguments.get("model") or None
        if model and model.lower() in (*_ALIASES, "inherit"):
            model = await self._find_model(model)
        told = await self._defined(agent) if agent else ev.Configured(name=name)
        told = replace(told, model=model or told.model)
        if not agent and _BUILT_IN.get((name or "").lower()):
            told = replace(told, read_only=True)
        return replace(told, gate=0, read_only=True) if arguments.get("read_only") else told

    async def _defined(self, agent: Definition) -> ev.Configured:
        file, known = read_agent(agent.place.path), self._session.tools.known()
        if agent.place.bundle:
            file = with_own_servers(file, agent.place.bundle.name, known)
        for ignored in unsupported(file, known):  # A session says each text once.
            self._session.notify(f"Agents that name it run without: {ignored}.")
        model = await self._find_model(file.model) if file.model not in ("", "inherit") else None
        if (
            not model
            and "/" in file.model
            and agent.place.scope == "user"
            and not agent.place.bundle
        ):
            model = file.model  # Only the user's own file may choose another provider.
        instructions = file.instructions
        for key, value in (agent.place.bundle.variables if agent.place.bundle else {}).items():
            instructions = instructions.replace(f"${{{key}}}", value)
        return ev.Configured(
            name=agent.name,
            model=model,
            instructions=encodable(instructions),
            tools=tool_names(file, known),
            read_only=file.read_only or None,
        )

    async def _run(self, arguments: Json, agent: Definition | None, work: ev.Progress) -> Output:
        """`work` has the call's id as its key, and the call's title as its label."""
        async with self._slots:
            await self._session.signal("subagent_start", arguments["prompt"], "task")
            told = await self._told(arguments, agent)
            worktree = f"task-{os.urandom(3).hex()}" if arguments.get("worktree") else ""
            async with self._open_child(told, worktree) as child:
                child.emit(ev.Renamed(work.label))
                if agent and agent.file.tools:
                    child.tools.offer(told.tools or ())
                for name in agent.file.skills if agent else ():
                    await self._preload(child, name, agent.place.bundle if agent else None)
                try:
                    end = await self._follow(child, Prompt(arguments["prompt"], "parent"), work)
                finally:
                    self._session.emit(replace(work, finished=True))
        await self._session.signal("subagent_stop", end.text, "task")
        if end.stopped == "finished":
            return Output(end.text, denied=end.denied)
        text = f"The subagent did not finish: {end.error or end.stopped}\n{end.text}"
        return Output(text.strip(), is_error=True, denied=end.denied)

    async def _preload(self, child: SessionContext, name: str, plugin: Bundle | None) -> None:
        """Gives a subagent a skill's body. Its own plugin's skill of that name comes first."""
        for wanted in [f"{plugin.name}:{name}", name] if plugin else [name]:
            output = await child.call_tool("load_skill", {"id": wanted}, "subagent", whole=True)
            if not output.is_error:
                for note in output.notes:
                    child.note(note)
                return
        self._session.notify(f"The agent starts without the skill {name}. {output.text}")

    async def _follow(
        self, child: SessionContext, prompt: Prompt, work: ev.Progress
    ) -> ev.TurnEnded:
        async with aclosing(child.run(prompt)) as events:
            async for event in events:
                match event:
                    case ev.Replied():
                        self._session.emit(ev.Spent(event.usage, event.message.model, True))
                    case ev.Spent():
                        self._session.emit(replace(event, by_subagent=True))
                    case ev.ToolStarted() | ev.ToolFinished():
                        self._report(event, work)
                    case ev.ToolOutput():
                        self._session.emit(replace(event, call_id=work.key))
                    case ev.Notice():
                        self._session.notify(event.text, event.level)
                    case ev.TurnEnded():
                        return event
        raise ToolError("The subagent's session closed before it answered.")

    def _report(self, call: ev.ToolStarted | ev.ToolFinished, work: ev.Progress) -> None:
        session = self._session
        report = ev.SubagentCall(work.key, call.call_id, call.tool, call.title, "running")
        if isinstance(call, ev.ToolStarted):
            session.emit(report)
            session.emit(replace(work, label=f"{work.label}: {call.tool} {call.title}"))
            return
        session.emit(replace(report, state=call.state))
        if call.denial:
            session.notify(f"Denied to a subagent: {call.denial.explain(call.title)}")
