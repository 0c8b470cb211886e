"""Reads `config.toml`. A restriction that would not take effect stops Ferrule."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ferrule.config.files import Warn, closest, merge_fault, read_text, unknown_key
from ferrule.config.places import Places
from ferrule.config.settings import Settings
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.setup import VERDICTS, Verdict

RESTRICTIONS = (
    *("gate", "sandbox", "sandbox_net", "bare", "deny", "ask"),
    *("script_tools", "subagents", "harness", "schedule", "max_cost"),
)
"""The settings whose defaults allow more than one of their other values."""

Check = Callable[[str, Any, str], Any]
"""Takes a setting's name, what was written and where. Gives its value, or raises."""


def read_settings(path: Path, check: Check, warn: Warn) -> dict[str, Any]:
    if not path.exists():
        return {}
    values: dict[str, Any] = {}
    for tables, key, raw, where in _entries(path):
        name = _name(key)
        if tables:
            if meant := _restriction(name) or _restriction(_name("_".join([*tables, key]))):
                raise FerruleError(
                    f"{where}: {key} is under [{'.'.join(tables)}], where it has no effect. "
                    f"Write `{meant} = …` at the top of the file, above every [heading]."
                )
            if name in Settings.__struct_fields__:
                warn(f"{where}: {key} is ignored. Move it above the heading [{tables[0]}].")
        elif name in Settings.__struct_fields__:
            try:
                value = check(name, raw, f"{where}: {key}")
                if values.setdefault(name, value) != value:
                    raise FerruleError(f"{where}: {name} is given twice, in two spellings.")
            except FerruleError as error:
                if name in RESTRICTIONS:
                    raise
                warn(f"{error} It is ignored.")
        elif not isinstance(raw, dict) and (meant := _restriction(name)):
            raise FerruleError(f"{where}: there is no setting {key!r}. Did you mean {meant!r}?")
        else:
            warn(f"{where}: {unknown_key(key, Settings.__struct_fields__)}")
    return values


def project_lists(path: Path) -> Iterator[tuple[Verdict, object]]:
    """The lists of rules in a project's file, under whatever heading they stand."""
    for _, key, raw, where in _entries(path):
        if verdict := next((it for it in VERDICTS if it == _name(key)), None):
            yield verdict, raw
        elif closest(_name(key), ("deny", "denied"), 0.75):
            raise FerruleError(f"{where}: there is no setting {key!r}. Did you mean 'deny'?")


def check_project_settings(places: Places, settings: Settings, warn: Warn) -> None:
    """Only rules are read from a project's file. Whoever relies on another limit is stopped."""
    paths = (places.borrowed(it / ".ferrule/config.toml") for it in places.layers())
    try:
        entries = [it for path in paths if path.exists() for it in _entries(places.contained(path))]
    except FerruleError:
        return
    gate = settings.gate if settings.gate is not None else 3 if settings.perms == "yolo" else 2
    stricter = {
        "gate": [str(lower) for lower in range(gate)],
        "sandbox": ["strict"] if settings.sandbox != "strict" else [],
        "sandbox_net": ["false", "off", "no", "0"] if settings.sandbox_net else [],
    }
    for _, key, raw, where in entries:
        if (value := str(raw).strip().lower()) in stricter.get(_name(key), ()):
            raise FerruleError(
                f"{where}: {key} would not hold, because a project can set only rules. "
                f"Set FERRULE_{_name(key).upper()}={value}, or move the line to "
                f"{places.config}/config.toml."
            )
        if _name(key) not in VERDICTS and not isinstance(raw, dict):
            warn(
                f"{where}: {key} in a project's config.toml is not read, so that a repository "
                f"cannot change your settings. Put it in {places.config}/config.toml."
            )


def _name(key: str) -> str:
    return re.sub(r"[- .]|(?<=[a-z])(?=[A-Z])", "_", key.strip()).lower().removeprefix("ferrule_")


def _restriction(name: str) -> str | None:
    """The restriction that a key is, or is most likely a slip for."""
    if (close := closest(name, Settings.__struct_fields__, 0.72)) in RESTRICTIONS:
        return close
    return "gate" if "gate" in name.split("_") else None


def _entries(path: Path) -> Iterator[tuple[tuple[str, ...], str, Any, str]]:
    """Each key at any depth: the tables around it, its name, its value, and its place."""
    import tomllib

    text = read_text(path)
    try:
        pending: list[tuple[tuple[str, ...], Any, int]] = [((), tomllib.loads(text), 0)]
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise FerruleError(_syntax_fault(path, text, str(error))) from None
    mentions: dict[str, list[int]] = {}
    for number, written in enumerate(text.split("\n"), 1):
        keys = written if written.lstrip().startswith("[") else written.rpartition("=")[0]
        for word in re.findall(r"[\w-]+", keys.partition("#")[0]):
            mentions.setdefault(word, []).append(number)
    for tables, table, start in pending:
        for key, value in table.items():
            line = next((it for it in mentions.get(key, ()) if it >= start), max(start, 1))
            yield tables, key, value, f"{path}, line {line}"
            inner = value if isinstance(value, list) else [value]
            pending += [((*tables, key), it, line) for it in inner if isinstance(it, dict)]


def _syntax_fault(path: Path, text: str, message: str) -> str:
    if conflict := merge_fault(text, path):
        return conflict
    at = re.search(r"at line (\d+)", message)
    line = int(at[1]) if at else text.rstrip().count("\n") + 1
    key = re.match(r"\s*\[*([\w.-]*)", text.split("\n")[line - 1][:80])
    name = key[1] if key and key[1] else "it"
    if "overwrite" in message or "twice" in message:
        cause = f"{name} is given twice. Keep one"
    elif message.startswith("Invalid value"):
        cause = f"the value of {name} must be text in straight quotes, a number, true or false"
    else:
        cause = 'write each setting as name = "value", and close each quote and bracket'
    return f"{path}, line {line}: not valid TOML: {cause}."
