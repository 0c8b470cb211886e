"""A call's output as an MCP result: whole as its server gave it, less secrets."""

import base64
from collections.abc import Callable
from contextlib import suppress

from ferrule.contracts.messages import Json
from ferrule.contracts.plain_json import table
from ferrule.contracts.text import encodable, map_texts
from ferrule.contracts.tools import Output
from ferrule.mcpclient import protocol
from ferrule.mcpclient.limits import was_cut
from ferrule.mcpclient.peer import RpcError
from ferrule.mcpclient.results import tool_output

Redact = Callable[[str], str]

_OF_THE_CONNECTION = ("resultType", "ttlMs", "cacheScope")
_TOO_LARGE = "[Binary content is left out: it is above the limit of size.]"


def text_result(text: str, *, is_error: bool = False) -> Json:
    return {"content": [{"type": "text", "text": text}], "isError": is_error}


def tool_result(output: Output, redact: Redact) -> Json:
    """A result that a hook has replaced, or that never came, has only its text."""
    if output.original is None:
        return text_result(_text_of(output), is_error=output.is_error)
    result = _passed_on(output.original, "content", redact)
    if output.text.endswith("]"):  # Ferrule may have added a remark, such as of a refused host.
        _, is_theirs, ours = output.text.partition(redact(tool_output(output.original).text) + "\n")
        result["content"] += [{"type": "text", "text": ours}] if is_theirs else []
    return result


def other_result(output: Output, key: str, redact: Redact) -> Json:
    """Of a prompt or a resource, whose content is under `key`. These fail as protocol errors."""
    if output.original is None or output.is_error:
        code = protocol.INVALID_PARAMS if output.is_error else protocol.INTERNAL_ERROR
        raise RpcError(code, _text_of(output))
    return _passed_on(output.original, key, redact)


def redacted_bytes(data: bytes, redact: Redact) -> bytes:
    """What is not UTF-8 stays as it is."""
    with suppress(UnicodeDecodeError):
        return redact(data.decode()).encode()
    return data


def _text_of(output: Output) -> str:
    fix = output.denied[0].fix if output.denied else ""
    if fix.startswith("--"):
        fix = f"ferrule mcp serve {fix}"
    return f"{output.text} The user can allow it with `{fix}`." if fix else output.text


def _passed_on(result: Json, key: str, redact: Redact) -> Json:
    rest = {k: v for k, v in result.items() if k != key and k not in _OF_THE_CONNECTION}
    if protocol.SERVER_KEY in (meta := table(rest, "_meta")):
        rest["_meta"] = {k: v for k, v in meta.items() if k != protocol.SERVER_KEY}
    content = [_clean(table(it), redact) for it in result.get(key) or ()]
    return {key: content, **map_texts(lambda it: redact(encodable(it)), rest)}


def _clean(part: Json, redact: Redact) -> Json:
    """A block, a message or a resource. Base64 is redacted as what it stands for."""
    clean: Json = {}
    for key, value in part.items():
        if key in ("data", "blob") and isinstance(value, str):
            if was_cut(value):
                return {"uri": part["uri"], "text": _TOO_LARGE} if "uri" in part else _note()
            clean[key] = _clean_base64(value, redact)
        elif key in ("content", "resource") and isinstance(value, dict):
            clean[key] = _clean(value, redact)
        else:
            clean[key] = map_texts(lambda it: redact(encodable(it)), value)
    return clean


def _clean_base64(encoded: str, redact: Redact) -> str:
    try:
        data = base64.b64decode(encoded)
    except ValueError:
        return redact(encodable(encoded))
    clean = redacted_bytes(data, redact)
    return encoded if clean == data else base64.b64encode(clean).decode()


def _note() -> Json:
    return {"type": "text", "text": _TOO_LARGE}
