"""Ferrule: a terminal agent for any number of skills and MCP servers.

Only the names in `__all__` are public. Each is imported when it is first used, and
`__init__.pyi` gives their types.
"""

__version__ = "0.1.0"

_HOMES = {
    "Asked": "contracts.events",
    "Event": "contracts.events",
    "FerruleError": "contracts.errors",
    "Notice": "contracts.events",
    "Question": "contracts.events",
    "Session": "api",
    "TextDelta": "contracts.events",
    "ToolFinished": "contracts.events",
    "ToolStarted": "contracts.events",
    "TurnEnded": "contracts.events",
    "open_session": "api",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'ferrule' has no attribute {name!r}")
    from importlib import import_module

    globals()[name] = getattr(import_module(f"ferrule.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
