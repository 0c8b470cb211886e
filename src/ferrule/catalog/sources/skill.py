"""Skills: finding the one that is meant, copying it, and looking it over."""

import asyncio
import re
import shutil
import stat
from collections.abc import Iterable
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any

from msgspec.structs import replace

from ferrule.catalog.folders import tree
from ferrule.catalog.folders.installed_files import remove_litter
from ferrule.catalog.folders.layout import SKILL_FOLDER
from ferrule.catalog.sources.collection import MOST_SEARCHED
from ferrule.catalog.sources.facts import FileFacts
from ferrule.catalog.sources.licence import licence_in
from ferrule.catalog.sources.origin import LocalOrigin, join
from ferrule.catalog.sources.staging import Fetched, StagingFolder
from ferrule.catalog.types.descriptor import Git, Local, Source, describe
from ferrule.catalog.types.reports import Inspection
from ferrule.contracts.advice import advice
from ferrule.contracts.errors import FerruleError
from ferrule.skillfile import find_manifest, read_skill

UNPACKED = "unpacked"
"""Within a stage: where an archive's files go first."""

_SCRIPT_SUFFIXES = (".sh", ".bash", ".py", ".js", ".mjs", ".ts", ".rb", ".pl", ".ps1")
_LINK_OUT = r"(?<=[(`])\.\./[\w./-]+\.md\b"
_MOST_WARNINGS = 20
_MOST_CONTENT = 100_000


def choose_folder(files: Iterable[str], origin: str, name: str | None = None) -> str:
    """Of a source's files, the folder that is the skill. It is empty for the top one."""
    paths = (PurePosixPath(file) for file in files if file.lower().endswith("skill.md"))
    folders = sorted({"/".join(it.parts[:-1]) for it in paths if it.name.lower() == "skill.md"})
    if named := [folder for folder in folders if folder.rpartition("/")[2] == name]:
        return min(named, key=len)
    if not folders:
        raise FerruleError(f"{origin} is not a skill: it holds no SKILL.md.")
    if folders[0] and len(folders) > 1:
        wanted = f"none is named {name}" if name else "one is needed"
        raise tree.FileRefused(
            origin, f"it must hold one skill, and it has {len(folders)}: {wanted}"
        )
    return folders[0]


async def fetch_skill(source: Local | Git, stage: StagingFolder) -> Fetched:
    if isinstance(source, Local) and stage.origins.is_one_file(source):
        return Fetched(await asyncio.to_thread(_flat, stage.origins.path_of(source), stage))
    place = await stage.origins.open(source)
    wanted = source.skill if isinstance(source, Git) else None
    if wanted or not any(name.lower() == "skill.md" for name in place.names()):
        files = (name for name, _ in islice(place.origin.below(place.folder), MOST_SEARCHED))
        place = place.down(choose_folder(files, describe(source), wanted))
    target = tree.Tree(stage.folder / SKILL_FOLDER)
    admitted = (name for name, it in place.origin.below(place.folder) if target.admit(name, *it))
    await place.origin.copy({name: join(place.folder, name) for name in admitted}, target)
    pinned = replace(place.source, skill=None) if isinstance(place.source, Git) else place.source
    found = await asyncio.to_thread(inspect_skill, stage, pinned, wanted or place.name)
    licence = found.license or await licence_in(place.origin, place.folder, above=True)
    absent = [
        f"{n} is left out: {why}." for n, why in (await place.origin.absent(place.folder)).items()
    ]
    return Fetched(replace(found, license=licence, warnings=(*found.warnings, *absent)))


def _flat(path: Path, stage: StagingFolder) -> Inspection:
    flat, status = tree.Tree(stage.folder / SKILL_FOLDER), path.lstat()
    flat.admit(path.name, status.st_mode, status.st_size)
    flat.write(path.name, 0, [path.read_bytes()])
    (flat.folder / path.name).rename(flat.folder / "SKILL.md")
    return inspect_skill(stage, Local(str(path)), path.stem)


async def inspect_unpacked(stage: StagingFolder, source: Source, name: str) -> Inspection:
    """Archives often wrap the skill in a folder of its name."""
    unpacked, folder = stage.folder / UNPACKED, stage.folder / SKILL_FOLDER
    inner = choose_folder((file for file, _ in tree.walk(unpacked)), describe(source), name)
    licence = await licence_in(LocalOrigin(unpacked), inner, above=True)
    (unpacked / inner).rename(folder)
    shutil.rmtree(unpacked, ignore_errors=True)
    found = await asyncio.to_thread(inspect_skill, stage, source, name)
    return replace(found, license=found.license or licence)


def inspect_skill(stage: StagingFolder, source: Source, name: str) -> Inspection:
    folder = stage.folder / SKILL_FOLDER
    if not stage.expected or tree.tree_hash(folder) != stage.expected:
        remove_litter(folder)
    manifest = find_manifest(folder)
    if manifest is None:
        raise FerruleError(f"{name} is not a skill: it holds no SKILL.md.")
    try:
        skill = read_skill(manifest)
    except FerruleError as error:
        raise FerruleError(str(error).replace(str(folder), name)) from None
    warnings = [text.replace(f"{folder}/", "") for text in skill.warnings]
    if not skill.body.strip():
        warnings.append(f"{manifest.name} has no instructions.")
    if link := re.search(_LINK_OUT, skill.body):
        whole = advice(
            "--as-plugin",
            web="Ticking As one plugin",
            terminal='A descriptor with `"kind": "plugin"`',
        )
        warnings.append(
            f"It points outside its folder, as at {link[0][:100]}. Only installed skills of "
            f"the same source are found there. {whole} on the whole source keeps all its files."
        )
    return Inspection(
        id=name,
        kind="skill",
        source=source,
        hash=tree.tree_hash(folder),
        description=skill.description,
        license=skill.text("license"),
        content=skill.body[:_MOST_CONTENT],
        **file_findings(folder, warnings),
    )


def file_findings(folder: Path, warnings: list[str]) -> dict[str, Any]:
    """The fields of an `Inspection` that only the files decide."""
    files = {name: it for name, it in tree.files_in(folder).items() if stat.S_ISREG(it.st_mode)}
    scripts = {n for n, it in files.items() if it.st_mode & 0o100 or n.endswith(_SCRIPT_SUFFIXES)}
    seen = FileFacts()
    for name in files:
        if "node_modules/" not in name:
            seen.read(folder / name, name, is_script=name in scripts)
    warnings = [*warnings, *seen.warnings]
    if len(warnings) > _MOST_WARNINGS:
        warnings[_MOST_WARNINGS:] = [f"{len(warnings) - _MOST_WARNINGS:,} more like these."]
    return {
        "files": tuple(files),
        "size": sum(status.st_size for status in files.values()),
        "scripts": tuple(sorted(scripts)),
        "warnings": tuple(warnings),
        "facts": seen.lines(),
    }
