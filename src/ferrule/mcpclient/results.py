"""A server's content, as text and images for the model."""

import base64
import json
from collections.abc import Iterable

from msgspec.structs import replace

from ferrule.contracts.messages import Image, Json
from ferrule.contracts.tools import Output
from ferrule.mcpclient.limits import MAX_VALUES, was_cut

MAX_IMAGE_BYTES = 5 << 20
MAX_IMAGES = 8

_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def tool_output(result: Json) -> Output:
    content = list(result.get("content") or ())
    structured = result.get("structuredContent")
    if structured is not None and not any(_repeats(block, structured) for block in content):
        content.append({"type": "text", "text": json.dumps(structured, ensure_ascii=False)})
    return replace(content_output(content, is_error=bool(result.get("isError"))), data=structured)


def content_output(content: Iterable[Json], *, is_error: bool = False) -> Output:
    texts: list[str] = []
    images: list[Image] = []
    for part in map(_part, content):
        if isinstance(part, str):
            texts.append(part)
        elif len(images) < MAX_IMAGES:
            images.append(part)
        else:
            texts.append(f"[An image is left out: the limit is {MAX_IMAGES}.]")
    return Output("\n".join(texts) or ("[image]" if images else ""), is_error, tuple(images))


def _repeats(block: Json, structured: object) -> bool:
    """Most servers send structured content as text too, whole or as its only member."""
    members = list(structured.values()) if isinstance(structured, dict) else []
    forms = [structured, *members] if len(members) == 1 else [structured]
    text = block.get("text")
    if text is None or text in forms:
        return text is not None
    try:
        # Parsing a text of many values could take far more memory than the message did.
        return sum(map(text.count, ",[{")) <= MAX_VALUES and json.loads(text) in forms
    except (ValueError, RecursionError):
        return False


def _part(block: Json) -> str | Image:
    match block["type"]:
        case "text":
            return str(block["text"])
        case "resource_link":
            about = f": {block['description']}" if block.get("description") else ""
            return f"[Resource {block['uri']}, {block['name']}{about}]"
        case "resource" if block["resource"].get("text") is not None:
            return f"[Resource {block['resource']['uri']}]\n{block['resource']['text']}"
        case "resource":
            resource = block["resource"]
            return _binary(resource.get("mimeType") or "data", resource["blob"], resource["uri"])
    return _binary(block["mimeType"], block["data"], f"The {block['type']}")


def _binary(kind: str, encoded: str, what: str) -> str | Image:
    if was_cut(encoded):
        return f"[{what} is left out: it is above the limit of size.]"
    try:
        data = base64.b64decode(encoded)
    except ValueError:
        return f"[{what} is left out: it is not valid base64.]"
    if kind.startswith("text/"):
        return data.decode(errors="replace")
    if kind not in _IMAGE_TYPES or not data:
        return f"[{what} is left out: {len(data):,} bytes of {kind}.]"
    if len(data) > MAX_IMAGE_BYTES:
        return f"[{what} is left out: it is above the limit of {MAX_IMAGE_BYTES >> 20} MiB.]"
    return Image(kind, base64.b64encode(data).decode())
