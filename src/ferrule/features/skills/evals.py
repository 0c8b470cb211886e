"""Reads a skill's `evals/`, which is in skill-creator's format, and checks its triggers."""

import os
from pathlib import Path

import msgspec
from msgspec import Struct

from ferrule.config.document import parse_document
from ferrule.config.files import closest, read_text
from ferrule.contracts.errors import FerruleError
from ferrule.features.skills.choosing import CANDIDATES
from ferrule.features.skills.snapshot import Selection, Skill
from ferrule.features.skills.writing import EVALS
from ferrule.search.matching import match

MOST_CASES = 200


class Case(Struct, frozen=True):
    prompt: str
    id: int | str = ""
    expected_output: str = ""
    files: tuple[str, ...] = ()
    """From the skill's folder. They are copied into the workspace."""
    expectations: tuple[str, ...] = ()
    assertions: tuple[str, ...] = ()
    """skill-creator's other name for them."""
    contains: str | tuple[str, ...] = ()
    check: str = ""
    should_trigger: bool | None = None

    @property
    def texts(self) -> tuple[str, ...]:
        return (self.contains,) if isinstance(self.contains, str) else self.contains

    @property
    def statements(self) -> tuple[str, ...]:
        return self.expectations or self.assertions or tuple(filter(None, [self.expected_output]))

    @property
    def judged_by(self) -> str:
        """A model judges only where nothing exact can."""
        exact = [name for name, it in (("contains", self.texts), ("check", self.check)) if it]
        return " and ".join(exact) or ("model" if self.statements else "")


class Trigger(Struct, frozen=True):
    query: str
    should_trigger: bool


class Evals(Struct, frozen=True):
    evals: tuple[Case, ...] = ()
    triggers: tuple[Trigger, ...] = ()


class Triggered(Struct, frozen=True):
    query: str
    should_trigger: bool
    passed: bool
    loaded: str | None
    """The skill that the prompt loads, which may be another."""
    named: bool


def folder_of(skill: Skill) -> Path:
    """Where its `evals/` lies. For a flat `NAME.md`, that is the folder `NAME` beside it."""
    return Path(skill.file.folder or Path(skill.file.path).with_suffix("")).resolve()


def read_evals(skill: Skill) -> Evals:
    """Triggers may also be a list in a file of their own, as skill-creator writes them."""
    path = folder_of(skill) / EVALS
    if not path.is_file():
        raise FerruleError(f"{path} does not exist. `ferrule skills new NAME` writes an example.")
    given = parse_document(read_text(path), path).value
    try:
        found = msgspec.convert(given, Evals)
        triggers = list(found.triggers)
        for file in (it for it in sorted(path.parent.glob("*trigger*.json")) if it != path):
            triggers += msgspec.json.decode(read_text(path := file), type=list[Trigger])
    except msgspec.DecodeError as error:
        raise FerruleError(f"{path}: {error}.") from None
    cases = []
    for number, (case, raw) in enumerate(zip(found.evals, given.get("evals", ()), strict=True), 1):
        case = msgspec.structs.replace(case, id=number if case.id == "" else case.id)
        _check(case, set(raw), folder_of(skill))
        if case.should_trigger is not None:
            triggers.append(Trigger(case.prompt, case.should_trigger))
        cases += [case] if case.judged_by else []
    if not (cases or triggers) or len(cases) > MOST_CASES:
        raise FerruleError(f"{EVALS} must hold 1 to {MOST_CASES} evals, or triggers.")
    return Evals(tuple(cases), tuple(triggers))


def _check(case: Case, keys: set[str], folder: Path) -> None:
    where = f"{EVALS}, eval {case.id}"
    for key in keys.difference(Case.__struct_fields__):
        if meant := closest(key, Case.__struct_fields__, 0.8):
            raise FerruleError(f"{where}: {key!r} is no key. Did you mean {meant}?")
    if not case.prompt.strip() or not (case.judged_by or case.should_trigger is not None):
        raise FerruleError(f"{where}: it needs a prompt, and contains, check or expectations.")
    names = [Path(it).name for it in case.files]
    if twice := next((it for it in names if names.count(it) > 1), None):
        raise FerruleError(f"{where}: two of its files are named {twice}. Name a folder instead.")
    for name in case.files:
        path = Path(os.path.realpath(folder / name.replace("\0", "")))
        if not (path.is_relative_to(folder) and path.exists()):
            raise FerruleError(f"{where}: {name} is no file in the skill's folder.")


def triggered(skill: Skill, trigger: Trigger, among: Selection) -> Triggered:
    """Goes by auto-match alone, so it needs no model."""
    found = match(among.collection, trigger.query, CANDIDATES)
    ids = [among.ordered[it.position].id for it in found]
    loaded = ids[0] if found and found[0].clear else None
    passed = (loaded == skill.id) == trigger.should_trigger
    return Triggered(trigger.query, trigger.should_trigger, passed, loaded, skill.id in ids)
