import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferrule.contracts.tools import ToolSpec, parameters
from ferrule.providers.schemas import Unsendable, cleaned
from tests.providers.awkward import SCHEMAS, TOOLS
from tests.support.model import Reply
from tests.support.wires import READ, SHELL, opened, request, stream


def test_cleaning():
    before = copy.deepcopy(SCHEMAS)
    node = parameters(
        "name", name="string", children={"type": "array", "items": {"type": "object"}}
    )
    assert {name: cleaned(schema) for name, schema in SCHEMAS.items()} == {
        "limits": parameters(
            "pattern",
            pattern="string",
            format={"type": "string", "default": {"pattern": 1}},
            tags="array",
        ),
        "recursive": parameters(tree=node, me="object"),
        "top_choice": parameters(
            "kind", kind={"anyOf": [{"const": "a"}, {"const": "b"}]}, a="string", b="integer"
        ),
        "mixed": parameters(
            both=parameters("x", "y", x="string", y="number"),
            either={"anyOf": [{"type": "string"}, {"type": ["integer", "null"]}]},
            none="string",
        ),
        "booleans": parameters(anything={}),
        "empty": parameters(),
    }
    assert before == SCHEMAS


KEYS = st.sampled_from(["$ref", "allOf", "oneOf", "properties", "items", "required", "type", "a"])
VALUES = st.recursive(
    st.sampled_from([True, False, None, 1, "#", "#/a", "#/items/0", "object"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
)


@given(st.dictionaries(KEYS, VALUES, max_size=4))
def test_any_schema_is_cleaned_or_refused(schema):
    try:
        assert cleaned(schema)["type"] == "object"
    except Unsendable as error:
        assert str(error)


@pytest.mark.parametrize(
    ("name", "setting", "clean"),
    [("llamacpp", "", True), ("llamacpp", "0", False), ("vllm", "", False), ("vllm", "1", True)],
)
async def test_where_cleaning_is_on(user, name, setting, clean):
    async with opened(user, {"FERRULE_SCHEMA_CLEAN": setting}, model=f"{name}/m") as provider:
        body = provider.encode(request(tools=TOOLS))
    assert (b"maxLength" not in body) == clean
    for tool in json.loads(body)["tools"]:
        schema = tool["function"]["parameters"]
        assert schema["type"] == "object" and "oneOf" not in schema


async def test_a_schema_that_cannot_be_sent_withholds_only_its_tool(user, model):
    links = [{"$ref": f"#/$defs/d{n + 1}"} for n in range(15)]
    wide = {f"d{n}": parameters(a=link, b=link) for n, link in enumerate(links)}
    bad = (
        ToolSpec("remote", "", parameters(a={"$ref": "other.json"})),
        ToolSpec("scalar", "", {"type": "string"}),
        ToolSpec("huge", "", {"$ref": "#/$defs/d0", "$defs": wide | {"d15": {}}}),
    )
    refusal = {"error": {"message": "Invalid schema for function 'run_shell': no."}}
    model.script(Reply(status=400, body=refusal), Reply("ok", rewrites="a tool is withheld"), "ok")
    async with opened(user, schema_clean=True) as provider:
        first, second = [await stream(provider, request(tools=(*bad, SHELL, READ))) for _ in "12"]
    assert first.notices.count("is not offered") == 4 and not second.notices
    assert model.requests[-1].tools == ["read_file"]
