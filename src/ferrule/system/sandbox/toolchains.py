"""The folders that a confined child needs in order to run the user's programs."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

_SYSTEM = (
    "/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /opt /sys /snap /nix/store /gnu/store "
    "/run/current-system /home/linuxbrew/.linuxbrew /var/lib/dpkg /var/cache/fontconfig "
    "/etc/resolv.conf"
)
_UNDER_HOME = (
    ".pyenv .nvm .volta .fnm .bun/bin .bun/install/global .deno/bin .rustup .cargo/bin .rbenv .rvm "
    ".asdf .sdkman .ghcup .opam .nix-profile go/bin .local/bin .local/lib .local/pipx "
    ".local/share/uv/python .local/share/uv/tools .local/share/pipx .local/share/mise "
    ".local/share/fnm .local/share/pnpm .local/share/claude .local/share/virtualenvs "
    ".cache/pypoetry/virtualenvs .tool-versions"
)
_ROOT_VARIABLES = (
    "PYENV_ROOT NVM_DIR RUSTUP_HOME VIRTUAL_ENV CONDA_PREFIX JAVA_HOME GOROOT "
    "UV_PYTHON_INSTALL_DIR SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE "
    "CURL_CA_BUNDLE AWS_CA_BUNDLE"
)


def toolchain_paths(env: Mapping[str, str], home: Path) -> Iterator[Path]:
    yield from map(Path, [*_SYSTEM.split(), sys.prefix, sys.base_prefix])
    yield from (home / name for name in _UNDER_HOME.split())
    yield from (Path(env[name]) for name in _ROOT_VARIABLES.split() if name in env)
    for folder in map(Path, env.get("PATH", "").split(os.pathsep)):
        yield folder
        if _is_installation(folder, home):
            yield folder.parent


def _is_installation(folder: Path, home: Path) -> bool:
    """Whether programs in this folder need the one above it, as in a virtual environment."""
    if folder.parent == home / ".local":
        return False
    if folder.parts[-2:] == ("node_modules", ".bin"):
        return True
    return folder.name in ("bin", "shims") and any(
        os.path.lexists(folder.parent / name) for name in ("lib", "libexec")
    )


def git_user_files(env: Mapping[str, str], home: Path) -> Iterator[Path]:
    """Git's user configuration and the files that it includes, but no stored credentials."""
    folder = Path(env.get("XDG_CONFIG_HOME") or home / ".config") / "git"
    yield from (folder / "ignore", folder / "attributes")
    for file in (Path(env.get("GIT_CONFIG_GLOBAL") or home / ".gitconfig"), folder / "config"):
        yield file
        with suppress(OSError):
            for name in re.findall(
                r'(?im)^\s*(?:path|excludesfile|attributesfile|template|hookspath)\s*=\s*"?([^"\n]+)',
                os.fsdecode(file.read_bytes()),
            ):
                name = name.strip()
                yield home / name[2:] if name.startswith("~/") else file.parent / name
