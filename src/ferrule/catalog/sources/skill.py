"""Skills: finding the one that is meant, copying a local one, and looking a staged one over."""

import os
import re
import shutil
import stat
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from ferrule.catalog import tree
from ferrule.catalog.descriptor import Local, Source, describe
from ferrule.catalog.layout import SKILL_FOLDER
from ferrule.catalog.reports import Inspection, SeveralSkills
from ferrule.catalog.sources.staging import Fetched, Stage
from ferrule.contracts.errors import FerruleError
from ferrule.skillfile import find_manifest, read_skill

UNPACKED = "unpacked"
"""Within a stage: where an archive's files go first."""

_SCRIPT_SUFFIXES = (".sh", ".bash", ".py", ".js", ".mjs", ".ts", ".rb", ".pl", ".ps1")
_HIDDEN = (
    "[\u200b\u200e\u200f\u202a-\u202e\u2060-\u2064\u2066-\u2069\ufeff\x1b\U000e0000-\U000e007f]"
    "|(?<=[ -~])[\u200c\u200d]"
)
_MOST_SEARCHED = 100_000
_MOST_WARNINGS = 20
_MOST_CONTENT = 100_000


def choose_folder(files: Iterable[str], origin: str, name: str | None = None) -> str:
    """Of a source's files, the folder that is the skill. It is empty for the top one."""
    paths = (PurePosixPath(file) for file in files if file.lower().endswith("skill.md"))
    folders = sorted(
        {
            "/".join(path.parts[:-1])
            for path in paths
            if path.name.lower() == "skill.md" and tree.LEFT_BEHIND.isdisjoint(path.parts)
        }
    )
    named = [folder for folder in folders if folder.rpartition("/")[2] == name]
    if named:
        return min(named, key=len)
    if not folders:
        raise FerruleError(f"{origin} is not a skill: it holds no SKILL.md.")
    if folders[0] and len(folders) > 1:
        raise SeveralSkills(folders)
    return folders[0]


def fetch_local(source: Local, stage: Stage) -> Fetched:
    path = Path(os.path.normpath(stage.config.places.resolve(source.path)))
    if not os.path.exists(path):  # noqa: PTH110 (unlike Path.exists, it takes any text)
        raise FerruleError(f"source.path: {path} does not exist.")
    if path.name.lower() == "skill.md" and not path.is_dir():
        path = path.parent
    if path.is_dir():
        if not find_manifest(path):
            entries = zip(range(_MOST_SEARCHED), tree.walk(path), strict=False)
            path /= choose_folder((name for _, (name, _) in entries), str(path))
        tree.copy_folder(path, stage.folder / SKILL_FOLDER)
        return Fetched(inspect_skill(stage, Local(str(path)), path.name))
    if path.suffix.lower() in tree.ARCHIVES and path.is_file():
        with path.open("rb") as archive:
            tree.extract_zip(archive, stage.folder / UNPACKED)
        return Fetched(inspect_unpacked(stage, Local(str(path)), path.stem))
    if path.suffix.lower() != ".md":
        raise tree.Refused(str(path), "a skill is a folder, a .md file or a ZIP archive")
    flat, status = tree.Tree(stage.folder / SKILL_FOLDER), path.lstat()
    flat.admit(path.name, status.st_mode, status.st_size)
    flat.write(path.name, 0, [path.read_bytes()])
    (flat.folder / path.name).rename(flat.folder / "SKILL.md")
    return Fetched(inspect_skill(stage, Local(str(path)), path.stem))


def inspect_unpacked(stage: Stage, source: Source, name: str) -> Inspection:
    """Archives often wrap the skill in a folder of its name."""
    unpacked = stage.folder / UNPACKED
    try:
        inner = choose_folder((file for file, _ in tree.walk(unpacked)), describe(source), name)
    except SeveralSkills as several:
        rule = f"an archive must hold one skill, and it has {len(several.choices)}"
        raise tree.Refused(describe(source), rule) from None
    (unpacked / inner).rename(stage.folder / SKILL_FOLDER)
    shutil.rmtree(unpacked, ignore_errors=True)
    return inspect_skill(stage, source, name)


def inspect_skill(stage: Stage, source: Source, name: str) -> Inspection:
    folder = stage.folder / SKILL_FOLDER
    manifest = find_manifest(folder)
    if manifest is None:
        raise FerruleError(f"{name} is not a skill: it holds no SKILL.md.")
    try:
        skill = read_skill(manifest)
    except FerruleError as error:
        raise FerruleError(str(error).replace(str(folder), name)) from None
    files = {file: status for file, status in tree.walk(folder) if stat.S_ISREG(status.st_mode)}
    warnings = [text.replace(f"{folder}/", "") for text in skill.warnings]
    if not skill.body.strip():
        warnings.append(f"{manifest.name} has no instructions.")
    warnings += filter(None, (_hidden_text(folder, file) for file in sorted(files)))
    if len(warnings) > _MOST_WARNINGS:
        warnings[_MOST_WARNINGS:] = [f"{len(warnings) - _MOST_WARNINGS:,} more like these."]
    return Inspection(
        id=name,
        kind="skill",
        source=source,
        hash=tree.tree_hash(folder),
        description=skill.description,
        license=skill.text("license") or _license_file(folder, files),
        files=tuple(sorted(files)),
        size=sum(status.st_size for status in files.values()),
        scripts=tuple(
            file
            for file in sorted(files)
            if files[file].st_mode & 0o100 or file.endswith(_SCRIPT_SUFFIXES)
        ),
        warnings=tuple(warnings),
        content=skill.body[:_MOST_CONTENT],
    )


def _hidden_text(folder: Path, name: str) -> str:
    """Characters that a model reads and a person does not see."""
    with (folder / name).open(encoding="utf-8-sig") as file:
        line = 1
        try:
            for text in iter(lambda: file.read(1 << 18), ""):
                if "\0" in text:
                    break
                if (not text.isascii() or "\x1b" in text) and (found := re.search(_HIDDEN, text)):
                    line += text.count("\n", 0, found.start())
                    return f"{name}, line {line}, holds hidden Unicode (U+{ord(found[0]):04X})."
                line += text.count("\n")
        except UnicodeDecodeError:
            pass
    return ""


def _license_file(folder: Path, files: Iterable[str]) -> str:
    for name in files:
        if name.upper().startswith(("LICENSE", "LICENCE", "COPYING")) and "/" not in name:
            with (folder / name).open(encoding="utf-8-sig", errors="replace") as file:
                return f"{file.read(500).strip().partition(chr(10))[0][:80]} (see {name})"
    return ""
