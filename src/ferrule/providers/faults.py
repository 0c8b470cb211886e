"""Turns what went wrong on the wire into an error that names the cause and the fix."""

import re

from ferrule.contracts.advice import Fix
from ferrule.contracts.errors import (
    ContextOverflow,
    Declined,
    ModelError,
    ModelSetupError,
    Unavailable,
)
from ferrule.contracts.text import one_line
from ferrule.providers.error_bodies import message_in, parameter_in, pause_in, without_echo
from ferrule.providers.http.client import HttpStatusError
from ferrule.providers.http.transport import Dropped, Unreachable
from ferrule.providers.target import ModelAddress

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
_POLICY = (
    r"(content|usage|cyber|bio|safety|misalignment)[_ ]polic|content_filter|content management"
    r"|guardrail|moderation|flagged|content exists risk|prohibited_content|safety system"
    r"|request blocked|data_inspection_failed|invalid_prompt|violates usage"
)
_BAD_KEY = r"(valid|incorrect) api.key"
_REJECTED_WITH_ANY_STATUS = r"support image input|image input is not supported|item with id"
_SPEND_CAP = r"spend(ing)?[_ ]limit|api usage limits|key limit exceeded"
_DAILY = r"per.?day|daily (quota|limit)"
_PLAN_LIMIT = r"too large.{0,300}tokens per min.{0,40}limit (\d{3,9}), requested"


class Transient(ModelError):
    """Another try may work."""

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait


class Rejected(ModelError):
    """The server will not take the request as it is. It may take it in another form."""

    def __init__(self, message: str, words: str) -> None:
        super().__init__(message)
        self.words = words


class LowBalance(Rejected, ModelSetupError):
    pass


class ServerDown(Unavailable, ModelSetupError):
    pass


class NoCredit(Unavailable, ModelSetupError):
    pass


class PlanLimit(ContextOverflow):
    """One request is more than the user's plan allows in a minute."""

    def __init__(self, message: str, limit: int) -> None:
        super().__init__(message)
        self.limit = limit


class NoToolSupport(ModelSetupError):
    """The server refuses `tools` for this model."""


def declined(name: str, words: str) -> Declined:
    return Declined(
        f"{name} declined to answer ({one_line(words, 600).rstrip('.')}). Put the request in other "
        "words, with /rewind to take the old ones back, or choose another model with /model."
    )


def explain(error: Exception, address: ModelAddress, model: str, *, reached: bool) -> ModelError:
    if isinstance(error, HttpStatusError):
        return _refusal(error, address, model)
    if isinstance(error, Dropped):
        return Transient(f"The reply from {address.url} broke off: {error}.")
    cause = f"Cannot connect to {address.url}: {error}."
    if reached and not address.local:
        return Transient(cause)
    if not address.local:
        return ServerDown(
            f"{cause} Check the network, any proxy, and {Fix('setting', 'base_url')}."
        )
    start = f" with `{address.service.start}`" if address.service.start else ""
    return ServerDown(
        f"{cause} Start the model server{start}, or give its address with "
        f"{Fix('setting', 'base_url')}."
    )


def _refusal(error: HttpStatusError, address: ModelAddress, model: str) -> ModelError:
    status, name = error.status, address.service.name
    words = message_in(error.body)[:4_000]
    if address.key:
        # A local server's key is often one letter or a word, which other words may hold.
        key = re.escape(address.key)
        words = re.sub(key if len(address.key) >= 8 else rf"\b{key}\b", "[key]", words)
    # A refusal may quote the request, whose own words must decide nothing.
    whole = f"{words} {without_echo(error.body)}"[:8_000].lower()
    code = "an error" if status == 200 else f"HTTP {status}"
    said = f"({code}: {one_line(words, 400).rstrip('.')})" if words else f"({code})"
    if status in (200, 400, 403, 422, 451) and re.search(_POLICY, whole):
        return declined(f"{name}/{model}", words or code)
    fault = _limit(status, whole, f"{name}/{model}", said) or _setup(
        error, whole, address, model, said
    )
    if fault:
        return fault
    told = error.headers.get("x-should-retry")
    passing = (
        status in (408, 409, 429) or status >= 500 or (status == 200 and re.search(_PASSING, whole))
    )
    if not passing and told != "true":
        return Rejected(
            f"{name} refused the request {said}.", words.lower() + parameter_in(error.body)
        )
    trouble = f"{name} {'is limiting requests' if status == 429 else 'failed'} {said}."
    if told == "false":
        return Unavailable(f"{trouble} It says that another try would not help.")
    return Transient(trouble, pause_in(error, whole))


