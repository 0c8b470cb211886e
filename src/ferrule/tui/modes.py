"""The modes that shift+tab goes through."""

from ferrule.app import SessionState
from ferrule.contracts.operations import UNSHOWN, Command, Configure, Operation

PLAN_STATUS = "plan"
MEANINGS = {
    "auto": "sandboxed commands run unasked",
    "plan": "nothing changes until you accept a plan",
}


def mode_of(state: SessionState) -> str:
    is_planning = any(it.key == PLAN_STATUS and it.text for it in state.statuses)
    return "plan" if is_planning else state.spec.perms


def to_next_mode(state: SessionState) -> list[Operation]:
    ask, plan = Configure(perms="ask"), Command("/plan on", UNSHOWN)
    match mode_of(state):
        case "ask":
            return [Configure(perms="auto")]
        case "auto":
            # Auto may only have been on the way, so an accepted plan must not run under it.
            return [ask, plan]
        case "plan":
            return [ask, Command("/plan off", UNSHOWN)]
    return [plan]
