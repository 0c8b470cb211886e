"""Choosing a model or a stored session."""

import asyncio
import time
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import get_args

import msgspec
from textual.app import App

from ferrule.app import Project
from ferrule.app.models import providers_to_offer
from ferrule.config import Config
from ferrule.config.places import Places
from ferrule.contracts.agent import Effort
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.models import ProviderState
from ferrule.contracts.text import count
from ferrule.system.disk.files import write_atomic
from ferrule.tui.lines import GOOD, MUTED
from ferrule.tui.picker import Picker, Row

_OTHER = "Type to narrow the list, or type any PROVIDER/NAME"
_NEWEST = 5
_ELSE = "For other models, start Ollama or set a key such as ANTHROPIC_API_KEY."


async def pick_model(app: App[None], config: Config, intro: str) -> str | None:
    while True:
        first_run = not (config.settings.model or config.settings.base_url)
        states = await providers_to_offer(config, hosted=first_run)
        rows = [row for state in states if state.usable or state.key for row in _model_rows(state)]
        alone = all(row.value.startswith("embedded/") for row in rows)
        text = f"{intro}\n{_ELSE}" if alone else intro
        name = await app.push_screen_wait(Picker("Choose a model", rows, text, _OTHER))
        if name is None or not name.endswith("/"):
            return name
        [state] = await providers_to_offer(config, name[:-1])
        rows = [Row(model, model) for model in state.models]
        picker = Picker(f"Choose a model of {state.name}", rows, state.detail, "Type a name")
        if model := await app.push_screen_wait(picker):
            return model if model.startswith(name) else name + model


def _model_rows(state: ProviderState) -> Iterator[Row]:
    newest = state.models[:_NEWEST] if state.key else state.models
    for index, model in enumerate(newest):
        if state.name != "embedded":
            yield Row(model, model, state.url, "ready", GOOD)
        elif state.state == "not downloaded" and index == 0:
            size = state.detail.partition(" (")[2].rstrip(").")
            yield Row(model, model, "runs here", f"downloads {size}".strip(), MUTED)
        else:
            yield Row(model, model, "runs here", "ready", GOOD)
    if not state.models or newest != state.models:
        name = state.name
        yield Row(f"{name}/", f"{name}/…", "choose a model", f"{state.key} is set", GOOD)


def remember_model(places: Places, name: str) -> Path:
    """Adds the setting to `config.toml`, and changes nothing else in it."""
    # A nullray file is carried over, because it is no longer read once ours exists.
    source, path = places.user_file("config.toml"), places.config / "config.toml"
    old = source.read_bytes().decode("utf-8-sig") if source.exists() else ""
    end = "\r\n" if "\r\n" in old else "\n"
    line = f"model = {msgspec.json.encode(name).decode()}{end}"
    # After a table's heading, the line would belong to that table.
    for text in (old + end * (old[-1:] not in ("", "\n")) + line, line + old):
        with suppress(tomllib.TOMLDecodeError):
            if tomllib.loads(text).get("model") == name:
                write_atomic(path.resolve(), text.encode(), private=not path.exists())
                return path
    raise FerruleError(f"{source} has a line for `model` already. Change it there.")


async def pick_session(app: App[None], project: Project, current: str) -> str | None:
    rows = {
        it.id: Row(it.id, it.title or it.id, state=f"{_age(it.updated)} · {it.id[-6:]}")
        for it in await asyncio.to_thread(project.sessions.summaries)
        if it.id != current
    }

    def search(words: str) -> list[Row]:
        with suppress(FerruleError, OSError):  # The titles can still be searched.
            found = project.sessions.search(words)
            return [rows[it.id]._replace(detail=line) for it, line in found if it.id in rows]
        return []

    picker = Picker("Resume an earlier session", list(rows.values()), search=search)
    return await app.push_screen_wait(picker)


async def pick_effort(app: App[None], current: str | None) -> str | None:
    levels = get_args(Effort)
    rows = [Row(it, it, "in use" if it == current else "") for it in levels]
    intro = f"Now: {current or 'left to the model'}. One that lacks a level takes the nearest."
    start = levels.index(current or "medium")
    picker = Picker("How hard should the model think?", rows, intro, fixed=True, start=start)
    return await app.push_screen_wait(picker)


def _age(moment: float) -> str:
    seconds = time.time() - moment
    for unit, size in (("day", 86_400), ("hour", 3_600), ("minute", 60)):
        if seconds >= size:
            return f"{count(int(seconds // size), unit)} ago"
    return "just now"
