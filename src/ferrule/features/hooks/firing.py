"""Runs the hooks of one event, and adds up their answers."""

import asyncio
import hashlib
from collections.abc import Sequence

from msgspec.structs import replace

from ferrule.config.places import Places
from ferrule.contracts.errors import Blocked, Refusal
from ferrule.contracts.extension import SessionContext
from ferrule.contracts.messages import Json, Note
from ferrule.features.hooks.exports import env_file, take_exports
from ferrule.features.hooks.matchers import first_match, meets_condition, names_for
from ferrule.features.hooks.run import run_hook
from ferrule.features.hooks.shapes import (
    added_arguments,
    name_on_stdin,
    one_edit_each,
    rejoined,
    their_names,
    without_added,
)
from ferrule.features.hooks.stdin import Happening, claude_message, our_message
from ferrule.features.hooks.verdict import HookOutcome, added_up
from ferrule.policy.claude_names import our_arguments
from ferrule.skillfile.hook import CANNOT_REFUSE, GUARD_EVENTS, Hook
from ferrule.system.patterns import PatternTooSlow
from ferrule.system.processes.capture import shortened
from ferrule.system.spawner import Spawner

MOST_CONTEXT = 10_000
_LAST_SECONDS = 5
"""How long a closing session waits for hooks that run in the background."""

_ONLY_TOLD = ("SessionStart", "SubagentStart", "SessionEnd", "PostCompact")
"""In Claude Code's form, a refusal at these is shown and changes nothing."""
_AFTER_CALL = ("PostToolUse", "PostToolUseFailure")


