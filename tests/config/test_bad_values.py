"""What people are told about the files that they write."""

import json

import pyjson5
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferrule.config.document import parse_document
from ferrule.contracts.errors import FerruleError
from tests.support.user import write

TEXT = st.text("ab\"'\\/*{}[]:, \né", max_size=6)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
)
PIECES = ["{", "}", "[", "]", "a", ":", ",", "'b'", '"c"', "1", "// }\n", '/* " */', "\n", "\u00a0"]


@given(st.dictionaries(TEXT, VALUES, max_size=4))
def test_each_key_knows_its_line(value):
    text = json.dumps(value, indent=1)
    document = parse_document(f'/* "a": {{ */ {text} // ]', "f")
    assert document.value == value
    for node in document.children:
        assert text.split("\n")[node.line - 1].startswith(f" {json.dumps(node.name)}:")


@given(st.lists(st.sampled_from([*PIECES, "a:1,", "b:[", "],"]), max_size=8).map("".join))
def test_any_text_gives_its_value_or_a_line(inner):
    try:
        assert parse_document(text := f"{{{inner}}}", "f").value == pyjson5.decode(text)
    except FerruleError as error:
        assert str(error).startswith("f, line ")


def test_each_file_names_the_line_the_field_and_the_choices(user):
    files = {
        "model_profiles.json": (
            '{"profiles": [\n{"match": "x",\n"prompt_tier": "small"}]}',
            "prompt_tier is 'small', but must be tiny, lean or full",
        ),
        "harnesses.json": (
            '{"claude": {\n\n"output": "xml"}}',
            "output is 'xml', but must be text or json",
        ),
        "mcp.json": (
            '{"a": {"url": "http://x", "oauth": {\n\n"callbackPort": "soon"}}}',
            "callbackPort is 'soon', but must be a whole number",
        ),
        "tools/t.schema.json": (
            '{"properties": {\n"a": {\n"type": "text"}}}',
            "type is 'text', but must be string, number",
        ),
        "tools/u.meta": ("\n\nkind = readonly", "but must be read, write or shell"),
    }
    for name, (text, _) in files.items():
        write(user.config_dir / name, text)
    for name in "tu":
        write(user.config_dir / f"tools/{name}.sh", "true", 0o755)
    said = [it["text"] for it in user.json("doctor", code=None)]
    for name, (_, words) in files.items():
        assert any(f"{name}, line 3" in it and words in it for it in said), (name, said)


def test_so_do_descriptors_and_lockfiles(user):
    path = user.write("d.json", '{"source":\n{"type": "pip", "package": "x"}}')
    said = user.run("capability", "inspect", path, code=2).stderr
    assert "line 2: source.type is 'pip', but must be local, git, npm, pypi" in said
    user.write(".ferrule/capabilities.lock", '{"version": 1,\n"capabilities": [{"kind": "x"}]}')
    assert "line 2: id is missing" in user.run("sync", "--check", code=2).stderr


@pytest.mark.parametrize(
    "text",
    [
        "[settings]\ngate = 0",
        "[profile.safe]\nsandbox-net = false",
        "\nsettings.gate = 0",
        "[[settings]]\nGate = 0",
        "\ngaet = 0",
        "\nsandbox_network = false",
        "gate = 0\ngate = 2",
        "gate = 0\nGATE = 2",
        "\nscript_tools = 'never'",
    ],
)
def test_a_restriction_that_would_not_hold_stops_ferrule(user, text):
    write(user.config_dir / "config.toml", text)
    with pytest.raises(FerruleError, match=r"config\.toml, line 2"):
        user.config()


def test_so_does_one_in_the_project_until_it_is_in_force(user):
    user.write(".ferrule/config.toml", "gate = 0")
    with pytest.raises(FerruleError, match="FERRULE_GATE=0"):
        user.config()
    assert user.config({"FERRULE_GATE": "0"}).settings.gate == 0


def test_harmless_spellings_of_settings_load(user):
    write(user.config_dir / "config.toml", 'sandboxNet = " Off "\nGATE = "1 "\nsandbox = "STRICT "')
    settings = user.config().settings
    assert (settings.sandbox_net, settings.gate, settings.sandbox) == (False, 1, "strict")
