"""`skills check`: lints some skills, and compares each with all the others."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from ferrule.config.files import read_text
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.text import encodable
from ferrule.features.skills.lint import Flaw, flaws, line_of
from ferrule.features.skills.snapshot import Selection, Skill
from ferrule.search.words import Analyser

ALIKE = 0.8
"""Two descriptions with this share of their terms in common cannot be told apart."""


class Remark(Struct, frozen=True):
    warning: str
    """All of the rest, as one line."""
    id: str = ""
    rule: str = "loading"
    path: str = ""
    line: int = 1
    fix: str = ""


def of_loading(problem: str) -> Remark:
    """A warning that every command gives. It ends in its fix."""
    place = re.match(r"(/.*?)(?:, line (\d+))?: ", problem)
    path, line = (place[1], int(place[2] or 1)) if place else ("", 1)
    return Remark(problem, path=path, line=line, fix=problem.rpartition(". ")[2])


def remarks(skills: Sequence[Skill], among: Selection, project: Path) -> Iterator[Remark]:
    twins = _twins(skills, among)
    for skill in skills:
        path, folder = Path(skill.file.path), skill.file.folder
        # A plugin's skill may name the plugin's files, and a project's the project's.
        bases = [project, *path.parents[1:3]]
        try:
            found = list(flaws(path, Path(folder) if folder else None, bases))
            if twin := twins.get(skill.id):
                problem = f"its description is much like that of {twin}, so a prompt may fit both"
                line = line_of("description", read_text(path))
                found.append(Flaw("alike", str(path), line, problem, "Say what sets it apart"))
        except FerruleError as error:
            yield Remark(str(error), skill.id, path=str(path))
            continue
        for it in sorted(found, key=lambda it: (it.path != str(path), it.path, it.line)):
            text = encodable(f"{it.path}:{it.line}: {it.problem}. {it.fix}.")
            yield Remark(text, skill.id, it.rule, encodable(it.path), it.line, f"{it.fix}.")


def _twins(skills: Sequence[Skill], among: Selection) -> dict[str, str]:
    """For each skill that has one, the id of another with nearly the same description."""
    analyser = Analyser()
    others = {it.id: it for it in (*among.ordered, *skills) if it.traits.model_invocable}
    terms = {name: frozenset(analyser.count(it.description)) for name, it in others.items()}
    by_term: dict[str, list[str]] = {}
    for name, own in terms.items():
        for term in own:
            by_term.setdefault(term, []).append(name)
    twins = {}
    for name in (it.id for it in skills if it.id in terms):
        own = terms[name]
        # A twin lacks at most a fifth of the terms, so it has one of the rarest ones.
        rarest = sorted(own, key=lambda it: (len(by_term[it]), it))[: len(own) // 5 + 1]
        for other in (it for term in rarest for it in by_term[term] if it != name):
            if len(own & terms[other]) >= ALIKE * len(own | terms[other]):
                twins[name] = other
                break
    return twins
