"""The skills as one scan found them. Bodies stay on disk until they are needed."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

import msgspec
from msgspec import Struct

from ferrule import __version__
from ferrule.catalog.storage.assigned import AssignedSkills
from ferrule.contracts.effects import UseSkill
from ferrule.contracts.errors import FerruleError, NotFound
from ferrule.contracts.served import ServedSkill
from ferrule.contracts.text import encodable
from ferrule.features.skills.discovery import FoundSkill, SkillScan
from ferrule.features.skills.roots import FolderRoot, ServerRoot
from ferrule.features.skills.served import as_listed
from ferrule.policy.book import RuleBook
from ferrule.policy.spelling import ToolRule
from ferrule.search import Collection, Document, Index, IndexEntry
from ferrule.skillfile import read_skill


class SkillOptions(Struct, frozen=True, omit_defaults=True, gc=False):
    """What the index remembers of a file besides its description."""

    name: str = ""
    paths: tuple[str, ...] = ()
    model_invocable: bool = True
    user_invocable: bool = True
    argument_hint: str = ""
    warnings: tuple[str, ...] = ()
    skipped: bool = False


class Skill(Struct, frozen=True, gc=False):
    id: str
    description: str
    traits: SkillOptions
    file: FoundSkill

    @property
    def plugin(self) -> AssignedSkills | None:
        assigned = self.file.root.assigned
        return assigned if assigned and assigned.data else None

    @property
    def served(self) -> ServedSkill | None:
        return _served(self.file)

    @property
    def has_slash(self) -> bool:
        return self.traits.user_invocable and not (self.plugin and self.id in self.plugin.commands)

    def row(self) -> dict[str, str]:
        return {
            "id": self.id,
            "name": self.traits.name or self.id,
            "description": self.description,
            "path": encodable(self.file.path),
            "source": self.file.root.source,
        }


class Selection:
    """Some skills, which are ranked among themselves."""

    def __init__(self, index: Index, skills: Iterable[Skill], known: dict[str, IndexEntry]) -> None:
        self.skills = {skill.id: skill for skill in skills}
        self.ordered = list(self.skills.values())
        at_hand = [[known[skill.id] for skill in self.ordered]]
        self.collection = Collection(
            index,
            lambda: at_hand.pop() if at_hand else _entries(index, [s.file for s in self.ordered]),
        )

    def search(self, query: str, limit: int) -> list[Skill]:
        """Best first. An exact id always leads, even one that is made of stop words."""
        exact = self.skills.get(query.strip())
        ranked = [self.ordered[hit.position] for hit in self.collection.search(query, limit)]
        return ([exact, *(s for s in ranked if s is not exact)] if exact else ranked)[:limit]

    def find(self, name: str) -> Skill | None:
        """By id, else by id or name in any case, else by a plugin's skill's plain name."""
        return self.skills.get(name) or self._aliases.get(_loosely(name))

    def get(self, name: str) -> Skill:
        if skill := self.find(name):
            return skill
        if len(several := self._plain.get(_loosely(name), ())) > 1:
            ids = " or ".join(skill.id for skill in several)
            raise NotFound(f"The skill {name[:200]!r} could be {ids}. Give the whole id.")
        import difflib

        near = difflib.get_close_matches(name[:200], self.skills, n=3)
        near += [self.ordered[hit.position].id for hit in self.collection.search_words(name, 3)]
        hint = f" The nearest: {', '.join(dict.fromkeys(near))}." if near else ""
        raise NotFound(f"There is no skill {name[:200]!r}.{hint}")

    @cached_property
    def by_label(self) -> dict[str, Skill]:
        """Plugins' skills whose `name` is not their folder's, as `PLUGIN:NAME`."""
        labelled = (it for it in self.ordered if it.traits.name and it.plugin)
        found = {
            f"{it.id.partition(':')[0]}:{'-'.join(it.traits.name.split())}": it for it in labelled
        }
        return {name: skill for name, skill in found.items() if name not in self.skills}

    @cached_property
    def _aliases(self) -> dict[str, Skill]:
        skills = self.ordered[::-1]
        plain = {name: them[0] for name, them in self._plain.items() if len(them) == 1}
        names = {
            _loosely(it.traits.name): it
            for it in skills
            if it.traits.name and not (it.plugin or it.served)
        }
        return plain | names | {_loosely(skill.id): skill for skill in skills}

    @cached_property
    def _plain(self) -> dict[str, list[Skill]]:
        """The skills of plugins and then of servers, by each other name that they may go by."""
        found = defaultdict[str, list[Skill]](list)
        for skill in self.ordered:
            if plugin := skill.plugin:
                names = {skill.id.partition(":")[2], skill.traits.name} - {""}
                names |= {f"{at}:{it}" for it in names for at in (plugin.id, plugin.other_prefix)}
                for name in set(map(_loosely, names)):
                    found[name].append(skill)
        local = set(found)
        for skill in (it for it in self.ordered if it.served):
            for name in {_loosely(skill.traits.name), _loosely(skill.file.path)} - local:
                found[name].append(skill)
        return found


class SkillSnapshot:
    def __init__(self, index: Index, scan: SkillScan, rules: RuleBook) -> None:
        self.rules = rules
        self.scan = scan
        self.problems = list(scan.problems)
        self.skipped: dict[str, str] = {}
        """Why each of the unreadable skills, and of the catalog's shadowed ones, is left out."""
        skills: dict[str, Skill] = {}
        known: dict[str, IndexEntry] = {}
        decode = msgspec.msgpack.Decoder(SkillOptions).decode
        for file, entry in zip(scan.found, _entries(index, scan.found), strict=True):
            traits = decode(entry.extra)
            if file.explicit or (file.root.assigned and file.root.assigned.is_explicit(file.id)):
                traits = msgspec.structs.replace(traits, model_invocable=False)
            if (winner := skills.get(file.id)) and _is_copy(file, winner.file):
                continue
            if winner and isinstance(file.root, FolderRoot) and file.root.package:
                file = msgspec.structs.replace(file, id=f"{file.root.package}:{file.id}")
            if winner := skills.get(file.id):
                self.problems.append(
                    f"The skill {file.id} in {file.path} is shadowed by {winner.file.path}. "
                    "Rename one to use both."
                )
                if file.root.assigned:
                    self.skipped[file.id] = self.problems[-1]
                continue
            self.problems += traits.warnings
            if traits.skipped:
                self.skipped[file.id] = traits.warnings[0]
            else:
                skills[file.id] = Skill(file.id, entry.description, traits, file)
                known[file.id] = entry
        self.all = Selection(index, skills.values(), known)
        visible = [skill for skill in skills.values() if skill.traits.model_invocable]
        if rules.of("deny", ToolRule):
            visible = [it for it in visible if not rules.met("deny", [UseSkill(it.id)], None)]
        self.for_model = (
            self.all if len(visible) == len(skills) else Selection(index, visible, known)
        )


