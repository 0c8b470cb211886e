"""The variables that children get."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from ferrule.system.secrets.redact import Redactor, is_secret_name

SYSTEM_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")

HIDDEN_STATE = "INSIDE_FERRULE_SANDBOX"
"""Set for a confined child, to the state folder that it cannot see."""

_PROVIDERS = (
    "FERRULE NULLRAY OPENAI OPENAI_COMPAT AZURE_OPENAI ANTHROPIC GEMINI GOOGLE OPENROUTER GROQ "
    "MISTRAL DEEPSEEK XAI TOGETHER FIREWORKS CEREBRAS MOONSHOT DASHSCOPE ZAI NVIDIA PERPLEXITY "
    "COHERE OLLAMA LMSTUDIO LLAMA LLAMACPP VLLM CODEX"
)
PROVIDER_KEYS = frozenset(f"{name}_API_KEY" for name in _PROVIDERS.split()) | {
    "ANTHROPIC_AUTH_TOKEN",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "HF_TOKEN",
    "LM_API_TOKEN",
    "FERRULE_SERVE_TOKEN",
    "FERRULE_TOKEN",
}

_MINIMAL = frozenset(
    {"HOME", "LANG", "LC_ALL", "LC_CTYPE", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ"}
    | {"USER", "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"}
)

_PROXIES = r"(?i)(https?|all|npm_config(_https)?|pip)_proxy"
_NETWORK = r"(?i)(https?|all|no)_proxy|(requests|curl|aws)_ca_bundle"
_MAY_BE_SECRET = (
    r"(?i)TOKEN|SECRET|PASSW|KEYS?$|_PWD$|AUTH(_|$)|COOKIE$|_DSN$|WEBHOOK|_SESSION(_|$)"
)
_SESSION_VARIABLES = ("DBUS_SESSION_BUS_ADDRESS", "XDG_SESSION_", "DESKTOP_SESSION")

_CACHES = {
    "XDG_CACHE_HOME": "",
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "npm_config_cache": "npm",
    "YARN_CACHE_FOLDER": "yarn",
    "BUN_INSTALL_CACHE_DIR": "bun",
    "CARGO_HOME": "cargo",
    "GOCACHE": "go-build",
    "GOMODCACHE": "go-mod",
    "GRADLE_USER_HOME": "gradle",
}


def inherited(env: Mapping[str, str], *, minimal: bool) -> dict[str, str]:
    if minimal:
        return {name: value for name, value in env.items() if name in _MINIMAL}
    return {name: value for name, value in env.items() if name not in PROVIDER_KEYS}


def for_server(env: Mapping[str, str], *, confined: bool) -> dict[str, str]:
    """What an MCP server gets unasked: the user's variables less secrets, or few if confined."""
    redact = Redactor({})

    def is_harmless(name: str, value: str) -> bool:
        if name in PROVIDER_KEYS or redact(value) != value:
            return False
        by_name = is_secret_name(name) or re.search(_MAY_BE_SECRET, name)
        is_path = value.startswith("/") and os.path.lexists(value)  # Such as SSH_AUTH_SOCK.
        return not by_name or is_path or name.startswith(_SESSION_VARIABLES)

    return {
        name: value
        for name, value in env.items()
        if name in _MINIMAL
        or re.fullmatch(_NETWORK, name)  # With its password: nothing works without the proxy.
        or (not confined and is_harmless(name, value))
    }


def without_proxies(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if not re.fullmatch(_PROXIES, name)}


def private_folders(temporary: Path, caches: Path) -> dict[str, str]:
    """Points a confined child at folders that it can write, in place of the user's."""
    return {"TMPDIR": str(temporary)} | {name: str(caches / sub) for name, sub in _CACHES.items()}


def path_with(env: Mapping[str, str], *first: str | Path) -> str:
    """`PATH` with these folders in front."""
    rest = env.get("PATH", os.defpath).split(os.pathsep)
    return os.pathsep.join(dict.fromkeys([*map(str, first), *rest]))


def with_venv(env: Mapping[str, str], workspace: Path) -> dict[str, str]:
    """The variables that activate the workspace's `.venv`, if it has one."""
    venv = workspace / ".venv"
    if not (venv / "bin").is_dir():
        return {}
    return {"PATH": path_with(env, venv / "bin"), "VIRTUAL_ENV": str(venv)}
