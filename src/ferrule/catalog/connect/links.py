"""Keeps the assigned skills and commands in the folders of each connected agent.

Each is a link, by way of the data folder, so that it is known as ours and outlives an update.
"""

import json
import os
import re
import shutil
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from msgspec import Struct

from ferrule.catalog.connect.agent_files import AgentFile
from ferrule.catalog.storage.assigned import Assigned
from ferrule.config import Config
from ferrule.config.files import Warn, read_text
from ferrule.config.other_agents import AGENTS, Agent
from ferrule.config.own_links import FOLDER, is_own_link
from ferrule.config.places import Places, key_of
from ferrule.config.rule_files import RuleFiles
from ferrule.config.trust import Trust
from ferrule.contracts.effects import UseSkill
from ferrule.contracts.errors import FerruleError, in_words
from ferrule.policy.book import RuleBook
from ferrule.skillfile import MANIFEST, find_manifest
from ferrule.skillfile.locations import command_name
from ferrule.skillfile.prompts import markdown_files, read_command
from ferrule.skillfile.skill import CODEX_POLICY, is_explicit_in_codex, parse_skill
from ferrule.system.disk.files import write_atomic
from ferrule.system.protected import git_folders

_ROOT = ".root"
"""Names the checkout that a folder of links is for."""


class _Part(Struct, frozen=True):
    id: str
    path: Path
    """A skill's folder, or a command's file."""
    variables: dict[str, str]
    is_command: bool = False
    is_explicit: bool = False


class _Content(Struct, frozen=True):
    """What a link leads to: a folder, some files beside links to its others, or one file ("")."""

    folder: Path | None = None
    files: dict[str, str] = {}


class Links:
    """The links that a checkout should have, while these agents are connected."""

    def __init__(self, config: Config, agents: Collection[Agent], warn: Warn) -> None:
        config = config.moved_to(config.places.root)
        self._places = places = config.places
        self._store = places.data / FOLDER / key_of(places.root)
        self._is_connected = bool(agents)
        self.notes: list[str] = []
        self.wanted: dict[Path, _Content] = {}
        parts = self._permitted(config, warn) if agents else []
        uses = Counter(it.id.rpartition(":")[2] for it in parts)
        for agent, part in ((agent, it) for agent in agents for it in parts):
            if not part.is_command and _would_load_unasked(agent, part.path):
                why = "which would let its model load a skill that only you may start"
                self.notes.append(f"{part.id} is not linked for {AGENTS[agent].title}, {why}.")
                continue
            plain = part.id.rpartition(":")[2]
            name = re.sub(r"[^\w.-]", "-", plain if uses[plain] == 1 else part.id).lstrip(".")
            place, content = (_command if part.is_command else _skill)(agent, name, part)
            path = places.root / place
            path = places.contained(path.parent).resolve() / path.name
            if os.path.lexists(path) and not is_own_link(path):
                self.notes.append(f"{part.id} is not linked, because {place} is there already.")
            else:
                self.wanted[path] = content
        names = filter(None, (it for a in AGENTS.values() for it in (a.skills[0], a.commands)))
        real = {(folder := places.root / it): folder.resolve() for it in names}
        self._shared = {it for folder, it in real.items() if it != folder}
        """Folders that another agent's folder is a link to. They stay, even if they are empty."""
        inside = {it for it in real.values() if it.is_dir() and it.is_relative_to(places.root)}
        self.present = sorted(it for folder in inside for it in folder.iterdir() if is_own_link(it))
        self.stale = [it for it in self.present if it not in self.wanted]
        self.missing = [it for it in self.wanted if not it.exists()]

    def apply(self) -> None:
        shutil.rmtree(self._store, ignore_errors=True)
        if self._is_connected:
            write_atomic(self._store / _ROOT, os.fsencode(self._places.root))
        for path in self.stale:
            path.unlink(missing_ok=True)
            if path.parent not in self._shared:
                remove_empty(path.parent, self._places.root)
        for path, content in self.wanted.items():
            _build(target := self._store / path.relative_to(self._places.root), content)
            path.parent.mkdir(parents=True, exist_ok=True)
            if not is_own_link(path) or path.readlink() != target:
                if is_own_link(path):
                    path.unlink()
                path.symlink_to(target)
        if self.wanted or self.stale:
            self._keep_out_of_git()

    def _permitted(self, config: Config, warn: Warn) -> list[_Part]:
        """Another agent would load a link with no regard to a rule."""
        places, parts = config.places, []
        rules = RuleFiles(config, Trust(places, warn)).in_force()
        book = RuleBook(rules, places.workspace, places.home)
        for part in _parts(Assigned(config, warn)):
            effects = [UseSkill(part.id)]
            if rule := book.met("deny", effects, None) or book.met("ask", effects, None):
                self.notes.append(f"{part.id} is not linked, because of {rule}.")
            elif part.is_explicit:
                self.notes.append(f"{part.id} is not linked, because it is explicit.")
            else:
                parts.append(part)
        return parts

    def _keep_out_of_git(self) -> None:
        """The links lead into this user's folders, so they would dangle in any other clone."""
        root = self._places.root
        for folder in git_folders(root)[-1:]:
            file, mark = folder / "info/exclude", f"# ferrule connect, {key_of(root)}"
            text = os.fsdecode(file.read_bytes()) if file.exists() else ""
            rest = re.sub(rf"(?s)\n?{re.escape(mark)}\n.*?# end\n", "", text)
            lines = [f"/{it.relative_to(root)}" for it in self.wanted]
            block = "\n".join(["", mark, *lines, "# end\n"]) if lines else ""
            if rest + block != text:
                write_atomic(file, os.fsencode(rest + block))