def _served(file: FoundSkill) -> ServedSkill | None:
    return file.root.skills[file.id] if isinstance(file.root, ServerRoot) else None


def _is_copy(one: FoundSkill, other: FoundSkill) -> bool:
    """Installers put the same skill in each agent's folder."""
    try:
        return Path(one.real).read_bytes() == Path(other.real).read_bytes()
    except OSError:
        return False


def _entries(index: Index, files: Sequence[FoundSkill]) -> list[IndexEntry]:
    # Another release may read the same file differently.
    stamps = [os.fsencode(f"{__version__} {file.version} {file.path} {file.id}") for file in files]
    return index.entries(stamps, lambda position: _document(files[position]))


def _document(file: FoundSkill) -> Document:
    try:
        skill = as_listed(served) if (served := _served(file)) else read_skill(Path(file.path))
    except FerruleError as error:
        traits = SkillOptions(
            warnings=(encodable(f"The skill {file.id} is skipped. {error}"),), skipped=True
        )
        return Document("", "", extra=msgspec.msgpack.encode(traits))
    traits = SkillOptions(
        skill.name,
        skill.paths,
        skill.model_invocable,
        skill.user_invocable,
        skill.argument_hint,
        tuple(map(encodable, skill.warnings)),
    )
    own = file.id.rpartition(":")[2] if file.root.assigned or served else file.id
    name = own if _loosely(skill.name) in ("", _loosely(own)) else f"{own} {skill.name}"
    cues = (
        skill.text(key) for key in ("when_to_use", "when-to-use", "triggers", "keywords", "tags")
    )
    body = "\n".join([file.id.removesuffix(own), *cues, skill.body])
    return Document(name, skill.description, body, msgspec.msgpack.encode(traits))


def _loosely(name: str) -> str:
    return name.strip().casefold().removesuffix(".md").replace("_", "-").replace(" ", "-")
