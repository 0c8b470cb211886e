"""Which files and variables hold secrets, going by their names."""

import os
import re

_NAMES = frozenset(
    {".env", ".envrc", ".flaskenv", ".dev.vars", ".secrets", ".secret", ".vault-token", ".s3cfg"}
    | {".netrc", "_netrc", ".npmrc", ".pypirc", ".pgpass", ".my.cnf", ".git-credentials", ".boto"}
    | {".htpasswd", ".dockercfg", ".terraformrc", ".vault_pass", ".vault-password", "kubeconfig"}
    | {"credentials.json", "credentials.toml", "credentials.yaml", "credentials.yml"}
    | {"secrets.json", "secrets.toml", "secrets.yaml", "secrets.yml", "local.settings.json"}
    | {"token.json", "token.pickle", "credentials.tfrc.json", ".credentials.json"}
)
_STARTS = (
    *(".env.", ".env-", ".env_", ".dev.vars.", ".secrets."),
    *("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"),
)
_ENDS = (
    *(".env", ".env~", ".pem", ".key", ".p8", ".p12", ".pfx", ".jks", ".keystore", ".ppk", ".kdbx"),
    *(".tfstate", ".tfstate.backup", ".tfvars", ".tfvars.json", ".kubeconfig", ".keytab"),
    *("kubeconfig.yaml", "kubeconfig.yml"),
)
_KEY_IN_JSON = re.compile(
    r"client_secrets?[._-]|service[_-]?account([_-]?key|\.)|firebase-adminsdk|_credentials\."
)
_IN_FOLDER = frozenset(
    {(".docker", "config.json"), (".gem", "credentials"), (".cargo", "credentials")}
    | {("gh", "hosts.yml"), (".codex", "auth.json"), ("containers", "auth.json")}
)
_PUBLIC_ENDS = (".example", ".sample", ".template", ".dist", ".pub")
_FOLDERS = frozenset({".ssh", ".gnupg", ".aws", ".kube", ".secrets"})

_VARIABLE = (
    r"(^|_)(KEY|PASS|PASSPHRASE|CREDENTIALS?|PAT)(_|$)|(APIKEY|TOKEN|SECRET|PASSW(OR)?D)(_|$)"
)


def has_secret_name(path: str | os.PathLike[str]) -> bool:
    # Lower case, since macOS takes `.ENV` for `.env`.
    *folders, name = os.fspath(path).lower().split("/")
    return is_secret_file(name, "".join(folders[-1:]), any(map(is_secret_folder, folders)))


def is_secret_file(name: str, folder: str, in_secret_folder: bool) -> bool:
    """`name` and its `folder`'s name are in lower case."""
    return (
        in_secret_folder
        or name in _NAMES
        or name in _FOLDERS
        or name.startswith(_STARTS)
        or name.endswith(_ENDS)
        or (name.endswith(".json") and bool(_KEY_IN_JSON.search(name)))
        or (folder, name) in _IN_FOLDER
    ) and not name.endswith(_PUBLIC_ENDS)


def holds_no_secret(name: str, text: str) -> bool:
    """Whether a file with a secret's name is plainly harmless, as a bundle of certificates is."""
    if name.endswith(".npmrc"):
        text = re.sub(r"(?m)^[^=\n]*=\s*\$\{\w+\??\}\s*$", "", text)
        has_login = re.search(r"(?i)(auth|token|password|key)\w*\s*=|://\S*@", text)
        return not has_login and bool(re.fullmatch(r"(\s*+([#;].*+|[^\s=]++ *=.*+))*+\s*", text))
    labels = set(re.findall(r"-----BEGIN ([A-Z ]+)-----", text)) if name.endswith(".pem") else None
    return not text.strip() or bool(labels and labels <= {"CERTIFICATE", "PUBLIC KEY"})


def is_secret_folder(name: str) -> bool:
    return name in _FOLDERS


def is_secret_name(variable: str) -> bool:
    return bool(re.search(_VARIABLE, variable.upper()))