class Firing:
    def __init__(self, session: SessionContext, spawner: Spawner, places: Places) -> None:
        self._session = session
        self._spawner = spawner
        self._places = places
        self._background: set[asyncio.Task[None]] = set()

    async def fire(self, hooks: Sequence[Hook], what: Happening) -> HookOutcome:
        """Claude Code's form runs side by side, and then ours in order. May raise `Refusal`."""
        names = {hook: await self._name_heard(hook, what) for hook in hooks}
        hooks = _once([hook for hook in hooks if names[hook] is not None])
        guards = (it for it in hooks if it.event in GUARD_EVENTS and not it.background)
        if held := next((it.held for it in guards if it.held), ""):
            raise Refusal(held)
        hooks = [replace(it, tool_name=names[it] or "") for it in hooks if not it.held]
        for hook in (it for it in hooks if it.background):
            task = asyncio.create_task(self._run_in_background(hook, what))
            self._background.add(task)
            task.add_done_callback(self._background.discard)
        theirs = [hook for hook in hooks if hook.claude and not hook.background]
        outcomes = await asyncio.gather(*(self._run(hook, what) for hook in theirs))
        if theirs and what.event == "SessionStart":
            await take_exports(self._session, self._spawner)
        total, notes = HookOutcome(), list[Note]()
        answers = sorted(zip(theirs, outcomes, strict=True), key=lambda it: not it[1].halts)
        for hook, outcome in answers:
            total = self._add(total, hook, outcome, notes)
        for hook in (it for it in hooks if not it.claude):
            if what.call and total.rewrite is not None:
                what = replace(what, call=replace(what.call, arguments=total.rewrite))
            total = self._add(total, hook, await self._run(hook, what), notes)
        if total.asks and what.event == "UserPromptSubmit":
            raise Refusal(f"{total.asks} Only a tool call can wait for that.")
        if what.event in ("Stop", "SubagentStop"):
            return replace(total, context="\n".join(note.text for note in notes))
        for note in notes:
            self._session.note(note)
        return total

    async def close(self) -> None:
        if self._background:
            _, late = await asyncio.wait(self._background, timeout=_LAST_SECONDS)
            for task in late:
                task.cancel()
            await asyncio.gather(*late, return_exceptions=True)

    async def _name_heard(self, hook: Hook, what: Happening) -> str | None:
        """What the hook knows the tool as, if there is one. None if it is not meant for this."""
        if hook.condition and what.call and not meets_condition(hook, what.call, self._places):
            return None
        tool = what.call.tool if what.call else what.tool
        given = what.call.arguments.get("path") if what.call else None
        path = self._places.resolve(given) if isinstance(given, str) and "\0" not in given else None
        names = names_for(hook, tool, path) if tool else [what.subject] * hook.claude
        matched: str | None = ""
        try:
            if hook.matcher and any(names):
                matched = await asyncio.to_thread(first_match, hook, names)
        except PatternTooSlow as error:
            self._session.notify(f"The {hook} runs, since its matcher gave no answer. {error}")
        if matched is None or tool is None:
            return matched
        return name_on_stdin(hook, matched, their_names(hook, tool, path))

    async def _run(self, hook: Hook, what: Happening) -> HookOutcome:
        """Another agent's hook may run once for each edit of a call. The strictest answer holds."""
        if not hook.claude:
            return await run_hook(
                hook, our_message(what, self._session), self._spawner, self._places
            )
        if what.call is None:
            return await self._run_theirs(hook, what)
        outcomes, arguments = list[HookOutcome](), list[Json]()
        for call in one_edit_each(what.call, hook.tool_name):
            outcomes.append(outcome := await self._run_theirs(hook, replace(what, call=call)))
            if outcome.blocked or outcome.halts:
                return outcome
            arguments.append(call.arguments if outcome.rewrite is None else outcome.rewrite)
        is_rewritten = any(it.rewrite is not None for it in outcomes)
        return replace(added_up(outcomes), rewrite=rejoined(arguments) if is_rewritten else None)

    async def _run_theirs(self, hook: Hook, what: Happening) -> HookOutcome:
        message = claude_message(what, self._session, self._places)
        shown, name = message["tool_input"], hook.tool_name
        added = added_arguments(name, shown) if what.call else {}
        message |= {"tool_name": name if message["tool_name"] else "", "tool_input": shown | added}
        exports = env_file(self._session) if what.event == "SessionStart" else None
        outcome = await run_hook(hook, message, self._spawner, self._places, exports)
        if what.call is None or outcome.rewrite is None:
            return outcome
        given = without_added(name, (shown if hook.dialect else {}) | outcome.rewrite, added)
        if given is None:
            return HookOutcome(f"It rewrote the input of {name} in a way that cannot be applied.")
        return replace(outcome, rewrite=our_arguments(what.call.tool, given, shown))

    async def _run_in_background(self, hook: Hook, what: Happening) -> None:
        outcome, notes = await self._run(hook, what), list[Note]()
        heard = HookOutcome(broken=outcome.broken, context=outcome.context, message=outcome.message)
        self._add(HookOutcome(), replace(hook, blocks_on_error=False), heard, notes)
        for note in notes:
            self._session.note(note)

    def _add(
        self, total: HookOutcome, hook: Hook, outcome: HookOutcome, notes: list[Note]
    ) -> HookOutcome:
        notify, event = self._session.notify, hook.event
        if outcome.broken and hook.blocks_on_error and event not in CANNOT_REFUSE:
            raise Refusal(f"The {hook} is broken, and its on_error is block: {outcome.broken}.")
        if outcome.broken:
            notify(f"The {hook} is broken: {outcome.broken}.")
        if outcome.message:
            notify(f"The {event} hook says: {outcome.message}", "info")
        if outcome.ignored:
            notify(f"The {hook} printed what has no effect: {', '.join(outcome.ignored)}.")
        if outcome.context:
            notes.append(self._note(hook, outcome.context))
        halts = outcome.halts and f"The {hook} has ended the turn: {outcome.halts}"
        if halts and event in GUARD_EVENTS:
            raise Blocked(halts)
        if outcome.blocked and not (halts or total.halts):
            self._refuse(hook, outcome.blocked, notes)
        return HookOutcome(
            asks=(outcome.asks and f"The {hook} wants you to decide: {outcome.asks}") or total.asks,
            allows=total.allows or (outcome.allows and (hook.claude or event != "PreToolUse")),
            rewrite=total.rewrite if outcome.rewrite is None else outcome.rewrite,
            halts=total.halts or halts,
            result=total.result if outcome.result is None else outcome.result,
        )

    def _refuse(self, hook: Hook, reason: str, notes: list[Note]) -> None:
        text = f"The {hook} says: {reason}"
        hides_result = hook.dialect == "gemini:AfterTool"
        if hook.claude and hook.event in (*_ONLY_TOLD, *_AFTER_CALL) and not hides_result:
            self._session.notify(text)
            notes += [Note(text)] if hook.event in _AFTER_CALL else []
        elif hook.event not in CANNOT_REFUSE or (hook.claude and hook.event == "SubagentStop"):
            raise Refusal(text)

    def _note(self, hook: Hook, context: str) -> Note:
        """What a session starts with outlives compaction, until the hook runs again."""
        most = min(self._session.model.share(0.25), MOST_CONTEXT)
        if len(context) > most:
            self._session.notify(f"The output of the {hook} is cut to {most:,} characters.")
        key = hashlib.sha256(repr(hook.identity).encode()).hexdigest()[:12]
        text = f"From the user's {hook.event} hook:\n{shortened(context, most)}"
        return Note(text, f"hook:{key}" if hook.event == "SessionStart" else "")


def _once(hooks: Sequence[Hook]) -> list[Hook]:
    """A hook that is read in place and was also copied runs once."""
    kept: list[Hook] = []
    for hook in sorted(hooks, key=lambda it: not it.claude):
        twins = (it for it in kept if it.claude and it.identity == hook.identity)
        is_twin = any(it.folder == hook.folder or not (it.folder and hook.folder) for it in twins)
        kept += [hook] if hook.blocks_on_error or not is_twin else []
    return kept
