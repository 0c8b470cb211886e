"""Resolves settings: a flag beats a variable, which beats `config.toml`."""

import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import msgspec

from ferrule.config.places import Places, with_nullray_fallback
from ferrule.config.settings import Settings
from ferrule.config.settings_file import check_project_settings, read_settings
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.setup import WrittenRule, split_list
from ferrule.contracts.text import SWITCHES, encodable

_KINDS: dict[str, Any] = Settings.__annotations__
_POSITIVE = ("embedded_idle", "max_steps", "max_cost", "timeout", "ollama_num_ctx")
_EXPECTED = {bool: "1 or 0", int: "a whole number", float: "a number", str: "text"}


class Config(msgspec.Struct, frozen=True):
    """All that a session knows of its surroundings. Nothing else reads `os.environ`."""

    settings: Settings
    places: Places
    env: Mapping[str, str]
    warnings: tuple[str, ...] = ()
    flags: frozenset[str] = frozenset()
    """The settings that were given as flags. On a resume, they beat what the session was told."""
    stored_model: str | None = None
    """The model that `config.toml` names, whatever beats it."""
    given: Mapping[str, Any] = {}
    """The flags, as they were given."""
    restrictions: tuple[WrittenRule, ...] = ()
    """The deny and ask rules of a project, for work that is done in a scratch folder for it."""

    def is_default(self, name: str) -> bool:
        """Whether no flag, variable or file has set it to anything."""
        is_given = name in self.flags or _variable(name, self.env) in self.env
        return not is_given and getattr(self.settings, name) == getattr(Settings(), name)

    def as_defaults(self) -> "Config":
        """For a session that is resumed later: the flags were not given with it in mind."""
        return msgspec.structs.replace(self, flags=frozenset())

    def afresh(self, workspace: Path) -> "Config":
        """For a long-running process: the same flags, and all else as the files say now."""
        return msgspec.structs.replace(
            load_config(workspace, self.given, self.env), flags=self.flags
        )

    def moved_to(self, workspace: Path) -> "Config":
        """The same settings in another workspace, which is given by its real path."""
        return msgspec.structs.replace(self, places=Places.of(workspace, self.env))

    def changed(self, **settings: Any) -> "Config":
        """A copy with other values for some settings, which are checked like flags."""
        checked = {name: _convert(name, value, name) for name, value in settings.items()}
        return msgspec.structs.replace(
            self, settings=msgspec.structs.replace(self.settings, **checked)
        )


def load_config(
    workspace: str | Path | None = None,
    flags: Mapping[str, Any] | None = None,
    env: Mapping[str, str] | None = None,
) -> Config:
    """`flags` maps setting names to values, where None means that the flag was not given."""
    env = dict(os.environ if env is None else env)
    places = Places.of(_workspace(workspace or env.get(_variable("workspace", env)) or "."), env)
    warnings = list(_misplaced(places))
    values = read_settings(places.user_file("config.toml"), _convert, warnings.append)
    stored_model = values.get("model")
    for name in _KINDS:
        flag = (flags or {}).get(name)
        variable = _variable(name, env)
        text = env.get(variable, "").strip()
        # A repository can set variables, through direnv or a task runner.
        if name == "api_key_command" and (text or flag):
            warnings.append(f"{name} is ignored, except in {places.config}/config.toml.")
            continue
        if text and (flag is None or get_origin(_KINDS[name]) is tuple):
            value = _convert(name, text, variable)
            values[name] = value + values.get(name, ()) if name in ("deny", "ask") else value
        if flag is not None:
            # A repeatable flag adds to the list that is in force.
            value = _convert(name, flag, "--" + name.replace("_", "-"))
            values[name] = value + values.get(name, ()) if isinstance(value, tuple) else value
    if values.get("api_key"):
        values.pop("api_key_command", None)
    check_project_settings(places, Settings(**values), warnings.append)
    given = frozenset(name for name, value in (flags or {}).items() if value is not None)
    return Config(
        Settings(**values), places, env, tuple(warnings), given, stored_model, flags or {}
    )


def _workspace(given: str | Path) -> Path:
    try:
        folder = os.path.realpath(os.path.expanduser(given))  # noqa: PTH111 (it never raises)
    except FileNotFoundError:
        raise FerruleError("The current folder has been deleted. Change to another.") from None
    if not Path(folder).is_dir():
        raise FerruleError(f"The workspace {given} is not a folder. Name one with --workspace.")
    return Path(folder)


def _misplaced(places: Places) -> Iterator[str]:
    """What people expect a project to hold, because the config folder does."""
    folder = places.workspace / ".ferrule"
    if os.path.lexists(folder / "skills"):
        yield f"{folder}/skills is not read. A project's skills go in .agents/skills."


def misspelt_variables(env: Mapping[str, str]) -> Iterator[str]:
    """Only near misses, since hooks and scripts may have variables of their own."""
    import difflib

    for variable in env:
        name = variable.removeprefix("FERRULE_").lower()
        if variable.startswith("FERRULE_") and name not in _KINDS:
            for close in difflib.get_close_matches(name, _KINDS, n=1, cutoff=0.8):
                yield f"{variable} is no setting. Did you mean FERRULE_{close.upper()}?"


def _variable(name: str, env: Mapping[str, str]) -> str:
    return with_nullray_fallback(lambda brand: f"{brand}_{name}".upper(), env.__contains__)


def _convert(name: str, raw: Any, origin: str) -> Any:
    if name not in _KINDS:
        raise FerruleError(f"There is no setting {name!r}.")
    kind, value = _KINDS[name], raw
    if isinstance(raw, str):
        if encodable(raw) != raw:
            raise FerruleError(f"{origin} is not UTF-8. Type it again in a UTF-8 terminal.")
        if get_origin(kind) is tuple:
            value = split_list(raw)
        elif bool in (kind, *get_args(kind)):
            value = SWITCHES.get(raw.strip().lower(), raw.strip().lower())
        elif any(get_origin(it) is Literal for it in (kind, *get_args(kind))):
            value = raw.strip().lower()
    try:
        value = msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError:
        raise FerruleError(f"{origin} is {raw!r}, but must be {expected(kind)}.") from None
    least = "above 0" if name in _POSITIVE else "0 or more"
    if type(value) in (int, float) and not (
        math.isfinite(value) and (value > 0 if name in _POSITIVE else value >= 0)
    ):
        raise FerruleError(f"{origin} is {raw!r}, but must be {least}.")
    return value


def expected(kind: Any) -> str:
    """The values that a setting's type takes, in words."""
    if get_origin(kind) is tuple:
        return "a list"
    if get_origin(kind) is Literal:
        *others, last = map(str, get_args(kind))
        return f"{', '.join(others)} or {last}" if others else last
    members = [member for member in get_args(kind) if member is not type(None)]
    return ", ".join(map(expected, members)) if members else _EXPECTED[kind]
