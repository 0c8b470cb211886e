"""Search by meaning, with the real model. Its files are kept between runs."""

import shutil

import pytest

from ferrule.contracts.events import Notice
from ferrule.search.meaning import FILES, MODEL, meaning_in
from tests.support.hub import publish
from tests.support.live import downloaded
from tests.support.model import call
from tests.support.user import turn, write
from tests.support.wires import RawServer

SKILLS = {
    "forecast": "Tell whether it will rain or snow tomorrow.",
    "ledger": "Keep accounts of income and expenses.",
    "baking": "Recipes for bread and cakes.",
    "航班": "查询航班和机票价格",
}


@pytest.fixture(scope="module")
def files():
    folder = downloaded(MODEL, *FILES)
    return {name: folder / name.rpartition("/")[2] for name in FILES}


@pytest.fixture(autouse=True)
def skills(user):
    for name, description in SKILLS.items():
        add_skill(user, name, description)


@pytest.fixture
def installed(user, files):
    folder = user.config().places.cache / "meaning"
    folder.mkdir(parents=True)
    for file in files.values():
        shutil.copy(file, folder)
    yield folder
    meaning_in.cache_clear()


@pytest.fixture
def hub(user, files):
    with RawServer() as server:
        publish(server, MODEL, {name: file.read_bytes() for name, file in files.items()})
        user.env |= {"HF_ENDPOINT": server.url, "HF_TOKEN": "token"}
        yield server


def add_skill(user, name, description):
    text = f"---\ndescription: {description}\n---\nDo it."
    write(user.config_dir / f"skills/{name}/SKILL.md", text)


def found(user, query):
    return [row["id"] for row in user.json("skills", "search", query)]


def test_index_fetches_the_model_and_the_index_keeps_itself_current(user, hub):
    write(user.config_dir / "agents/critic.md", "---\nname: critic\ndescription: Reviews\n---\nGo.")
    assert found(user, "bad weather ahead") == []
    done = user.json("index")
    assert (done["skills"], done["subagents"]) == (4, 1) and done["tools"] > 10
    assert found(user, "bad weather ahead")[0] == "forecast"
    add_skill(user, "baking", "Repair bicycles and change their tyres.")
    assert found(user, "my bike has a puncture")[0] == "baking"
    assert found(user, "机票") == ["航班"] and found(user, "qqzx") == []
    assert not list(user.home.glob(".cache/Microsoft"))


@pytest.mark.parametrize("name", ["vectors-1", "model_quantized.onnx", "tokenizer.json"])
def test_with_a_damaged_file_search_goes_by_words_until_index_mends_it(user, installed, hub, name):
    assert found(user, "bad weather ahead")[0] == "forecast"
    (installed / name).write_bytes((installed / name).read_bytes()[:1_000])
    done = user.run("skills", "search", "bread")
    assert "baking" in done.stdout and "damaged" in done.stderr and "ferrule index" in done.stderr
    user.run("index")
    assert found(user, "bad weather ahead")[0] == "forecast"


def test_a_print_run_downloads_nothing(user, model, hub):
    model.script(call("search_tools", query="download a website"), "No.")
    user.run("-p", "Hi")
    assert not hub.seen


def test_a_turn_that_does_not_search_loads_nothing(user, model, installed):
    model.script("Hello.")
    done = user.run("-p", "bad weather ahead", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "ferrule.search.index" in done.stderr and "numpy" not in done.stderr


async def test_the_model_searches_by_meaning_and_then_matching_does_too(user, model, installed):
    question = "Is wet weather on the way?"
    model.script("A.", call("list_skills", query="money coming in and going out"), "B.", "C.")
    async with user.session() as session:
        for prompt in (question, "Hi", question):
            await turn(session, prompt)
    first, _, searched, last = (request.last for request in model.requests)
    assert "forecast" not in first and "ledger" in searched and "forecast" in last


def test_a_marketplace_is_searched_by_meaning(user, installed):
    plugins = [{"name": it, "description": SKILLS[it], "source": f"./{it}"} for it in SKILLS][:3]
    user.write("m/.claude-plugin/marketplace.json", {"name": "m", "plugins": plugins})
    user.run("marketplace", "add", "./m")
    hits = user.json("marketplace", "search", "bad weather ahead", "--provider", "m")
    assert hits[0]["id"] == "forecast"


async def test_it_is_offered_once_when_there_are_many(user, model):
    async def offers():
        model.script("Hello.")
        async with user.session(interactive=True) as session:
            events = await turn(session, "Hi")
        return sum(isinstance(it, Notice) and "/index" in it.text for it in events)

    assert await offers() == 0
    for number in range(100):
        add_skill(user, f"s{number}", "Does a thing.")
    assert [await offers(), await offers()] == [1, 0]