def _limit(status: int, whole: str, model: str, said: str) -> ModelError | None:
    """A limit of the model or of the account, which waiting a moment does not lift."""
    name = model.partition("/")[0]
    if plan := re.search(_PLAN_LIMIT, whole):
        return PlanLimit(
            f"Your {name} plan allows {int(plan[1]):,} tokens a minute for {model}, and this "
            "request alone has more. Raise the plan's limit, or set FERRULE_PROMPT=tiny.",
            int(plan[1]),
        )
    if status != 429 and (status == 413 or re.search(_OVERFLOW, whole)):
        size = re.search(_WINDOW, whole)
        return ContextOverflow(
            f"The request is longer than the window of {model} {said}.",
            int(size[size.lastindex or 0]) if size else None,
        )
    if "can only afford" in whole:
        return LowBalance(f"The {name} account has too little credit {said}. Add some.", whole)
    if status == 402 or re.search(r"insufficient_quota|credit balance", whole):
        return NoCredit(f"The {name} account has no credit left {said}. Add some.")
    if re.search(_SPEND_CAP, whole):
        return NoCredit(f"The {name} account has reached its spend limit {said}. Raise it there.")
    if status == 429 and re.search(_DAILY, whole):
        return Unavailable(f"The daily quota for {model} is used up {said}. Use another model.")
    return None


def _setup(
    error: HttpStatusError, whole: str, address: ModelAddress, model: str, said: str
) -> ModelError | None:
    status, name = error.status, address.service.name
    about_key = not address.key or re.search(r"api.?key|\bkey\b|token|credential|authenti", whole)
    if status == 401 or (status == 403 and about_key) or re.search(_BAD_KEY, whole):
        return ModelSetupError(_key_fault(address, said))
    if status == 403:
        return ModelSetupError(f"{name} does not allow this request {said}.")
    if re.search(_NO_TOOLS, whole):
        return NoToolSupport(
            f"{name}/{model} has no tool support {said}. Choose another model, or set "
            '"tool_mode": "prompted" for it in model_profiles.json.'
        )
    if re.search(_REJECTED_WITH_ANY_STATUS, whole):
        return Rejected(f"{name} refused the request {said}.", said.lower())
    if status < 500 and (re.search(_NO_MODEL, whole) or (status == 404 and "model" in whole)):
        fix = f"Run `ollama pull {model}`, or" if name == "ollama" else "Check the name, or"
        return ModelSetupError(
            f"{name} has no model {model!r} {said}. {fix} pick one from `ferrule providers {name}`."
        )
    if status in (404, 405) or 300 <= status < 400:
        moved = error.headers.get("location")
        hint = f"It points to {one_line(moved)}" if moved else "Most addresses end in /v1"
        return ModelSetupError(
            f"{address.url} is no {name} API {said}. Check {Fix('setting', 'base_url')}. {hint}."
        )
    return None


def _key_fault(address: ModelAddress, said: str) -> str:
    name = address.service.name
    if address.key:
        return f"{name} refused the key in {address.key_origin} {said}. Set it to a valid key."
    variable = (*address.service.key_variables, "FERRULE_API_KEY")[0]
    return f"{name} needs a key {said}. Set {variable}."
