import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferrule.config.document import Node, parse_document
from ferrule.contracts.errors import FerruleError
from ferrule.mcpclient import (
    ServerEntry,
    ToolDefinition,
    parse_allow_tools,
    parse_servers,
    variables,
    wire_name,
)
from ferrule.mcpclient.entry import expand
from tests.mcp.steps import entry_of

PLAIN = {"command": "notes-mcp", "args": ["--dir", "my notes"], "env": {"PORT": "80"}}
EXPECTED = ServerEntry(command="notes-mcp", args=("--dir", "my notes"), env={"PORT": "80"})
LISTED = {"command": ["notes-mcp", "--dir", "my notes"], "environment": {"PORT": 80}}


@pytest.mark.parametrize(
    "document",
    [
        {"mcpServers": {"notes": PLAIN}},
        {"servers": {"notes": PLAIN | {"type": "stdio"}}, "inputs": []},
        {"servers": [PLAIN | {"id": "notes"}]},
        {"mcp": {"servers": {"notes": PLAIN}}},
        {"mcp": {"notes": LISTED | {"type": "local", "enabled": True}}},
        {"notes": {"command": "notes-mcp --dir 'my notes'", "env": {"PORT": "80"}}},
        {"notes": msgspec.to_builtins(EXPECTED)},
    ],
)
def test_every_pasted_form_is_the_same_server(document):
    assert parse_servers(Node.of(document, "mcp.json"), pytest.fail) == {"notes": EXPECTED}


@pytest.mark.parametrize(
    "kind", [None, "http", "streamable-http", "streamableHttp", "remote", "sse"]
)
def test_remote_types(kind):
    entry = entry_of({"url": "https://example.org/mcp", "type": kind})
    assert entry.type == ("sse" if kind == "sse" else "http")


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        ("notes-mcp", "must be an object"),
        ({}, "either a command or a url"),
        ({"command": "a 'b"}, "no closing quotation"),
        ({"command": "a", "type": "http"}, "needs a url"),
        ({"url": "example.org"}, "must start with http"),
        ({"command": "a", "timeout_sec": -1}, "timeout_sec"),
        ({"command": "a", "allowTools": {"x": {"permission": "all"}}}, "read, write, exec or ask"),
        ({"command": "a", "allowedTools": ["x"]}, "write allowTools"),
        ({"command": "a", "toolFilter": {"blocked": ["x"]}}, "toolFilter would not hold"),
        ({"command": "a", "disabeldTools": ["x"]}, "disabeldTools would not hold"),
        ({"command": "a", "sandbx": True}, "sandbx would not hold"),
        ({"command": "a", "disabledTools": {"x": True}}, "must be a list"),
        ({"command": "a", "enabled": "never"}, "true or false"),
        ({"command": "a", "allowTools": ["x"], "allow_tools": ["y"]}, "given twice"),
    ],
)
def test_a_bad_entry_is_named_and_spares_the_rest(raw, cause):
    warnings = []
    found = parse_servers(
        Node.of({"mcpServers": {"bad": raw, "notes": PLAIN}}, "f"), warnings.append
    )
    assert list(found) == ["notes"]
    assert "'bad' is skipped" in warnings[0]
    assert cause in warnings[0]


def test_variables_expand_everywhere_and_an_unset_one_is_named():
    entry = entry_of({"command": "${BIN} --name ${WHO:-a b}", "env": {"T": "x${TOKEN}$HOME"}})
    assert (variables(entry).names, variables(entry).required) == (
        ("BIN", "TOKEN", "WHO"),
        ("BIN", "TOKEN"),
    )
    ready = expand(entry, {"BIN": "my tool", "TOKEN": "${WHO}"}, "/w")
    assert (ready.command, ready.args, ready.env) == (
        "my tool",
        ("--name", "a b"),
        {"T": "x${WHO}$HOME"},
    )
    with pytest.raises(FerruleError, match="TOKEN is not set"):
        expand(entry, {"BIN": "x"}, "/w")


def test_allow_tools():
    assert parse_allow_tools(["a"]) == {"a": "exec"}
    assert parse_allow_tools({"a": {"permission": "read"}, "b": {}}) == {"a": "read", "b": "exec"}
    assert entry_of({"command": "a", "allowTools": {}}).allow_tools == {}


def test_a_hash_follows_content_and_not_order():
    def mark(schema, **more):
        return ToolDefinition.of({"name": "t", "inputSchema": schema, **more}).digest

    base = {"type": "object", "required": ["a", "b"]}
    assert mark(base) == mark({"required": ["b", "a"], "type": "object"})
    others = [
        mark(base),
        mark(base | {"required": ["a"]}),
        mark(base, description="t"),
        mark(base, outputSchema=base),
        mark(base, annotations={"readOnlyHint": True}),
    ]
    assert len(set(others)) == len(others)


NAMES = st.text("ab_.-é", min_size=1, max_size=4) | st.text(min_size=60, max_size=90)


@given(st.sets(st.tuples(NAMES, NAMES), max_size=30))
def test_wire_names_are_legal_and_distinct(pairs):
    pairs |= {("a__b", "c"), ("a", "b__c"), ("a_", "b"), ("a", "_b")}
    names = {wire_name(*pair) for pair in pairs}
    assert len(names) == len(pairs)
    assert all(len(n) <= 64 and n.isascii() and n.replace("-", "_").isidentifier() for n in names)


def test_a_repeated_key_or_a_misplaced_filter_leaves_the_server_out():
    def parsed(text):
        warnings = []
        return list(parse_servers(parse_document(text, "f"), warnings.append)), str(warnings)

    for text in (
        '{"a": {"command": "x", "allowTools": []},\n"a": {"command": "x"}}',
        '{"a": {"command": "x", "allowTools": [],\n"allowTools": ["drop"]}}',
        '{"a": {"command": "x", "allowTools": {"t": "exec",\n"t": "read"}}}',
    ):
        found, said = parsed(text)
        assert not found and "f, line 2" in said and "twice" in said
    twice = '{"mcpServers": {"a": {"command": "x"}}, "mcpServers": {"b": {"command": "x"}}}'
    assert parsed(twice) == (["a", "b"], "[]")
    with pytest.raises(FerruleError, match="line 2: disabledTools would not hold"):
        parsed('{"mcpServers": {"a": {"command": "x"},\n"disabledTools": ["drop"]}}')
