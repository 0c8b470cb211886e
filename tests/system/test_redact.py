import base64
import json
import random
import textwrap

import pytest

from ferrule.system.processes.capture import shortened
from ferrule.system.secrets.redact import MARK, Redactor

TOKEN = "ghp_" + "a1B2c3D4e5" * 4
DOTENV = """\
# Local settings
export DB=postgres://app:s3cr%2Ft-pw@db/app
API_TOKEN="quoted value 17"  # mine
STRIPE=Zx81kLmq09PqRsTu77VbNw42
PIN_PASSWORD=hunter2
HOOK=https://hooks.example.org/services/T0A1B2C3D4E5F6G7H8I9J0K1
POSTGRES_USER=shopfront
POSTGRES_PASSWORD=shopfront
CACHE_PASSWORD=postgres
NODE_ENV=development
AWS_REGION=eu-central-1
UPSTREAM=api.example.org:8443
LISTEN=127.0.0.1:3000
GREETING=Hello there, world
"""


def key_lines(width=64, size=1190, seed=1):
    return textwrap.wrap(base64.b64encode(random.Random(seed).randbytes(size)).decode(), width)


def pem(lines, kind="RSA PRIVATE KEY"):
    return [f"-----BEGIN {kind}-----", *lines, f"-----END {kind}-----"]


WRAPPINGS = {
    "plain": "{line}\n",
    "crlf": "{line}\r\n",
    "yaml": "    {line}\n",
    "numbered": "{number:6}\t{line}\n",
    "searched": "deploy/prod.yaml:{number}:  {line}\n",
    "context": "deploy.yaml-{number}-  {line}\n",
    "added": "+{line}\n",
    "removed": "-  {line}\n",
    "mail": "> {line}\n",
    "comment": "# {line}\n",
    "literal": '    "{line}\\n" +\n',
    "json": "{line}\\n",
    "cat -A": "{line}^M$\n",
    "blame": "^1a2b3c4 (Ann 2026-01-01 10:00:00 +0000 {number:2}) {line}\n",
    "one line": "{line} ",
}


def wrapped(lines, wrapping):
    return "".join(wrapping.format(number=n, line=line) for n, line in enumerate(lines, 1))


@pytest.mark.parametrize("width", [64, 70, 76, 32])
@pytest.mark.parametrize("wrapping", WRAPPINGS.values(), ids=WRAPPINGS)
def test_a_private_key_is_hidden_however_its_lines_are_wrapped(wrapping, width):
    lines = key_lines(width)
    text = wrapped(pem(lines), wrapping) + "\nreplicas: 3\n"
    clean = Redactor({})(text)
    assert [line for line in lines if line[:10] in clean] == []
    assert clean.count("\n") == text.count("\n") and clean.endswith("\nreplicas: 3\n")


@pytest.mark.parametrize("width", [64, 70])
@pytest.mark.parametrize("name", [it for it in WRAPPINGS if it != "one line"])
def test_any_page_of_a_private_key_is_hidden(name, width):
    lines = key_lines(width, size=400)
    whole = pem(lines)
    for start in range(len(whole)):
        for end in range(start + 1, len(whole) + 1):
            if whole[start:end] != lines[-1:]:  # Alone, the short last line could be anything.
                clean = Redactor({})(wrapped(whole[start:end], WRAPPINGS[name]))
                assert [line for line in lines if line[:10] in clean] == [], (start, end)


def test_a_key_that_is_cut_in_the_middle_of_a_line_is_hidden():
    lines = key_lines()
    text = "\n".join(pem(lines))
    for cut in range(200, 330):
        clean = Redactor({})(text[:cut]) + Redactor({})(text[cut:])
        assert not any(line[at : at + 12] in clean for line in lines[:-1] for at in range(52))


def test_an_encrypted_key_with_headers_is_hidden():
    lines = key_lines(48)
    text = "\n".join(pem(["Proc-Type: 4,ENCRYPTED", "DEK-Info: AES-128-CBC,0A1B", "", *lines]))
    assert not any(line in Redactor({})(text) for line in lines)


def test_a_stream_hides_what_the_whole_text_would():
    text = f"a {TOKEN} b\n" + "\n".join(pem(key_lines(76))) + "\nhttps://u:pw@host/x\nend"
    for size in (1, 7, 100):
        stream = Redactor({}).stream()
        pieces = [stream.feed(text[at : at + size]) for at in range(0, len(text), size)]
        assert "".join(pieces) + stream.feed("", final=True) == Redactor({})(text)