def connected_files(places: Places) -> list[AgentFile]:
    """A file that cannot be read connects nothing. `ferrule doctor` names it."""
    found = []
    for file in (AgentFile.of(places, it, user=user) for it in AGENTS for user in (False, True)):
        try:
            found += [file] * file.names_gateway()
        except FerruleError:
            continue
    return found


def connected_roots(places: Places) -> list[Path]:
    """Every checkout that has a connected agent. The user's layer reaches them all."""
    return [Path(os.fsdecode(it.read_bytes())) for it in (places.data / FOLDER).glob(f"*/{_ROOT}")]


def keep_current(config: Config, warn: Warn) -> None:
    """After any change to what a project has assigned."""
    try:
        links = Links(config, {it.agent for it in connected_files(config.places)}, warn)
        links.apply()
    except (FerruleError, OSError) as error:
        warn(f"Other agents' skills and commands were not brought up to date: {in_words(error)}")
    else:
        for note in links.notes:
            warn(note)


def remove_empty(folder: Path, top: Path) -> None:
    while top in folder.parents and not folder.is_symlink() and not any(folder.iterdir()):
        folder.rmdir()
        folder = folder.parent


def _parts(assigned: Assigned) -> Iterator[_Part]:
    variables = {it.name: it.variables for it in assigned.bundles()}
    for group in assigned.skills():
        for skill_id, folder in group.folders:
            if skill_id not in group.commands:
                yield _Part(
                    skill_id,
                    Path(folder),
                    variables.get(group.id, {}),
                    False,
                    group.is_explicit(skill_id),
                )
    for bundle in assigned.bundles():
        for root in bundle.commands:
            for path in (it for it in markdown_files([root]) if it not in bundle.files_off):
                yield _Part(
                    f"{bundle.name}:{command_name(path, root)}", path, bundle.variables, True
                )


def _would_load_unasked(agent: Agent, folder: Path) -> bool:
    """Whether the author keeps a skill for the user, by a mark that this agent does not read."""
    heeding: list[Agent] = []
    try:
        manifest = find_manifest(folder)
        if manifest and not parse_skill(read_text(manifest), manifest).model_invocable:
            heeding += ["claude", "cursor", "vscode"]
        if is_explicit_in_codex(folder):
            heeding += ["codex"]
    except FerruleError:
        return False  # No agent can read it.
    return bool(heeding) and agent not in heeding


def _filled(text: str, part: _Part) -> str:
    """Other agents know a plugin's folders only if they installed it."""
    use = r"\$\{(CLAUDE_PLUGIN_\w+)(?::-[^}]*)?\}|\$(CLAUDE_PLUGIN_\w+)"
    return re.sub(use, lambda it: part.variables.get(it[1] or it[2], it[0]), text)


def _skill(agent: Agent, name: str, part: _Part) -> tuple[str, _Content]:
    manifest = find_manifest(part.path) if part.variables else None
    text = read_text(manifest) if manifest else ""
    files = {MANIFEST: filled} if (filled := _filled(text, part)) != text else {}
    return f"{AGENTS[agent].skills[0]}/{name}", _Content(part.path, files)


def _command(agent: Agent, name: str, part: _Part) -> tuple[str, _Content]:
    file, folder = read_command(part.path), AGENTS[agent].commands
    body, about = _filled(file.body, part), json.dumps(file.description or name, ensure_ascii=False)
    suffix, text = ".md", f"---\ndescription: {about}\n---\n{body}\n"
    match agent:
        case "codex":  # It has no commands, but a skill can be left to `$NAME`.
            files = {MANIFEST: text.replace("---\n", f"---\nname: {json.dumps(name)}\n", 1)}
            files[CODEX_POLICY] = "policy:\n  allow_implicit_invocation: false\n"
            return f"{AGENTS[agent].skills[0]}/{name}", _Content(None, files)
        case "claude":
            text = _filled(read_text(part.path), part)
        case "cursor":
            text = body.replace("$ARGUMENTS", "the text after the command") + "\n"
        case "gemini":
            prompt = json.dumps(body.replace("$ARGUMENTS", "{{args}}"), ensure_ascii=False)
            suffix, text = ".toml", f"description = {about}\nprompt = {prompt}\n"
        case "vscode":
            suffix, text = ".prompt.md", text.replace("$ARGUMENTS", "${input:arguments}")
    return f"{folder}/{name}{suffix}", _Content(None, {"": text})


def _build(target: Path, content: _Content) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    for name, text in content.files.items():
        write_atomic(target / name, text.encode())
    if content.folder and not content.files:
        target.symlink_to(content.folder)
    elif content.folder:
        for entry in content.folder.iterdir():
            if entry.name.lower() != "skill.md":
                (target / entry.name).symlink_to(entry)
