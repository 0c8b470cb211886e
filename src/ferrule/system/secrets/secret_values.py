"""Picks the secrets out of a secret file, which also holds ports, hosts and the like."""

import re
from collections.abc import Iterator
from urllib.parse import unquote

from ferrule.system.secrets.secret_names import is_secret_name

SHORTEST = 8
"""Ordinary text would match a shorter value, unless it mixes letters with something else."""

_EVERYDAY = (
    "postgres postgresql password passwords changeme changeit change-me change_me localhost "
    "development production staging username database rabbitmq keycloak minioadmin wordpress "
    "administrator elasticsearch placeholder undefined disabled required optional mongodb "
    "sqlserver clickhouse influxdb keystore external internal environment"
)
_PUBLIC_NAME = (
    r"(^|_)(HOST|HOSTS|HOSTNAME|PORT|NAME|USER|USERNAME|ENV|ENVIRONMENT|REGION|ZONE|MODEL|DIR|PATH|"
    r"FILE|LEVEL|VERSION|IMAGE|TAG|BUCKET|DB|DATABASE|DOMAIN|EMAIL|TYPE|MODE|DRIVER|PROJECT|MODULE|"
    r"PREFIX|HEADER|ALGORITHM|TZ|LANG|LOCALE|QUEUE|TOPIC|BRANCH|OPTIONS|OPTS|FLAGS|PROJECT_ID|"
    r"FORMAT|TITLE|TIMEZONE|BACKEND|PROVIDER|CLASS|COMMAND|ORIGINS?|SCOPES?|FEATURES|SCHEMA|TABLE)$"
)
_PLAIN_VALUE = (
    r"[A-Z]?[a-z]{1,12}([-_. ,:][A-Z]?[a-z]{1,10}|[-_.:]v?\d{1,2})?|[\d.,:+ TZ-]+|"
    r"[~.]{0,2}/[\w./-]*|[A-Z][a-z]+(,? [A-Za-z][a-z]*)+[.!?]?|[\w.+-]+@[\w.-]+|"
    r"[a-z\d-]+(\.[a-z\d-]+)*\.[a-z]{2,10}(:\d+)?"
)
_ASSIGNMENT = (
    r"""(?<![\w.-])([A-Za-z_][\w.-]*+)["']?[ \t]*+(?:=|:(?!//))[ \t]*+"""
    r"""(?:"((?:[^"\\\n]|\\.)*+)"|'([^'\n]*+)'|([^\s{\[][^\n]*+))"""
)
URL_PASSWORD = r"""://[^\s/:"'<>]{0,256}+:(?!\d{1,5}[?#])([^\s/"<>]{1,512})@(?=[\w\[$<{%])"""
TEMPLATE = r"\$\{.*\}|\$\(.*\)|\$[A-Z_][A-Z_\d]*|\$[a-z_]+|#?\{.*\}|<.*>|%(\(\w+\))?[sv]|\*+|\.\.\."


def is_distinctive(value: str) -> bool:
    """Whether a secret can be hidden wherever it stands, without harm to ordinary text."""
    if value.lower() in _EVERYDAY.split() or len(set(value)) < 3 or re.fullmatch(TEMPLATE, value):
        return False
    mixed = not value.isalpha() and any(map(str.isalpha, value))
    return len(value) >= SHORTEST or (len(value) >= 6 and mixed)


def is_credential(name: str, value: str) -> bool:
    """Whether a server's variable or flag holds one, though its name does not say so outright."""
    name = _as_variable(name)
    if "://" in value:
        is_address = re.search(r"(^|_)(DSN|WEBHOOK)(_|$)", name)
        return bool(is_address and (re.search("//[^/]+@", value) or any(_secrets_of_url(value))))
    if _is_public_name(name) or not is_distinctive(value) or value.startswith(("/", "~/", "./")):
        return False
    if re.search(r"(^|_)(PWD|PW)$", name):
        return True
    if re.search(r"(^|_)(AUTH|BEARER|COOKIES?|SESSION|JWT|SALT|CREDS?)(_|$)", name):
        return not re.fullmatch(_PLAIN_VALUE, value[:200]) and not value.startswith("{")
    is_random = all(re.search(it, value) for it in (r"\A[\w+=-]{24,}\Z", r"[a-z]\d", r"\d[A-Z]"))
    return bool(name) and is_random and not re.search(r"(^|_)(IDS?|HASH|INTEGRITY)$", name)


def secrets_in(name: str, text: str) -> Iterator[str]:
    """`name` is the file's, which tells its format."""
    pairs = list(_pairs(name, text))
    public = {value for key, value in pairs if _is_public_name(key)}
    for key, value in pairs:
        if "://" in value:
            yield from (part for part in _secrets_of_url(value) if part not in public)
        elif "-----BEGIN" in value or _is_public_name(key):
            continue
        elif not key or is_secret_name(_as_variable(key)):
            # A password that is also the user's or the project's name is a word like any other.
            if value not in public and not re.fullmatch(r"[~.]{0,2}/[a-z\d_./-]*", value):
                yield value
        elif len(value) >= SHORTEST and not (
            len(value) < 200 and re.fullmatch(_PLAIN_VALUE, value)
        ):
            yield value


def _pairs(name: str, text: str) -> Iterator[tuple[str, str]]:
    if name == ".netrc":
        yield from re.findall(r"\b(password)\s+(\S+)", text)
    elif name in (".pgpass", ".htpasswd"):
        yield from (("", line.rpartition(":")[2]) for line in text.splitlines())
    elif name == ".git-credentials":
        yield from (("", word) for word in text.split())
    elif re.fullmatch(r"\s*+[^\s=:]++={0,2}\s*+", text) and not re.match(r"[A-Z_]+=", text):
        yield "", text.strip()  # The file is one key.
    elif not text.lstrip().startswith("-----BEGIN"):
        for key, double, single, bare in re.findall(_ASSIGNMENT, text):
            value = double or single or bare.partition(" #")[0].strip(" \t\r,;")
            yield key, value
            if "\\" in double:
                yield key, re.sub(r"\\(.)", r"\1", double)


def _secrets_of_url(url: str) -> Iterator[str]:
    for password in re.findall(URL_PASSWORD, url):
        yield from (password, unquote(password))
    # A webhook's address is itself the secret.
    _, _, rest = re.sub(r"^[^/]*//([^/@]*)@", r"//host/\1/", url).partition("//")
    for part in re.findall(r"[\w-]{20,}", rest.partition("/")[2]):
        if not re.fullmatch(r"[a-z]{1,15}([-_]([a-z]{1,15}|v?\d{1,4}))*", part[:200]):
            yield part


def _as_variable(key: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[.-]", "_", key).upper()


def _is_public_name(key: str) -> bool:
    return bool(re.search(_PUBLIC_NAME, _as_variable(key)))
