"""Reads what a server's error says. Each provider puts it somewhere else."""

import re
import time
from typing import Any

from ferrule.providers.http.client import HttpStatusError, decode

_NAMED_PAUSE = r"retrydelay\W+([\d.]+s)|(?:retry|try again) in ((?:[\d.]+(?:ms|h|m|s))+)"
_DURATION = r"(\d+(?:\.\d+)?)(ms|h|m|s)"
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3_600}


def failed_generation(error: Exception) -> str | None:
    """What the model wrote, if the server has refused a call of its own model's making."""
    body = getattr(error, "body", None)
    inner = body.get("error") if isinstance(body, dict) else None
    if isinstance(inner, dict) and inner.get("code") in ("tool_use_failed", "output_parse_failed"):
        return text if isinstance(text := inner.get("failed_generation"), str) else ""
    return None


def message_in(body: Any, depth: int = 0) -> str:
    if isinstance(body, list) and body and depth < 10:
        return message_in(body[0], depth + 1)
    if not isinstance(body, dict) or depth >= 10:
        text = str(body or "")
        return "a web page came back" if text.lstrip().startswith("<") else text
    if isinstance(place := body.get("loc"), list):
        return f"{'.'.join(map(str, place))}: {body.get('msg')}"
    inner = next((body[key] for key in ("error", "message", "detail") if body.get(key)), None)
    text = str(body) if inner is None else message_in(inner, depth + 1)
    # OpenRouter says only "Provider returned error", and keeps the cause apart.
    metadata = body.get("metadata")
    if isinstance(metadata, dict) and (raw := metadata.get("raw") or metadata.get("reasons")):
        cause = (decode(raw) or raw) if isinstance(raw, str) else raw
        return f"{text}: {message_in(cause, depth + 1)}"
    return text


def without_echo(body: Any, depth: int = 0) -> Any:
    if isinstance(body, list) and depth < 10:
        return [without_echo(item, depth + 1) for item in body]
    if isinstance(body, dict) and depth < 10:
        echoes = ("input", "failed_generation", "flagged_input")
        return {key: without_echo(it, depth + 1) for key, it in body.items() if key not in echoes}
    return body


def parameter_in(body: Any) -> str:
    inner = body.get("error", body) if isinstance(body, dict) else None
    named = inner.get("param") if isinstance(inner, dict) else None
    return f" '{named}'".lower() if isinstance(named, str) else ""


def pause_in(error: HttpStatusError, whole: str) -> float | None:
    if re.fullmatch(r"\d+(\.\d+)?", exact := error.headers.get("retry-after-ms", "").strip()):
        return float(exact) / 1_000
    if (told := _retry_after(error)) is not None:
        return told
    pauses = [
        sum(float(number) * _UNITS[unit] for number, unit in re.findall(_DURATION, "".join(named)))
        for named in re.findall(_NAMED_PAUSE, whole)
    ]
    return max(pauses, default=5.0 if "loading model" in whole else None)


def _retry_after(error: HttpStatusError) -> float | None:
    value = error.headers.get("retry-after", "").strip()
    if re.fullmatch(r"\d+(\.\d+)?", value):
        return float(value)
    from email.utils import mktime_tz, parsedate_tz

    date = parsedate_tz(value)
    return max(mktime_tz(date) - time.time(), 0) if date else None
