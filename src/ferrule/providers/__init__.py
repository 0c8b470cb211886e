"""Models: choosing one, speaking its wire format, and helping the weak ones."""

from collections.abc import Callable

from ferrule.config import Config
from ferrule.contracts.blocks import TableBlock
from ferrule.contracts.extension import Finding
from ferrule.contracts.models import ModelInfo, ProviderState
from ferrule.providers.choose import open_provider

__all__ = ["check_model", "open_provider", "states_table", "survey"]


async def survey(
    config: Config,
    warn: Callable[[str], None] = lambda text: None,
    only: str | None = None,
    *,
    hosted: bool = False,
) -> list[ProviderState]:
    """Each provider's state. It asks local servers, the provider in use, and `only`.

    With `hosted`, it also asks each hosted provider whose key is set.
    """
    from ferrule.providers import states

    return await states.survey(config, warn, only, hosted)


def states_table(found: list[ProviderState]) -> TableBlock:
    from ferrule.providers import states

    return states.states_table(found)


async def check_model(config: Config, model: ModelInfo) -> Finding:
    """The line of `ferrule doctor` on the model in use."""
    from ferrule.providers import states

    return await states.check_model(config, model)
