"""Reads JSON that somebody else wrote. A value of the wrong type counts as absent."""

from ferrule.contracts.messages import Json


def table(value: object, *keys: str) -> Json:
    """The object under these keys, or an empty one."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def texts(value: object) -> list[str]:
    """A list's strings, or a lone one."""
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, str)]


def objects(value: object) -> list[Json]:
    return [it for it in value if isinstance(it, dict)] if isinstance(value, list) else []
