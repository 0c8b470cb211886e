"""Keeps the user's package registries in force in the sandbox, without their logins.

A package manager that cannot read its settings asks the public registry for private names.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from ferrule.system.disk.files import write_atomic

_LOGIN = r"(?i)auth(?!or)|passw|token|secret|username|_?key\b|keyfile|client.cert"
_USER_IN_URL = r"(?<=://)[^\s/]*@"
_ADDRESS = r"(?i)://|GOPRIVATE|GONOPROXY"

# The variable that names another file in their place, and the usual files.
_COPIED = (
    ("npm_config_userconfig", ("~/.npmrc",)),
    ("PIP_CONFIG_FILE", ("~/.pip/pip.conf", "pip/pip.conf")),
)
# Each file with the programs that read it.
_OTHERS = {
    "uv/uv.toml": "uv|uvx",
    "pnpm/rc": "pnpm",
    "go/env": "go",
    "~/.yarnrc": "yarn",
    "~/.yarnrc.yml": "yarn",
    "~/.bunfig.toml": "bun|bunx",
    "~/.condarc": "conda|mamba|micromamba",
    "~/.gemrc": "gem",
    "~/.bundle/config": "bundle",
    "~/.m2/settings.xml": "mvn|mvnw",
}
_OUT_OF_USE = {"~/.cargo/config.toml": "cargo", "~/.gradle/init.gradle": "gradle|gradlew"}
"""Their folders are replaced by the workspace's own caches."""


class Registries:
    def __init__(self, env: Mapping[str, str], home: Path, copies: Path) -> None:
        self._env = env
        self._home = home
        self._copies = copies

    def copy(self) -> dict[str, str]:
        """Copies npm's and pip's settings without logins. Gives the variables that name them."""
        variables: dict[str, str] = {}
        for variable, names in _COPIED:
            given = [name for name in self._env if name.lower() == variable.lower()]
            files = [*map(self._path, names), *(Path(self._env[name]) for name in given)]
            # Of several, the last has the last word.
            if text := next(filter(None, map(_text, reversed(files))), ""):
                lines = filter(_is_harmless, text.splitlines())
                clean = re.sub(_USER_IN_URL, "", "\n".join(lines)) + "\n"
                copy = self._copies / variable.lower()
                if _text(copy) != clean:
                    write_atomic(copy, clean.encode(), private=True)
                variables |= dict.fromkeys([variable, *given], str(copy))
        return variables

    def readable(self) -> Iterator[Path]:
        """Other package managers' settings, where they hold no login."""
        for path in map(self._path, _OTHERS):
            if (text := _text(path)) and not _has_login(text):
                yield path

    def lost_to(self, command: str) -> Iterator[Path]:
        """Settings that name a registry, and that a program of this command will not see."""
        for name, programs in (_OTHERS | _OUT_OF_USE).items():
            if re.search(rf"(?<![\w.-])({programs})\s", command):
                text = _text(self._path(name))
                if re.search(_ADDRESS, text) and (name in _OUT_OF_USE or _has_login(text)):
                    yield self._path(name)

    def _path(self, name: str) -> Path:
        if name.startswith("~/"):
            return self._home / name[2:]
        return Path(self._env.get("XDG_CONFIG_HOME") or self._home / ".config", name)


def npm_registries(npmrc: Path) -> dict[str, str]:
    """The registries that a project's `.npmrc` names, as variables, for when it is hidden."""
    found = re.findall(r"(?m)^[ \t]*((?:@[\w.-]+:)?registry)[ \t]*=[ \t]*(\S+)", _text(npmrc))
    return {f"npm_config_{key}": re.sub(_USER_IN_URL, "", url.strip("'\"")) for key, url in found}


def _key(line: str) -> str:
    """Without the address or scope that npm puts before a key."""
    return line.partition("=")[0].partition("://")[0].rpartition(":")[2]


def _is_harmless(line: str) -> bool:
    is_comment = line.lstrip().startswith(("#", ";"))  # It may be an old login.
    return not is_comment and not re.search(_LOGIN, _key(line))


def _has_login(text: str) -> bool:
    return bool(re.search(_LOGIN, text) or re.search(_USER_IN_URL, text))


def _text(path: Path) -> str:
    with suppress(OSError):
        if path.is_file():
            return path.read_text(encoding="utf-8-sig", errors="replace")
    return ""
