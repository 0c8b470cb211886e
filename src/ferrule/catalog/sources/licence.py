"""The licence file that is nearest to a skill or plugin."""

import posixpath
from contextlib import suppress

from ferrule.catalog.sources.origin import Origin, join
from ferrule.contracts.errors import FerruleError


async def licence_in(origin: Origin, folder: str, *, above: bool) -> str:
    """The first line of the folder's own, or with `above` of the nearest one further up."""
    way_up = ""
    while not (found := await _first_line(origin, folder)) and above and folder:
        folder, way_up = posixpath.dirname(folder), f"{way_up}../"
    return f"{found[1]} (see {way_up}{found[0]})" if found else ""


async def _first_line(origin: Origin, folder: str) -> tuple[str, str] | None:
    for name in origin.names(folder):
        if name.upper().startswith(("LICENSE", "LICENCE", "COPYING")):
            if (path := join(folder, name)) not in origin.parsed:
                with suppress(FerruleError, OSError):
                    origin.parsed[path] = await origin.text(path, "")
            if isinstance(text := origin.parsed.get(path), str):
                return name, text.strip().partition("\n")[0].strip("# ")[:80]
    return None
