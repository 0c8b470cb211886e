"""Makes a call of loading a skill or a command file, when it is not the model that asks."""

from collections.abc import Awaitable, Callable

from ferrule.contracts.effects import UseSkill
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.events import Caller
from ferrule.contracts.extension import SessionContext
from ferrule.contracts.tools import Output, PreparedCall, Tool


async def use_skill(
    session: SessionContext, name: str, caller: Caller, load: Callable[[], Awaitable[Output]]
) -> Output:
    """Runs `load` if rules and hooks allow `load_skill` with this id. Else `FerruleError`."""
    prepared = PreparedCall(name, load, (UseSkill(name),))
    tool = Tool("load_skill", "", {}, lambda _: prepared, aliases=("skill_load",))
    output = await session.call_tool(tool, {"id": name}, caller, whole=True)
    if output.is_error:
        raise FerruleError(output.denied[0].explain(name) if output.denied else output.text)
    return output
