"""How hard a model thinks: the levels that it takes, and each provider's words for them."""

import re

from ferrule.contracts.agent import Effort
from ferrule.contracts.messages import Json
from ferrule.providers.target import ModelTarget

LEVELS = ("off", "minimal", "low", "medium", "high", "xhigh", "max")
"""`on` is one more, for a model that has only a switch or for the level that it picks itself."""

_SWITCH = "off on"
_MAKERS = (
    (r"claude-(haiku-[5-9]|opus-4[-.][78])", "off low medium high xhigh max"),
    (r"claude-(opus|sonnet)-5(?![-.]\d\b)", "off low medium high xhigh max"),
    (r"claude-\w+-4[-.]6", "off low medium high max"),
    (r"claude-(3|\w+-4)", "off low medium high"),
    (r"claude", "low medium high xhigh max"),
    (r"gpt-oss|^o\d", "low medium high"),
    (r"^(gpt-[34]|chatgpt)|^gpt-.*chat", ""),
    (r"^gpt-5(?!\.)", "minimal low medium high"),
    (r"^gpt-5\.1", "off low medium high"),
    (r"^gpt-5\.[2-5]", "off low medium high xhigh"),
    (r"^gpt-.*astra", "low medium high xhigh max"),
    (r"^gpt-", "off low medium high xhigh max"),
    (r"gemini-2\.5-flash", "off low medium high"),
    (r"gemini-3(\.[1-6])?-flash", "minimal low medium high"),
    (r"gemini", "low medium high"),
    (r"mistral-large-[4-9]\b", "low medium high"),
    (r"grok-(build|code|4\.20|4-|4$)", ""),
    (r"grok-4\.3", "off low medium high"),
    (r"grok-(3|4\.5)", "low medium high"),
    (r"grok", "low medium high xhigh"),
)
"""A first guess, by the first pattern that fits the model's name. A refusal corrects it."""
_SERVICES = {
    "openrouter": " ".join(LEVELS),
    "deepseek": "off low high max",
    "mistral": "off high",
    "lmstudio": "off low medium high",
    "anthropic": "off low medium high",
    "openai": "off low medium high",
}


def accepted(target: ModelTarget) -> tuple[str, ...]:
    service, known = target.service, _makers_levels(target)
    for told in (target.quirks.efforts, target.facts.efforts):
        if told is not None:
            return told
    if service.wire == "ollama" and not target.facts.thinks:
        return ("off",)  # Asking a model to think is an error if it cannot.
    if known is None or service.name == "openrouter":
        known = _SERVICES.get(service.name, _SWITCH)
    return tuple(known.split())


def _makers_levels(target: ModelTarget) -> str | None:
    name = target.model.lower().rpartition("/")[2]
    return next((levels for pattern, levels in _MAKERS if re.search(pattern, name)), None)


def level_for(target: ModelTarget, effort: Effort | None) -> str | None:
    """The nearest level that the model takes, or None if nothing is to be said about it."""
    asked = effort or target.profile.reasoning
    if asked is None:
        return None
    levels = accepted(target)
    if asked in levels:
        return asked
    thinking = [level for level in levels if level != "off"]
    if "on" in thinking or (thinking and asked == "on" and target.service.wire == "anthropic"):
        return "on"
    place, usual = LEVELS.index("medium" if asked == "on" else asked), LEVELS.index("high")
    return min(
        thinking,
        key=lambda level: (abs(LEVELS.index(level) - place), abs(LEVELS.index(level) - usual)),
        default=None,
    )


def thinks_on_budget(target: ModelTarget, level: str | None) -> bool:
    """Claude before 4.6 is given a number of tokens to think in, and no level."""
    if target.service.wire != "anthropic" or level in (None, "off"):
        return False
    if target.facts.thinks is not None:
        return not target.facts.thinks
    return "max" not in (_makers_levels(target) or "")


def effort_fields(target: ModelTarget, effort: Effort | None) -> Json:
    """For every format but Anthropic's, where they depend on the rest of the request."""
    level, service = level_for(target, effort), target.service
    if level is None:
        return {}
    thinks, word = level != "off", {"off": "none", "on": "default"}.get(level, level)
    if service.wire == "responses":
        return {"reasoning": {"effort": word, "summary": "auto"} if thinks else {"effort": word}}
    if service.wire == "ollama":
        return {"think": thinks if level in ("off", "on") else level}
    if service.name == "deepseek":
        switch = {"thinking": {"type": "enabled" if thinks else "disabled"}}
        return switch | {"reasoning_effort": word} if thinks else switch
    if service.name in ("openrouter", "together") and level in ("off", "on"):
        return {"reasoning": {"enabled": thinks}}
    if service.name == "openrouter":
        return {"reasoning": {"effort": word}}
    if not service.hosted and "on" in accepted(target):
        return {"chat_template_kwargs": {"enable_thinking": thinks}}
    return {"reasoning_effort": word}
