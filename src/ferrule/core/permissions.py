"""Whether a call may run: by the agent's rights, the policy, an extension or the user."""

from collections.abc import Awaitable, Callable, Sequence

from ferrule.contracts.advice import Fix
from ferrule.contracts.blocks import Block, TextBlock
from ferrule.contracts.effects import CallServer, Effect, only_reads
from ferrule.contracts.errors import Denied
from ferrule.contracts.events import Choice, Question
from ferrule.contracts.extension import Extension
from ferrule.contracts.operations import Answer
from ferrule.contracts.tools import Call
from ferrule.core.agent import Agent
from ferrule.policy import Policy

Ask = Callable[[Question], Awaitable[Answer | None]]

_SWITCH = Choice("s", "Yes, and switch this project to auto: sandboxed commands run unasked")


class Permissions:
    """Judges calls, and asks the user where needed. A check that fails raises `Refusal`."""

    def __init__(
        self, policy: Policy, agent: Agent, extensions: Sequence[Extension], ask: Ask
    ) -> None:
        self._policy = policy
        self._agent = agent
        self._extensions = extensions
        self._ask = ask

    def check_tool(self, call: Call) -> None:
        spec, gate = self._agent.spec, call.tool.gate
        if call.tool.held:
            raise Denied(f"{call.label} is held: {call.tool.held}")
        if not spec.has_tool(call.tool.name):
            raise self._narrowed(f"this agent may not use {call.label}.")
        if gate > spec.gate:
            reason = f"{call.label} needs gate {gate}, and the gate is {spec.gate}."
            if gate <= self._agent.own_spec.gate:
                raise self._narrowed(reason)
            raise Denied(reason, str(Fix("gate", gate)))

    async def check_effects(
        self, call: Call, effects: Sequence[Effect], title: str, preview: tuple[Block, ...]
    ) -> None:
        spec = self._agent.spec
        if spec.read_only and not _only_reads(call, effects):
            raise self._narrowed("this agent may only read, search and run read-only commands.")
        decision = self._policy.decide(effects, spec, call)
        if decision.verdict == "allow":
            return
        if decision.verdict == "deny":
            raise Denied(f"{decision.reason}.", decision.fix)
        always = [Choice("a", f"Always allow {decision.always}")] if decision.always else []
        switch = [_SWITCH] if decision.offers_auto else []
        question = Question(
            "permission",
            f"{call.label}: {decision.reason}",
            preview or ((TextBlock(title),) if title else ()),
            (Choice("y", "Yes, once"), *always, *switch, Choice("n", "No")),
            user_only=decision.user_only,
            call_id=call.id,
        )
        allowed = [await extension.on_ask(call, question) for extension in self._extensions]
        if any(allowed) and not decision.user_only:
            return
        answer = await self._ask(question)
        if answer is None:
            reason = f"{decision.reason}; that needs approval, and nobody can be asked."
            raise Denied(reason, decision.fix)
        if answer.choice == "n":
            raise Denied(f"the user said no{f': {answer.text}' if answer.text else '.'}")
        if answer.choice == "a":
            self._policy.remember(decision)
        if answer.choice == _SWITCH.key:
            self._policy.remember_auto()
            self._agent.switch_to_auto()

    def _narrowed(self, reason: str) -> Denied:
        return Denied(" ".join([reason, *(it.reason for it in self._agent.limits())]).strip())


def _only_reads(call: Call, effects: Sequence[Effect]) -> bool:
    """Where effects do not tell, the tool's gate does: a server's `read` grant has gate 0."""
    telling = [effect for effect in effects if not isinstance(effect, CallServer)]
    return all(map(only_reads, telling)) and (bool(telling) or call.tool.gate == 0)
