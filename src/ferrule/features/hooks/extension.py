"""Runs the user's hooks at each point of a session."""

import asyncio
import json
from collections.abc import Callable, Sequence

from ferrule.config import Config
from ferrule.config.trust import Trust
from ferrule.contracts.blocks import Block, TableBlock, TextBlock
from ferrule.contracts.effects import Fetch
from ferrule.contracts.errors import Denied, FerruleError, Refusal
from ferrule.contracts.events import Choice, Question
from ferrule.contracts.extension import (
    Extension,
    Finding,
    SessionContext,
    Signal,
    SlashCommand,
    TrustItem,
)
from ferrule.contracts.messages import Json
from ferrule.contracts.operations import Prompt
from ferrule.contracts.text import count
from ferrule.contracts.tools import Call, Output
from ferrule.features.hooks.hook import CANNOT_REFUSE, TOOL_EVENTS, Hook
from ferrule.features.hooks.matchers import idle_matchers
from ferrule.features.hooks.run import run_hook
from ferrule.features.hooks.sources import WAYS_OUT, Sources
from ferrule.features.hooks.verdict import Outcome
from ferrule.system.patterns import PatternTooSlow
from ferrule.system.spawner import Spawner

_SIGNALS: dict[Signal, str] = {
    "attention": "Notification",
    "denied": "PermissionDenied",
    "subagent_start": "SubagentStart",
    "subagent_stop": "SubagentStop",
}
_AWAIT_TRUST = ("SessionStart", "UserPromptSubmit", "PreToolUse")


