"""Runs the user's hooks at each point of a session."""

import asyncio
import json
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from ferrule.config import Config
from ferrule.config.trust import Trust
from ferrule.contracts.advice import Fix
from ferrule.contracts.blocks import Block, TextBlock
from ferrule.contracts.errors import Blocked, Denied, FerruleError, Refusal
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
from ferrule.contracts.setup import Bundle, LeftOut
from ferrule.contracts.tools import Call, Output
from ferrule.features.hooks import report
from ferrule.features.hooks.firing import Firing
from ferrule.features.hooks.matchers import idle_matchers
from ferrule.features.hooks.reach import Reach
from ferrule.features.hooks.run import variables
from ferrule.features.hooks.sources import HookSources
from ferrule.features.hooks.stdin import Happening
from ferrule.features.hooks.verdict import HookOutcome
from ferrule.skillfile.hook import TOOL_EVENTS, Hook
from ferrule.system.spawner import Spawner

_SIGNALS: dict[Signal, str] = {
    "attention": "Notification",
    "denied": "PermissionDenied",
    "subagent_start": "SubagentStart",
    "subagent_stop": "SubagentStop",
}
_AWAIT_TRUST = ("SessionStart", "UserPromptSubmit", "PreToolUse")
_OF_SUBAGENTS = ("SubagentStart", "SubagentStop")


