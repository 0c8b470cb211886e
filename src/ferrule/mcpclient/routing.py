"""The HTTP headers that repeat parts of a stateless request, so that proxies can route it."""

import base64
import re
from collections.abc import Callable

from ferrule.contracts.messages import Json
from ferrule.contracts.plain_json import table
from ferrule.mcpclient.schemas import subschemas

_MARK = "x-mcp-header"
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}


def routing_headers(request: Json, schema_of: Callable[[str], Json]) -> dict[str, str]:
    """`schema_of` gives the input schema of a tool, by its name."""
    method, params = request["method"], table(request, "params")
    headers = {"Mcp-Method": method}
    if method in _NAMED_BY:
        headers["Mcp-Name"] = _encoded(params[_NAMED_BY[method]])
    if method == "tools/call":
        for (*path, last), name in marked_arguments(schema_of(params["name"])).items():
            value = table(params, "arguments", *path).get(last)
            if isinstance(value, str | int | float):
                text = str(value).lower() if isinstance(value, bool) else str(value)
                headers[f"Mcp-Param-{name}"] = _encoded(text)
    return headers


def decoded(value: str) -> str:
    """What a header's value stands for. Raises `ValueError` if its base64 is malformed."""
    wrapped = re.fullmatch(r"=\?base64\?(.*)\?=", value := value.strip())
    return base64.b64decode(wrapped[1], validate=True).decode() if wrapped else value


def marked_arguments(schema: Json) -> dict[tuple[str, ...], str]:
    """The header of each argument that has one. Raises `ValueError` for a mark that is illegal."""
    found: dict[tuple[str, ...], str] = {}
    for place, inner in subschemas(schema):
        if _MARK not in inner:
            continue
        name = inner[_MARK]
        if not place or inner.get("type") not in ("string", "integer", "boolean"):
            raise ValueError(f"its {_MARK} is not on a string, integer or boolean property")
        if not (isinstance(name, str) and re.fullmatch(r"(?a)[\w!#$%&'*+.^`|~-]+", name)):
            raise ValueError(f"its {_MARK} is not the name of a header")
        if name.lower() in map(str.lower, found.values()):
            raise ValueError(f"it has the {_MARK} {name} twice")
        found[place] = name
    return found


def _encoded(text: str) -> str:
    is_plain = text.isascii() and text.isprintable() and text == text.strip()
    if is_plain and not re.fullmatch(r"=\?base64\?.*\?=", text):
        return text
    return f"=?base64?{base64.b64encode(text.encode()).decode()}?="
