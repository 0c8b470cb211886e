"""Finds the parts of a staged plugin. One that cannot be used is named, and spares the rest."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from ferrule.catalog.plugins.formats import GEMINI, PORTABLE
from ferrule.catalog.plugins.manifest import Manifest, text_of
from ferrule.catalog.plugins.servers import read_servers
from ferrule.catalog.types.parts import Contents, Part, PartKind
from ferrule.config.files import read_text
from ferrule.contracts.errors import FerruleError
from ferrule.skillfile import find_manifest, read_skill
from ferrule.skillfile.hook import LACKING_EVENTS, STOPS
from ferrule.skillfile.hooks import parse_hooks
from ferrule.skillfile.locations import command_name
from ferrule.skillfile.prompts import prompt_files, read_agent, read_command
from ferrule.skillfile.skill import SkillFile
from ferrule.skillfile.standard import breaches

_MOST_DEPTH = 8
_IDLE_SKILL_KEYS = ("hooks", "context", "agent", "model", "allowed-tools")


def read_contents(manifest: Manifest, name: str, env: Mapping[str, str]) -> Contents:
    """`name` is for a plugin that is itself one skill."""
    prompt_bytes = _add_skills(manifest, name)
    commands: tuple[str, ...] = ()
    agents: tuple[str, ...] = ()
    if manifest.format is PORTABLE:
        _name_foreign_parts(manifest)
    else:
        commands, agents = _add_prompts(manifest, "command"), _add_prompts(manifest, "agent")
    if manifest.format is GEMINI:
        _add_context(manifest)
    hooks, servers = tuple(_add_hooks(manifest)), read_servers(manifest, env)
    for key, (usual, problem) in manifest.format.lacking.items():
        if manifest.declared(key) or (usual and manifest.usual(usual)):
            manifest.refuse("other", key if manifest.declared(key) else usual, problem)
    own, parts = text_of(manifest.own, "name"), tuple(manifest.parts)
    return Contents(own, parts, commands, agents, hooks, servers, prompt_bytes)


def _name_foreign_parts(manifest: Manifest) -> None:
    """Of an Agent Plugin: what its standard does not define, or leaves to one client."""
    for key in manifest.own["unknown"]:
        manifest.refuse("other", key, "this field of plugin.json is ignored")
    for folder in sorted(manifest.root.iterdir()):
        if folder.is_dir() and re.fullmatch(r"[a-z]{2,6}(\.[a-z][\w-]+)+", folder.name):
            manifest.refuse("other", folder.name, "this folder is for another client")
    if any(it.is_file() for it in manifest.usual("skills")):
        manifest.refuse("skill", "skills", "it is no folder")


def _add_context(manifest: Manifest) -> None:
    """A Gemini extension's instructions become a skill, since the prompt may not grow with them."""
    for file in [*manifest.paths("contextFileName", "skill")] or manifest.usual("GEMINI.md"):
        path = manifest.relative(file)
        idle = (f"{path} in every prompt, so it is loaded on need",)
        manifest.parts.append(Part("skill", "-".join(file.name.split()), path, ignored=idle))


def _add_part(manifest: Manifest, part: Part, taken: dict[str, str]) -> None:
    if (first := taken.setdefault(part.name, part.path)) == part.path:
        manifest.parts.append(part)
    else:
        manifest.refuse(part.kind, part.name, f"{first} has the same name", part.path)


def _add_skills(manifest: Manifest, own_name: str) -> int:
    """Gives the bytes that they add to a prompt which lists them all."""
    roots = list(manifest.paths("skills", "skill"))
    if not (roots and manifest.entry.get("onlyListedSkills")):
        roots = [*manifest.usual("skills"), *roots]
    # The plugin may be one skill. With no manifest, it may be a folder of them that is kept whole.
    if (
        not roots
        and manifest.format is not PORTABLE
        and (find_manifest(manifest.root) or not (manifest.own or manifest.entry))
    ):
        roots = [manifest.root]
    size, taken = 0, dict[str, str]()
    for real, folder in {os.path.realpath(it): it for r in roots for it in _skills_in(r)}.items():
        name, path = "-".join(folder.name.split()), manifest.relative(Path(real))
        try:
            skill = read_skill(find_manifest(real) or folder)
        except FerruleError as error:
            manifest.refuse("skill", name, str(error), path)
            continue
        if path == ".":
            name = "-".join(skill.name.split()) or own_name
        if manifest.format is PORTABLE and (fault := _portable_fault(manifest, folder, skill)):
            manifest.refuse("skill", name, fault, path)
            continue
        ignored = tuple(key for key in _IDLE_SKILL_KEYS if key in skill.fields)
        _add_part(manifest, Part("skill", name, path, ignored=ignored), taken)
        size += len(f"{own_name}:{name}{skill.description}".encode())
    return size


