"""Which files and variables hold secrets, going by their names."""

import os
import re

_NAMES = frozenset(
    {".env", ".envrc", ".netrc", ".npmrc", ".pypirc", ".pgpass", ".git-credentials", ".htpasswd"}
    | {"credentials.json", "credentials.toml", "secrets.json", "secrets.toml", "secrets.yaml"}
    | {"secrets.yml", "service-account.json", ".dev.vars"}
)
_STARTS = (".env.", ".env-", ".env_", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519")
_ENDS = (
    *(".env", ".env~", ".pem", ".key", ".p12", ".pfx", ".jks", ".keystore", ".ppk"),
    *(".tfstate", ".tfstate.backup"),
)
_PUBLIC_ENDS = (".example", ".sample", ".template", ".dist", ".pub")
_FOLDERS = frozenset({".ssh", ".gnupg", ".aws", ".kube"})

_VARIABLE = (
    r"(^|_)(KEY|PASS|PASSPHRASE|CREDENTIALS?|PAT)(_|$)|(APIKEY|TOKEN|SECRET|PASSW(OR)?D)(_|$)"
)


def has_secret_name(path: str | os.PathLike[str]) -> bool:
    # Lower case, since macOS takes `.ENV` for `.env`.
    *folders, name = os.fspath(path).lower().split("/")
    return is_secret_file(name, any(map(is_secret_folder, folders)))


def is_secret_file(name: str, in_secret_folder: bool) -> bool:
    """`name` is in lower case."""
    return (
        in_secret_folder
        or name in _NAMES
        or name in _FOLDERS
        or name.startswith(_STARTS)
        or name.endswith(_ENDS)
    ) and not name.endswith(_PUBLIC_ENDS)


def is_secret_folder(name: str) -> bool:
    return name in _FOLDERS


def is_secret_name(variable: str) -> bool:
    return bool(re.search(_VARIABLE, variable.upper()))