class Hooks(Extension):
    """`child`: a subagent's session, in which only the tool and permission events fire."""

    def __init__(
        self,
        session: SessionContext,
        config: Config,
        trust: Trust,
        spawner: Spawner,
        workspace_items: Callable[[], Sequence[TrustItem]],
        *,
        child: bool = False,
    ) -> None:
        self._session = session
        self._trust = trust
        self._spawner = spawner
        self._workspace_items = workspace_items
        self._child = child
        self._sources = Sources(session, config.places, trust)
        self._started = False
        self._confirmed = ""
        """The id of the call that the user has just allowed at a hook's request."""
        self._checked: object = None

    async def start(self) -> None:
        if self._child:
            # The parent's call got through, so its user has chosen to go on without these.
            self._sources.go_on_without_held()
        await self._fire("SessionStart", "")
        self._started = True

    async def close(self) -> None:
        if self._started:
            self._started = False
            await self._fire("SessionEnd", "")

    async def on_input(self, prompt: Prompt) -> None:
        await self._fire("UserPromptSubmit", prompt.text)

    async def before_step(self) -> None:
        hooks, tools = self._sources.current()[0], self._session.tools
        if hooks and not self._child and self._checked != (basis := (hooks, tools.permitted())):
            self._checked = basis
            for text in await asyncio.to_thread(list, idle_matchers(hooks, tools.known())):
                self._session.notify(text)

    async def before_tool(self, call: Call) -> Json | None:
        outcome = await self._fire("PreToolUse", None, call)
        if outcome.rewrite is not None:
            call = Call(call.id, call.tool, outcome.rewrite)
        asks = outcome.asks
        if call.tool.name == "run_shell" and self._sources.watches("PreCommit"):
            from ferrule.features.hooks.commits import runs_git_commit

            if runs_git_commit(command := str(call.arguments.get("command", ""))):
                asks = (await self._fire("PreCommit", command, call)).asks or asks
        self._confirmed = ""
        if asks:
            await self._confirm(call, asks)
        return outcome.rewrite

    async def on_ask(self, call: Call, question: Question) -> bool:
        shown = [block.text for block in question.blocks if isinstance(block, TextBlock)]
        outcome = await self._fire("PermissionRequest", "\n".join([question.title, *shown]), call)
        allows = outcome.allows and not outcome.asks
        if allows and question.user_only:
            self._session.notify(f"A hook cannot allow this, only you can: {question.title}")
        # One yes is enough for a call, but a fetch may be asking about a redirect.
        confirmed = self._confirmed == call.id and Fetch not in map(type, call.effects)
        return (allows or confirmed) and not question.user_only

    async def after_tool(self, call: Call, output: Output) -> Output:
        try:
            await self._fire("PostToolUse", output.text, call)
        except Refusal as refusal:
            self._session.notify(str(refusal))
            return Output(str(refusal), is_error=True)
        return output

    async def before_stop(self, text: str) -> str | None:
        try:
            await self._fire("Stop", text)
        except Refusal as refusal:
            self._session.notify(str(refusal), "info")
            return str(refusal)
        return None

    async def on_signal(self, name: Signal, payload: str, tool: str) -> None:
        await self._fire(_SIGNALS[name], payload, tool=tool)

    def commands(self) -> Sequence[SlashCommand]:
        text = "List hooks, or review and trust the workspace's configuration"
        return (SlashCommand("hooks", text, self._command, "[trust]"),)

    def findings(self) -> Sequence[Finding]:
        hooks, _ = self._sources.current()
        found = [Finding("hooks", "warning", fault) for fault in self._faults(hooks)]
        return (
            [*found, Finding("hooks", "info", f"{count(len(hooks), 'hook')}.")] if hooks else found
        )

    def trust_items(self) -> Sequence[TrustItem]:
        held = self._sources.current()[1]
        return [held] if held else []

    async def _fire(
        self, event: str, payload: str | None, call: Call | None = None, tool: str = ""
    ) -> Outcome:
        """Runs an event's hooks in order, until one refuses. No payload means the arguments."""
        tool, arguments = (call.label, call.arguments) if call else (tool, {})
        names = [tool, call.tool.name, *call.tool.aliases] if call else [tool]
        names.append(tool.replace(":", "__"))
        allows, asks, rewrite = False, "", None
        for hook in await self._hooks(event):
            if tool and not await self._applies(hook, names):
                continue
            message = {
                "event": event,
                "tool": tool,
                "payload": json.dumps(arguments, ensure_ascii=False)
                if payload is None
                else payload,
                "tool_input": arguments,
                "session_id": self._session.id,
                "cwd": str(self._session.workspace),
            }
            outcome = await run_hook(hook, message, self._spawner)
            self._enforce(hook, outcome)
            allows |= outcome.allows
            if outcome.asks:
                asks = f"The {hook} wants you to decide: {outcome.asks}"
            if outcome.rewrite is not None:
                arguments = rewrite = outcome.rewrite
        if asks and event == "UserPromptSubmit":
            raise Refusal(f"{asks} Only a tool call can wait for that.")
        return Outcome(asks=asks, allows=allows, rewrite=rewrite)

    async def _applies(self, hook: Hook, names: Sequence[str]) -> bool:
        try:
            return not hook.matcher or await asyncio.to_thread(hook.matches, names)
        except PatternTooSlow as error:
            self._session.notify(f"The {hook} runs, since its matcher gave no answer. {error}")
            return True

    async def _confirm(self, call: Call, why: str) -> None:
        arguments = json.dumps(call.arguments, ensure_ascii=False, indent=2)
        question = Question(
            "permission",
            f"{call.label}: a hook asks for your approval",
            (TextBlock(why), TextBlock(arguments, "json")),
            (Choice("y", "Yes, once"), Choice("n", "No")),
            call_id=call.id,
        )
        answer = await self._session.ask(question)
        if answer is None:
            raise Denied(f"{why} Nobody can be asked.")
        if answer.choice != "y":
            raise Denied(f"the user said no{f': {answer.text}' if answer.text else '.'}")
        self._confirmed = call.id

    def _enforce(self, hook: Hook, outcome: Outcome) -> None:
        can_refuse = hook.event not in CANNOT_REFUSE
        if outcome.broken and hook.blocks_on_error and can_refuse:
            raise Refusal(f"The {hook} is broken, and its on_error is block: {outcome.broken}.")
        if outcome.broken:
            self._session.notify(f"The {hook} is broken: {outcome.broken}.")
        if outcome.blocked and can_refuse:
            raise Refusal(f"The {hook} says: {outcome.blocked}")

    async def _hooks(self, event: str) -> list[Hook]:
        if self._child and event not in TOOL_EVENTS:
            return []
        if event in _AWAIT_TRUST:
            hooks = await self._sources.settled()
        else:
            hooks, held = self._sources.current()
            if held and event == "Stop" and self._sources.is_undecided(held):
                self._session.notify(f"{self._sources.describe(held)} {WAYS_OUT}")
        self._sources.refuse_if_stopped(event)
        for fault in self._sources.faults:
            self._session.notify(fault)
        return [hook for hook in hooks if hook.event == event]

    def _faults(self, hooks: Sequence[Hook]) -> list[str]:
        idle = idle_matchers(hooks, self._session.tools.known()) if hooks else ()
        return [*self._sources.faults, *idle]

    async def _command(self, rest: str) -> Sequence[Block]:
        if rest.strip() == "trust":
            return [TextBlock(await self._review())]
        if rest.strip():
            raise FerruleError("Use /hooks, or /hooks trust.")
        hooks, held = self._sources.current()
        rows = tuple((it.event, it.matcher, it.command, str(it.file)) for it in hooks)
        blocks: list[Block] = [TextBlock(fault) for fault in self._faults(hooks)]
        if held:
            blocks.append(TextBlock(f"{self._sources.describe(held)} Review it: /hooks trust"))
        if rows:
            blocks.insert(0, TableBlock(("event", "matcher", "command", "file"), rows))
        return blocks or [TextBlock("No hooks. They go in .ferrule/hooks.json.")]

    async def _review(self) -> str:
        pending = [it for it in self._workspace_items() if self._trust.state(it) != "trusted"]
        if not pending:
            return "Nothing in this workspace awaits trust."
        trusted = await self._trust.confirm(self._session, pending)
        if trusted is None:
            return "Nobody can be asked here. Run `ferrule trust`."
        names = ", ".join(item.name for item in pending)
        return f"Trusted {names}." if trusted else f"Still held: {names}."
