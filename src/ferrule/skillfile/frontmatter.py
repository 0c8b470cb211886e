"""Splits off the frontmatter and reads its fields, also where they are not valid YAML."""

import re
from typing import Any

MAX_YAML_CHARACTERS = 64_000
MAX_NESTING_MARKS = 500
"""libyaml recurses without a limit, so text with more brackets than this is read line by line."""

_FENCED = r"\A\s*---+[ \t]*\n(.*?)^(?:---+|\.\.\.)[ \t]*$\n?"
_BELOW_A_NOTICE = r"(?m)^---+[ \t]*\n(?=(?:[ \t]*(?:#.*)?\n)*[A-Za-z][\w-]*:)"
_TELLING_KEYS = {"name", "description", "disable-model-invocation", "tools", "paths", "globs"}
_LONGEST_NOTICE = 4_000
_KEY = r"(?m)^([^\W\d][\w.-]*)[ \t]*[:：]"


def split(text: str, *, may_have_notice: bool = True) -> tuple[dict[str, Any], str, str]:
    """The fields, the body, and what was wrong, if anything. Every scalar is a string."""
    fenced = re.match(_FENCED, text, re.DOTALL | re.MULTILINE)
    if fenced:
        fields, fault = _fields(fenced[1], text.count("\n", 0, fenced.start(1)) + 1)
        # Two rules with prose between them are part of the body.
        return (fields, text[fenced.end() :], fault) if fields or not fault else ({}, text, "")
    opened = re.match(r"\s*---+[ \t]*\n(?=(?:name|description):)", text)
    if not opened:
        return _below_notice(text) if may_have_notice else ({}, text, "")
    head, _, body = text[opened.end() :].partition("\n\n")
    fault = "line 1: the frontmatter has no closing `---`, so it ends at the first empty line"
    return _fields(head, 2)[0], body, fault


def as_json(text: str) -> dict[str, Any]:
    """The frontmatter with YAML's own types, as other programs read it. Empty if it is invalid."""
    import msgspec
    import yaml

    fenced = re.match(_FENCED, text.replace("\r\n", "\n"), re.DOTALL | re.MULTILINE)
    if not fenced or not _yaml(fenced[1])[0]:
        return {}
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    try:
        # Aliases can make a small text a huge tree.
        if any(isinstance(it, yaml.AliasEvent) for it in yaml.parse(fenced[1], loader)):
            return {}
        return dict(msgspec.to_builtins(yaml.load(fenced[1], loader), str_keys=True))
    except (yaml.YAMLError, ValueError, TypeError):
        return {}


def _below_notice(text: str) -> tuple[dict[str, Any], str, str]:
    """Finds frontmatter under a comment or a licence, which stays in the body."""
    start = re.search(_BELOW_A_NOTICE, text[:_LONGEST_NOTICE])
    if start and start.start() and "```" not in (notice := text[: start.start()]):
        fields, body, fault = split(
            "\n" * notice.count("\n") + text[start.start() :], may_have_notice=False
        )
        if not _TELLING_KEYS.isdisjoint(fields):
            return fields, notice + body, fault
    return {}, text, ""


def _fields(head: str, first_line: int) -> tuple[dict[str, Any], str]:
    import textwrap

    head = textwrap.dedent(head)
    fields, line = _yaml(head)
    if fields is not None:
        return fields, ""
    fields = {}
    keys = list(re.finditer(_KEY, head[:MAX_YAML_CHARACTERS]))
    ends = [key.start() for key in keys[1:]] + [len(head)]
    for key, end in zip(keys, ends, strict=False):
        valid, _ = _yaml(head[key.start() : end])
        fields.update(valid or {key[1].lower(): _as_written(head[key.end() : end])})
    return fields, (
        f"line {first_line + line}: the frontmatter is not valid YAML, so values are taken as "
        "written. Put quotes around that line's value"
    )


def _yaml(text: str) -> tuple[dict[str, Any] | None, int]:
    """The mapping, or else the line of the fault, from 0."""
    import yaml

    marks = sum(map(text.count, ("[", "{", "- ", "? ")))
    if len(text) > MAX_YAML_CHARACTERS or marks > MAX_NESTING_MARKS:
        return None, 0
    try:
        # The base loader builds no objects, and leaves `name: 1.10` and `name: no` as text.
        value = yaml.load(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)) or {}
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        return None, min(mark.line, text.count("\n") - 1) if mark else 0
    if not isinstance(value, dict):
        return None, 0
    fields = {key.lower(): item for key, item in value.items()}
    # YAML ends `description: Fix #12 first` at the `#`, which its author never means.
    if cut := re.search(r"(?m)^description: +([^\s\"'|>#][^\n]* #\S[^\n]*)", text):
        fields["description"] = cut[1]
    return fields, 0


def _as_written(value: str) -> str | list[str]:
    first, *rest = (line.strip() for line in value.split("\n"))
    rest = [line for line in rest if line and not line.startswith("#")]
    if not first and rest and all(line.startswith("- ") for line in rest):
        return [_unquoted(line[2:].strip()) for line in rest]
    return _unquoted(" ".join([first, *rest] if first.strip("|>+-") else rest))


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text
