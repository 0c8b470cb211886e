"""The agents that can be handed a task: presets, and what `harnesses.json` adds or changes."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, to_builtins

from ferrule.config.document import BadValue, Node, parse_document
from ferrule.config.files import Warn
from ferrule.config.values import convert, folded
from ferrule.contracts.errors import FerruleError

MOST_SECONDS = 86_400


class Engine(Struct, frozen=True):
    bin: Annotated[str, Meta(min_length=1)]
    argv: tuple[str, ...] = ()
    timeout_sec: Annotated[float, Meta(gt=0, le=MOST_SECONDS)] = 600
    output: Literal["text", "json"] = "text"
    env: tuple[str, ...] = ()
    """Variables to pass on."""
    writable: tuple[str, ...] = ()
    """Relative ones are under the home folder."""


_NO_COMMITS = ("--no-auto-commits", "--no-dirty-commits", "--no-gitignore")

# Without their edit flags, the first three write nothing and still exit 0.
PRESETS = {
    "claude": Engine(
        "claude",
        ("-p", "--permission-mode", "acceptEdits", "--", "{prompt}"),
        writable=(".claude", ".claude.json"),
    ),
    "codex": Engine(
        "codex",
        ("exec", "--skip-git-repo-check", "--sandbox", "workspace-write", "--", "{prompt}"),
        writable=(".codex",),
    ),
    "gemini": Engine(
        "gemini", ("--approval-mode", "auto_edit", "--prompt={prompt}"), writable=(".gemini",)
    ),
    "opencode": Engine(
        "opencode",
        ("run",),
        writable=tuple(
            f"{folder}/opencode" for folder in (".config", ".cache", ".local/share", ".local/state")
        ),
    ),
    "aider": Engine(
        "aider", ("--yes-always", *_NO_COMMITS, "--message={prompt}"), writable=(".aider",)
    ),
    "crush": Engine(
        "crush", ("run", "--quiet", "--", "{prompt}"), writable=(".local/share/crush",)
    ),
    "pi": Engine("pi", ("-p",), writable=(".pi/agent",)),
    "goose": Engine(
        "goose",
        ("run", "-t", "{prompt}"),
        writable=(".local/share/goose", ".local/state/goose"),
    ),
}


class Needs(Struct, frozen=True):
    """What a known program needs, under whatever name an engine runs it."""

    prefixes: tuple[str, ...]
    """How its own variables start. Those that hold no secret are passed on."""
    variables: dict[str, str] = {}
    reads: tuple[str, ...] = ()
    """Its configuration under the home folder."""
    outside_git: tuple[str, ...] = ()
    """Arguments for a workspace that is in no repository."""
    about_login: str = ""


NEEDS = {
    "claude": Needs(("CLAUDE_", "ANTHROPIC_", "DISABLE_")),
    "codex": Needs(("CODEX_", "OPENAI_")),
    "gemini": Needs(
        ("GEMINI_", "GOOGLE_"),
        {"GEMINI_CLI_TRUST_WORKSPACE": "true"},
        about_login="Gemini CLI no longer serves personal Google logins. Set GEMINI_API_KEY, and "
        'put {"gemini": {"env": ["GEMINI_API_KEY"]}} in harnesses.json.',
    ),
    "opencode": Needs(("OPENCODE_",)),
    "aider": Needs(
        ("AIDER_", "OPENAI_", "OLLAMA_"), reads=(".aider.conf.yml",), outside_git=("--no-git",)
    ),
    "crush": Needs(("CRUSH_",), reads=(".config/crush",)),
    "pi": Needs(("PI_",)),
    "goose": Needs(("GOOSE_", "OLLAMA_"), reads=(".config/goose",)),
}


def overlay(engines: dict[str, Engine], text: str, file: Path, warn: Warn) -> None:
    """Adds a file's engines. One with a known name overrides only the fields that it gives.

    An override may be what reins an engine in, so the preset does not run in a bad one's place.
    """
    try:
        entries = parse_document(text, file).fields()
    except FerruleError as error:
        engines.clear()
        warn(f"{error} No engine runs until it is mended.")
        return
    for name, entry in entries.items():
        if name == "$schema" or entry.value is None:
            continue
        try:
            engines[name] = convert(_completed(entry, engines.pop(name, None)), Engine, warn)
        except BadValue as fault:
            warn(fault.costing(f"the engine {name!r} is skipped"))


def _completed(entry: Node, base: Engine | None) -> Node:
    given = {key: node for key, node in entry.fields().items() if node.value is not None}
    inherited = entry.holding(to_builtins(base) or {}).fields()
    taken = set(map(folded, given))
    return entry.with_fields({k: v for k, v in inherited.items() if folded(k) not in taken} | given)