def _portable_fault(manifest: Manifest, folder: Path, skill: SkillFile) -> str:
    """Why an Agent Plugin's skill must be skipped, if it must."""
    if [folder.parent] != manifest.usual("skills") or "SKILL.md" not in os.listdir(folder):  # noqa: PTH208
        return "an Agent Plugin's skill is skills/NAME/SKILL.md"
    return next((text for _, text, _ in breaches(skill, folder.name)), "")


def _skills_in(root: Path) -> Iterator[Path]:
    """A `SKILL.md` within a skill is one of its files."""
    pending, seen = [(root.parent if root.name.lower() == "skill.md" else root, 0)], set()
    for folder, depth in pending:
        if not folder.is_dir() or (real := os.path.realpath(folder)) in seen:
            continue
        seen.add(real)
        if find_manifest(folder):
            yield folder
        elif depth < _MOST_DEPTH:
            pending += [(it, depth + 1) for it in sorted(folder.iterdir()) if it.name[0] != "."]


def _add_prompts(manifest: Manifest, kind: PartKind) -> tuple[str, ...]:
    """Gives the files and folders to read them from. Declared ones replace the usual folder."""
    roots, usual = list(dict.fromkeys(manifest.paths(f"{kind}s", kind))), manifest.usual(f"{kind}s")
    roots, seen, taken = roots or usual, set(), dict[str, str]()
    for root in roots:
        for file in prompt_files([root], f"{kind}s"):
            if (path := manifest.relative(file)) in seen:
                continue
            seen.add(path)
            name = command_name(file, root)
            try:
                if kind == "agent":
                    name, ignored = (agent := read_agent(file)).name, agent.unsupported
                else:
                    ignored = read_command(file).unsupported
            except FerruleError as error:
                manifest.refuse(kind, name, str(error), path)
            else:
                _add_part(manifest, Part(kind, name, path, ignored=ignored), taken)
    for file in prompt_files(usual, f"{kind}s"):
        if (path := manifest.relative(file)) not in seen:
            manifest.refuse(kind, file.stem, "the manifest lists others, and leaves it out", path)
    return tuple(map(manifest.relative, roots))


def _add_hooks(manifest: Manifest) -> Iterator[tuple[str, str]]:
    """Gives each file that can run, with the text that the user is shown."""
    for path, text in _hook_texts(manifest).items():
        found = parse_hooks(text, Path(path), of_plugin=True)
        for fault in found.faults:
            manifest.refuse("hook", path, fault.removesuffix(STOPS).removeprefix(f"{path}, "), path)
        idle = dict.fromkeys(found.unsupported)
        for event in (it for it in idle if it in LACKING_EVENTS):
            manifest.refuse("hook", event, "this event has no effect here", path)
        ignored = tuple(it for it in idle if it not in LACKING_EVENTS)
        for hook in found.hooks:
            name = f"{hook.event} {hook.matcher} {hook.condition}".strip()
            # A guard that cannot be read would stop every session that has the plugin.
            problem = "a guard in its file cannot run" if found.stopped else ""
            manifest.parts.append(Part("hook", name, path, hook.command_line, problem, ignored))
        if found.hooks and not found.stopped:
            yield path, text


def _hook_texts(manifest: Manifest) -> dict[str, str]:
    files, texts = manifest.usual(*manifest.format.hooks), {}
    restated = manifest.format.hook_text
    for number, value in enumerate(manifest.declared("hooks"), 1):
        if isinstance(value, dict):
            texts[f"{manifest.format.manifest}#{number}"] = restated(
                json.dumps(value, indent=2), manifest.root
            )
        elif path := manifest.path(value, "hook"):
            files.append(path / "hooks.json" if path.is_dir() else path)
    for file in dict.fromkeys(files):
        try:
            texts[manifest.relative(file)] = restated(read_text(file), manifest.root)
        except FerruleError as error:
            manifest.refuse("hook", manifest.relative(file), str(error))
    return texts
