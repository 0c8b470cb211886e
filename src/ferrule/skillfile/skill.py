"""What a `SKILL.md` or a flat skill says."""

import os
import re
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ferrule.config.files import read_text
from ferrule.contracts.text import SWITCHES, encodable, one_line
from ferrule.skillfile.frontmatter import split

MANIFEST = "SKILL.md"
CODEX_POLICY = "agents/openai.yaml"
MAX_DESCRIPTION = 4_000
MAX_GLOBS = 100

_IMPLICIT = r"""allow_implicit_invocation["']?\s*:\s*["']?(\w+)"""


class SkillFile(Struct, frozen=True):
    name: str
    """A label, never a path. Empty if the file gives none."""
    description: str
    """One line. The first paragraph, if the file gives none."""
    body: str
    paths: tuple[str, ...]
    model_invocable: bool
    user_invocable: bool
    argument_hint: str
    fields: dict[str, Any]
    """All of the frontmatter, with keys in lower case. See `text`."""
    warnings: tuple[str, ...]

    def text(self, key: str) -> str:
        """Any field, such as `license`, as one line."""
        return _line(self.fields.get(key))


def find_manifest(folder: str | Path) -> Path | None:
    """A folder's `SKILL.md`, in whatever case it is written."""
    try:
        names = [name for name in os.listdir(folder) if name.lower() == "skill.md"]  # noqa: PTH208
    except OSError:
        return None
    return Path(folder, MANIFEST if MANIFEST in names else min(names)) if names else None


def read_skill(path: Path) -> SkillFile:
    """Reads a skill, with what Codex's file beside it says about who may load it.

    Raises `FerruleError` for a file that is unreadable, above 1 MiB or not UTF-8.
    """
    skill = parse_skill(read_text(path), path)
    if path.name.lower() == "skill.md" and is_explicit_in_codex(path.parent):
        return replace(skill, model_invocable=False)
    return skill


def is_explicit_in_codex(folder: Path) -> bool:
    """Whether Codex's file in a skill's folder lets only the user start it."""
    if not os.path.isfile(policy := folder / CODEX_POLICY):  # noqa: PTH113
        return False
    # Found by its name, so that a slip elsewhere in that file cannot switch it off.
    said = re.findall(_IMPLICIT, re.sub(r"(?m)(^|\s)#.*", "", read_text(policy)))
    return not all(SWITCHES.get(it.lower(), True) for it in said)


def parse_skill(text: str, origin: object) -> SkillFile:
    """Takes any text. `origin` starts each warning."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    fields, body, fault = split(text)
    warnings = [f"{origin}, {fault}."] if fault else []
    if not text.strip():
        warnings.append(f"{origin}: the file is empty. Write the skill's instructions in it.")

    def switch(key: str, default: bool) -> bool:
        value = _line(fields.get(key, fields.get(key.replace("-", "_"))))
        if value and value.lower() not in SWITCHES:
            warnings.append(f"{origin}: `{key}` is {value!r}, and is ignored. Write true or false.")
        return SWITCHES.get(value.lower(), default)

    globs = globs_in(fields.get("paths"))
    if len(globs) > MAX_GLOBS:
        warnings.append(f"{origin}: only the first {MAX_GLOBS} globs of `paths` are used.")
    hint = fields.get("argument-hint")
    return SkillFile(
        name=_line(fields.get("name"), 200),
        description=_line(fields.get("description")) or _first_paragraph(body),
        body=body.strip("\n").rstrip(),
        paths=tuple(globs[:MAX_GLOBS]),
        model_invocable=not switch("disable-model-invocation", False),
        user_invocable=switch("user-invocable", True),
        # `argument-hint: [file]` is a list to YAML.
        argument_hint=f"[{_line(hint, 200)}]" if isinstance(hint, list) else _line(hint, 200),
        fields=fields,
        warnings=tuple(warnings),
    )


def _line(value: object, limit: int = MAX_DESCRIPTION) -> str:
    """Looks only one level down, since aliases can make a small file a huge tree."""
    if isinstance(value, dict):
        value = [f"{key}: {item}" for key, item in value.items() if isinstance(item, str)]
    if isinstance(value, list):
        value = ", ".join(item[:limit] for item in value if isinstance(item, str))
    return encodable(one_line(value, limit)) if isinstance(value, str) else ""


def _first_paragraph(body: str) -> str:
    """The first prose, or the first heading if there is nothing else."""
    start = re.sub(r"(?s)<!--.*?(-->|\Z)|```.*?(```|\Z)", "", body[:20_000])
    prose = re.sub(r"(?m)^(#+( .*)?|[-=*_]{3,} *|.+\n={3,} *)$", "", start).strip()
    return _line(
        re.split(r"\n\s*\n", prose)[0] or start.strip().lstrip("#").partition("\n")[0], 500
    )


def globs_in(value: object) -> list[str]:
    """A list, or one string with commas between its globs and within their braces."""
    if isinstance(value, str):
        bracketed = re.fullmatch(r"\[([^\[\]]*)\]", value.strip())
        value = re.findall(r"(?:\{[^{}]*\}|[^,\n])+", bracketed[1] if bracketed else value)
    items = value if isinstance(value, list) else []
    globs = (item.strip().strip("\"'") for item in items if isinstance(item, str))
    return [encodable(glob) for glob in globs if glob]
