"""Runs one engine in the sandbox, and turns what it prints into a result."""

import json
import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from ferrule.contracts.errors import ToolError
from ferrule.contracts.tools import Output
from ferrule.features.harness.engines import NEEDS, Engine, Needs
from ferrule.system.processes.capture import shortened
from ferrule.system.processes.environment import PROVIDER_KEYS
from ferrule.system.secrets.redact import Redactor, is_secret_name
from ferrule.system.spawner import Access, Finished, Spawner

KEPT_BYTES = 60_000

_MOST_READ = 8 << 20
_MOST_ARGUMENT_BYTES = 120_000
_ANSWER_FIELDS = ("result", "output", "text", "response")
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")


def locate(engine: Engine, spawner: Spawner) -> str | None:
    name = engine.bin.replace("{cwd}", str(spawner.spec.workspace))
    if os.sep in name:
        name = str(_under(spawner.spec.workspace, name, spawner.spec.home))
    return shutil.which(name, path=spawner.env.get("PATH", os.defpath))


def arguments_of(engine: Engine, prompt: str, workspace: Path) -> list[str]:
    """One pass, so that a `{cwd}` in the prompt stays as it is."""
    values = {"{prompt}": prompt, "{cwd}": str(workspace)}
    words = [re.sub(r"\{(prompt|cwd)\}", lambda it: values[it[0]], word) for word in engine.argv]
    if not any((folder / ".git").exists() for folder in (workspace, *workspace.parents)):
        words[:0] = _needs(engine).outside_git
    if any(len(word.encode(errors="replace")) > _MOST_ARGUMENT_BYTES for word in words):
        raise ToolError(f"This engine takes a prompt of {_MOST_ARGUMENT_BYTES:,} bytes at most.")
    return words


async def run_engine(
    engine: Engine, argv: list[str], prompt: str, seconds: float, spawner: Spawner
) -> Finished:
    home, needs = spawner.spec.home, _needs(engine)
    writable = tuple(_made(_under(home, name, home)) for name in engine.writable)
    in_argv = any("{prompt}" in word for word in engine.argv)
    return await spawner.run(
        argv,
        timeout=seconds,
        input=None if in_argv else prompt.encode(errors="replace"),
        limit=_MOST_READ,
        access=Access(read=tuple(home / name for name in needs.reads), write=writable),
        env=_variables(engine, needs, spawner.env),
        minimal_env=True,
    )


def result_of(
    engine: Engine, finished: Finished, seconds: float, spawner: Spawner, redact: Redactor
) -> Output:
    text = _answer(finished.stdout) if engine.output == "json" else finished.stdout.strip()
    status = f"Timed out after {seconds:g} s" if finished.code is None else ""
    status = status or f"Exit status {finished.code}"
    if any(redact(it) != it for it in (finished.stdout, finished.stderr, text)):
        withheld = "The output was withheld, because it seems to hold credentials."
        return Output(f"{withheld} [{status}]", is_error=finished.code != 0)
    if finished.code == 0:
        return Output(shortened(text or finished.stderr.strip(), KEPT_BYTES) or "(no output)")
    text = shortened(f"{text}\n{finished.stderr.strip()}".strip(), KEPT_BYTES)
    remarks = [f"[{status}]", spawner.sandbox.explain(text), _about_keys(engine, text, spawner.env)]
    return Output("\n".join(filter(None, [text, *remarks])), is_error=True)


def _needs(engine: Engine) -> Needs:
    return NEEDS.get(Path(engine.bin).name, Needs(()))


def _about_keys(engine: Engine, text: str, env: Mapping[str, str]) -> str:
    if not re.search(r"(?i)api.?key|log(ged)? ?in|auth|eligible|no longer supp", text[-2_000:]):
        return ""
    keys = PROVIDER_KEYS.intersection(env)
    if (advice := _needs(engine).about_login) and keys.isdisjoint(engine.env):
        return advice
    if not (kept_back := sorted(keys.difference(engine.env))):
        return ""
    return f'An engine gets {", ".join(kept_back)} only if its "env" in harnesses.json lists it.'


def _answer(stdout: str) -> str:
    """From the whole output, or else from the last line of it that has an answer."""
    for candidate in (stdout, *reversed(stdout.splitlines()[-200:])):
        try:
            value = json.loads(candidate)
        except (ValueError, RecursionError):
            continue
        for field in _ANSWER_FIELDS if isinstance(value, dict) else ():
            if (answer := value.get(field)) is not None:
                return answer if isinstance(answer, str) else json.dumps(answer)
    return stdout.strip()


def _variables(engine: Engine, needs: Needs, env: Mapping[str, str]) -> dict[str, str]:
    return needs.variables | {
        name: value
        for name, value in env.items()
        if name in engine.env
        or name.upper() in _PROXIES
        or (name.startswith(needs.prefixes) and not is_secret_name(name))
    }


def _under(base: Path, name: str, home: Path) -> Path:
    return home / name[2:] if name.startswith("~/") else base / name


def _made(path: Path) -> Path:
    """Only what exists can be granted, and an engine that has never run has made nothing yet."""
    if not os.path.lexists(path):
        if path.suffix == ".json":
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(0o600)
            path.write_text("{}")
        else:
            path.mkdir(0o700, parents=True)
    return path