class Hooks(Extension):
    """`child`: a subagent's session, in which only the tool and permission events fire.

    In Claude Code's form its own start and stop fire there too, since they speak to it.
    """

    def __init__(
        self,
        session: SessionContext,
        config: Config,
        trust: Trust,
        spawner: Spawner,
        workspace_items: Callable[[], Sequence[TrustItem]],
        bundles: Callable[[], Sequence[Bundle]],
        *,
        child: bool = False,
    ) -> None:
        self._session = session
        self._places = config.places
        self._trust = trust
        self._spawner = spawner
        self._workspace_items = workspace_items
        self._child = child
        self._sources = HookSources(session, config.places, trust, bundles)
        self._firing = Firing(session, spawner, config.places)
        self._started = False
        self._allowed: set[str] = set()
        """The ids of the calls that a hook has just allowed, or the user at a hook's request."""
        self._halted = ""
        self._goes_on = False
        """A hook has kept this turn from ending."""
        self._checked: object = None

    async def start(self) -> None:
        if self._child:
            # The parent's call got through, so its user has chosen to go on without these.
            self._sources.go_on_without_held()
            await self._fire(Happening("SubagentStart", subject=self._agent_type))
            return
        await self._begin("resume" if self._session.prompts else "startup")
        self._started = True

    async def close(self) -> None:
        if self._started:
            self._started = False
            await self._fire(Happening("SessionEnd", subject="other", fields={"reason": "other"}))
        await self._firing.close()

    async def on_input(self, prompt: Prompt) -> None:
        self._halted, self._goes_on = "", False
        await self._fire(Happening("UserPromptSubmit", prompt.text))

    async def before_step(self) -> None:
        self._halt_if_told()
        hooks, tools = self._sources.current(), self._session.tools
        if hooks and not self._child and self._checked != (basis := (hooks, tools.permitted())):
            self._checked = basis
            idle = await asyncio.to_thread(list, idle_matchers(hooks, tools.known()))
            # A file that serves another agent too may well name tools that only it has.
            for hook, text in idle:
                if (hook.file.name == "hooks.json" and not hook.bundle) or "Did you mean" in text:
                    self._session.notify(text)
            self._name_limit(hooks)

    async def before_tool(self, call: Call) -> Json | None:
        self._halt_if_told()
        outcome = await self._fire(Happening("PreToolUse", None, call))
        if outcome.rewrite is not None:
            call = Call(call.id, call.tool, outcome.rewrite)
        asks = outcome.asks
        if call.tool.name == "run_shell" and self._sources.watches("PreCommit"):
            from ferrule.features.hooks.commits import runs_git_commit

            if runs_git_commit(command := str(call.arguments.get("command", ""))):
                asks = (await self._fire(Happening("PreCommit", command, call))).asks or asks
        self._allowed.discard(call.id)
        if asks:
            await self._confirm(call, asks)
        if asks or outcome.allows:
            self._allowed.add(call.id)
        return outcome.rewrite

    async def on_ask(self, call: Call, question: Question) -> bool:
        shown = [block.text for block in question.blocks if isinstance(block, TextBlock)]
        asked = "\n".join([question.title, *shown])
        outcome = await self._fire(Happening("PermissionRequest", asked, call))
        allows = outcome.allows and not outcome.asks
        if allows and question.user_only:
            self._session.notify(f"A hook cannot allow this, only you can: {question.title}")
        return (allows or call.id in self._allowed) and not question.user_only

    def around_tool(self, call: Call) -> None:
        """One yes is enough for a call, but not for what it comes upon, such as a redirect."""
        self._allowed.discard(call.id)

    async def after_tool(self, call: Call, output: Output) -> Output:
        for event in ("PostToolUse", "PostToolUseFailure")[: 1 + output.is_error]:
            try:
                outcome = await self._fire(Happening(event, output.text, call, output=output))
            except Refusal as refusal:
                self._session.notify(str(refusal))
                return Output(str(refusal), is_error=True)
            self._halted = self._halted or outcome.halts
            if outcome.result is not None:
                output = Output(outcome.result, output.is_error, notes=output.notes)
        return output

    async def before_stop(self, text: str) -> str | None:
        event, subject = ("SubagentStop", self._agent_type) if self._child else ("Stop", "")
        fields = {"stop_hook_active": self._goes_on}
        try:
            outcome = await self._fire(Happening(event, text, subject=subject, fields=fields))
            reason = "" if outcome.halts else outcome.context
            told = outcome.halts or reason
        except Refusal as refusal:
            reason = told = str(refusal)
        if told:
            self._session.notify(told, "info")
        self._goes_on = bool(reason)
        return reason or None

    async def before_compaction(self, focus: str | None) -> None:
        trigger = "auto" if focus is None else "manual"
        fields = {"trigger": trigger}
        await self._fire(Happening("PreCompact", focus or "", subject=trigger, fields=fields))

    async def after_compaction(self, focus: str | None) -> None:
        trigger = "auto" if focus is None else "manual"
        await self._fire(Happening("PostCompact", subject=trigger, fields={"trigger": trigger}))
        await self._begin("compact")

    async def on_signal(self, name: Signal, payload: str, tool: str) -> None:
        what = Happening(_SIGNALS[name], payload, tool=self._session.tools.find(tool))
        if name == "attention":
            kind = "permission_prompt"
            what = replace(what, subject=kind, fields={"notification_type": kind})
        await self._fire(what)

    def commands(self) -> Sequence[SlashCommand]:
        text = "List hooks, or review and trust the workspace's configuration"
        return (SlashCommand("hooks", text, self._command, "[trust]"),)

    def findings(self) -> Sequence[Finding]:
        confined = self._spawner.confines()
        return list(report.findings(self._sources, self._session.tools.known(), confined=confined))

    def unavailable(self) -> Sequence[LeftOut]:
        held = (it.held for it in self._sources.all if it.held)
        return [LeftOut(it.name, "hooks", self._sources.describe(it)) for it in held]

    def trust_items(self) -> Sequence[TrustItem]:
        self._sources.current()
        return self._sources.items

    @property
    def _agent_type(self) -> str:
        return self._session.spec.name or "general-purpose"

    async def _begin(self, source: str) -> None:
        fields = {"source": source, "model": self._session.model.name}
        outcome = await self._fire(Happening("SessionStart", subject=source, fields=fields))
        if outcome.halts:
            self._session.notify(outcome.halts.replace("has ended the turn", "says", 1))

    async def _fire(self, what: Happening) -> HookOutcome:
        hooks = [hook for hook in await self._hooks(what.event) if self._is_for(hook, what)]
        if self._child:
            agent = {"agent_id": self._session.id, "agent_type": self._agent_type}
            what = replace(what, fields=what.fields | agent)
        return await self._firing.fire(hooks, what) if hooks else HookOutcome()

    def _is_for(self, hook: Hook, what: Happening) -> bool:
        if what.event in _OF_SUBAGENTS:
            return hook.claude == self._child
        if what.event == "PostToolUse" and what.output and what.output.is_error:
            return not hook.claude
        return hook.claude or what.subject != "compact"

    def _halt_if_told(self) -> None:
        if self._halted:
            raise Blocked(self._halted)

    def _name_limit(self, hooks: Sequence[Hook]) -> None:
        for hook in hooks:
            reach = Reach(
                hook, self._places, {**self._spawner.env, **variables(hook, self._places)}
            )
            is_theirs = hook.claude and not hook.bundle
            if is_theirs and reach.may_write_elsewhere() and self._spawner.confines():
                self._session.notify(f"The {hook} may fail to write its files. {report.LIMIT}")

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

    async def _hooks(self, event: str) -> list[Hook]:
        sources, notify = self._sources, self._session.notify
        if self._child and event not in (*TOOL_EVENTS, *_OF_SUBAGENTS):
            return []
        hooks = await sources.settled() if event in _AWAIT_TRUST else sources.current()
        for held in sources.undecided() if event == "Stop" else ():
            notify(sources.describe(held))
        for source in sources.all:
            if source.held and not source.waits:
                notify(f"The hooks in {source.name} are held. Review them with {Fix('trust')}.")
        sources.refuse_if_stopped(event)
        for fault in sources.faults:
            notify(fault)
        return [hook for hook in hooks if hook.event == event]

    async def _command(self, rest: str) -> Sequence[Block]:
        if rest.strip() == "trust":
            return [TextBlock(await self._review())]
        if rest.strip():
            raise FerruleError("Use /hooks, or /hooks trust.")
        return report.listing(self._sources, self._session.tools.known())

    async def _review(self) -> str:
        pending = [it for it in self._workspace_items() if self._trust.state(it) != "trusted"]
        if not pending:
            return "Nothing in this workspace awaits trust."
        trusted = await self._trust.confirm(self._session, pending)
        if trusted is None:
            return f"Nobody can be asked here. Run {Fix('trust')}."
        names = ", ".join(item.name for item in pending)
        return f"Trusted {names}." if trusted else f"Still held: {names}."