def test_no_token_is_halved_where_long_text_is_cut():
    text = f"{TOKEN} " * 9_000
    assert Redactor({})(text) == f"{MARK} " * 9_000
    for limit in range(200, 300, 2):
        assert "a1B2" not in Redactor({})(shortened(text, limit))


@pytest.mark.parametrize(
    "text",
    [
        "origin\thttps://pat:{}@host/a.git (fetch)",
        "redis://:{}@cache:6379/0",
        "'postgresql+psycopg://me@corp:{}@db/app'",
        "https://host/api?user=a&access_token={}&x=1",
        "jdbc:mysql://db/app?password={}",
    ],
)
def test_a_password_in_a_url_is_hidden(text):
    for password in ("PASSWORD", "p%40ss-w0rd", "a@b!c.d"):
        assert Redactor({})(text.format(password)) == text.format(MARK)


def test_the_secrets_of_a_secret_file_are_hidden_and_its_other_values_are_not():
    redact = Redactor({})
    redact.add_file(".env", DOTENV.replace("\n", "\r\n"))
    hidden = ["s3cr%2Ft-pw", "s3cr/t-pw", "quoted value 17", "Zx81kLmq09PqRsTu77VbNw42", "hunter2"]
    hidden += ["T0A1B2C3D4E5F6G7H8I9J0K1", "Zx81kLmq09PqRsT", "9PqRsTu77VbNw42"]
    assert [redact(f"<{it}>") for it in hidden] == [f"<{MARK}>"] * len(hidden)
    rest = DOTENV[DOTENV.index("POSTGRES_USER") :]
    assert redact(rest) == rest


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("secrets.json", '{"db": {"clientSecret": "VALUE", "port": 5432}}'),
        ("secrets.yaml", "db:\n  password: VALUE # old\n"),
        ("secrets.toml", "[db]\npassword = 'VALUE'\n"),
        (".npmrc", "//registry.example.org/:_authToken=VALUE\n"),
        (".netrc", "machine a login me password VALUE\n"),
        (".pgpass", "db:5432:app:me:VALUE\n"),
        (".git-credentials", "https://me:VALUE@host\n"),
        ("master.key", "VALUE\n"),
        ("credentials", "[default]\naws_secret_access_key = VALUE\n"),
    ],
)
def test_each_format_of_secret_file(name, text):
    redact = Redactor({})
    redact.add_file(name, text.replace("VALUE", "correcthorse"))
    assert redact("it is correcthorse.") == f"it is {MARK}."


def test_ordinary_text_stays_as_it_is():
    digest = key_lines()[0]
    text = "\n".join(
        [
            "image: postgres:16",
            "ssh://git@host:22/a.git http://localhost:8080/@scope/x https://host:443?a=b@c",
            'f"postgres://{user}:{password}@{host}" https://u:${PASSWORD}@h https://u:%s@h',
            "https://host/?token={token} Authorization: Bearer YOUR_ACCESS_TOKEN_HERE",
            f'"integrity": "sha384-{digest}"',
            "0123456789abcdef" * 4,
            "src/main/java/com/acme/billing/v2/InvoiceLineItemRepositoryImple.java",
            'if line == "-----BEGIN PRIVATE KEY-----":',
            "    return parsePrivateKeyFromString(line)",
            "    return defaultPrivateKeyProvider",
            'END = "-----END PRIVATE KEY-----"',
            *pem(key_lines(), "CERTIFICATE"),
            *key_lines(76),
            "task-0123456789-0123456789-abc sk-learn-is-a-library-of-some-size",
        ]
    )
    assert Redactor({"POSTGRES_PASSWORD": "postgres"})(text) == text


@pytest.mark.parametrize(
    "unit",
    [
        base64.b64encode(json.dumps({"ab": "cde"}).encode()[:12]).decode(),
        *("eyJ-", ".eyJ", "sk-", "://a:", "://", "?token=", "\\", "a=", '"', "a-", " "),
        *("-----BEGIN PRIVATE KEY-----", "-----END PRIVATE KEY-----\n", "A: b\n"),
    ],
)
def test_repetitive_text_is_no_trap(unit):
    """At this size, work that grew with the square of the text would pass the suite's limit."""
    text = "PRIVATE KEY .eyJ :// " + unit * (700_000 // len(unit))
    redact = Redactor({})
    assert redact(f"{text} {TOKEN}").endswith(MARK)
    redact.add_file(".env", text)


def test_thousands_of_secrets_are_all_hidden():
    redact, secrets = Redactor({}), key_lines(32, size=48_000)
    redact.add_file(".env", "".join(f"TOKEN_{n}={it}\n" for n, it in enumerate(secrets)))
    assert redact(" ".join(secrets)) == " ".join([MARK] * len(secrets))
