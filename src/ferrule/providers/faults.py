"""Turns what went wrong on the wire into an error that names the cause and the fix."""

import re
import time
from typing import Any

from ferrule.contracts.errors import ContextOverflow, ModelError, ModelSetupError
from ferrule.contracts.text import one_line
from ferrule.providers.http.client import HttpStatusError
from ferrule.providers.http.transport import Dropped, Unreachable
from ferrule.providers.target import Address

WIRE_FAULTS = (HttpStatusError, Dropped, Unreachable)

_OVERFLOW = (
    r"exceed_context_size|context_length_exceeded|maximum (context|prompt) length"
    r"|(prompt|input) (is )?too long|exceeds? (the )?(available |model's |maximum )?context"
    r"|exceeds the maximum number of tokens|reduce the length of the messages|request_too_large"
    r"|context (length|size|window) (of only|has been exceeded|exceeded)|greater than the context"
    r"|longer than the model's context|longer than the maximum model length"
)
_WINDOW = (
    r"'n_ctx': (\d+)|(?:context|prompt) length (?:is|of only) (\d+)|> (\d+) maximum"
    r"|tokens allowed \((\d+)\)|(\d+) maximum context length|context size \((\d+)"
)
_NO_TOOLS = (
    r"does not support tools|enable-auto-tool-choice|requires --jinja|support tool use"
    r"|(tool|function)[ _](calling|use)\W* (is )?not (supported|enabled)"
)
_NO_MODEL = (
    r"model_not_found|model\b.{0,120}\b(not found|not exist)|(invalid|unknown|no such) model"
    r"|not a valid model"
)
_PASSING = r"overloaded|rate_limit|server_error|api_error|unavailable|timeout"


class Transient(ModelError):
    """Another try may work."""

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait


class NoToolSupport(ModelSetupError):
    """The server refuses `tools` for this model."""


def explain(error: Exception, address: Address, model: str, *, reached: bool) -> ModelError:
    if isinstance(error, HttpStatusError):
        return _refusal(error, address, model)
    if isinstance(error, Dropped):
        return Transient(f"The reply from {address.url} broke off: {error}.")
    cause = f"Cannot connect to {address.url}: {error}."
    if reached and not address.local:
        return Transient(cause)
    if not address.local:
        return ModelSetupError(f"{cause} Check the network, any proxy, and --base-url.")
    start = f" with `{address.service.start}`" if address.service.start else ""
    return ModelSetupError(
        f"{cause} Start the model server{start}, or give its address with --base-url."
    )


def _refusal(error: HttpStatusError, address: Address, model: str) -> ModelError:
    status, name = error.status, address.service.name
    whole = str(error.body)[:4_000].lower()
    words = _message(error.body)
    words = one_line(words.replace(address.key, "[key]") if address.key else words, 400)
    code = "an error" if status == 200 else f"HTTP {status}"
    said = f"({code}: {words.rstrip('.')})" if words else f"({code})"
    if status != 429 and (status == 413 or re.search(_OVERFLOW, whole)):
        size = re.search(_WINDOW, whole)
        return ContextOverflow(
            f"The request is longer than the window of {name}/{model} {said}.",
            int(size[size.lastindex or 0]) if size else None,
        )
    if status in (401, 403) or (status == 400 and re.search(r"(valid|incorrect) api.key", whole)):
        return ModelSetupError(_key_fault(address, said))
    if status == 402 or re.search(r"insufficient_quota|credit balance", whole):
        return ModelSetupError(f"The {name} account has no credit left {said}. Add some.")
    if re.search(_NO_TOOLS, whole):
        return NoToolSupport(
            f"{name}/{model} has no tool support {said}. Choose another model, or set "
            '"tool_mode": "prompted" for it in model_profiles.json.'
        )
    if status < 500 and (re.search(_NO_MODEL, whole) or (status == 404 and "model" in whole)):
        fix = f"Run `ollama pull {model}`, or" if name == "ollama" else "Check the name, or"
        return ModelSetupError(
            f"{name} has no model {model!r} {said}. {fix} pick one from `ferrule providers {name}`."
        )
    if status in (404, 405) or 300 <= status < 400:
        moved = error.headers.get("location")
        hint = f"It points to {one_line(moved)}" if moved else "Most addresses end in /v1"
        return ModelSetupError(f"{address.url} is no {name} API {said}. Check --base-url. {hint}.")
    if status in (408, 409, 429) or status >= 500 or (status == 200 and re.search(_PASSING, whole)):
        trouble = "is limiting requests" if status == 429 else "failed"
        loading = 5.0 if "loading model" in whole else None
        return Transient(f"{name} {trouble} {said}.", _retry_after(error) or loading)
    return ModelError(f"{name} refused the request {said}.")


def _key_fault(address: Address, said: str) -> str:
    name = address.service.name
    if address.key:
        return f"{name} refused the key in {address.key_origin} {said}. Set it to a valid key."
    variable = (*address.service.key_variables, "FERRULE_API_KEY")[0]
    return f"{name} needs a key {said}. Set {variable}."


def _message(body: Any) -> str:
    if isinstance(body, list) and body:
        return _message(body[0])
    if isinstance(body, dict):
        inner = next((body[key] for key in ("error", "message", "detail") if body.get(key)), None)
        return str(body) if inner is None else _message(inner)
    text = str(body or "")
    return "a web page came back" if text.lstrip().startswith("<") else text


def _retry_after(error: HttpStatusError) -> float | None:
    value = error.headers.get("retry-after", "").strip()
    if re.fullmatch(r"\d+(\.\d+)?", value):
        return float(value)
    from email.utils import mktime_tz, parsedate_tz

    date = parsedate_tz(value)
    return max(mktime_tz(date) - time.time(), 0) if date else None
