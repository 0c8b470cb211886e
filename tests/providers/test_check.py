"""`ferrule providers check`."""

import json

import pytest

from ferrule.providers.check import Journey
from tests.providers import stand_ins
from tests.providers.stand_ins import Anthropic
from tests.providers.stand_ins.base import images_in
from tests.support.model import call
from tests.support.wires import Raw, opened


def obliging(server):
    reads = call("read_file", path="a.txt") + call("read_file", path="b.txt")
    found = (call("search_tools", query="weather"), call("weather", city="Oslo"))
    server.script("391", reads, "Apples.", *found, "Sunny.")
    server.otherwise = "Red."


@pytest.mark.parametrize("kind", stand_ins.ALL)
async def test_it_passes_wherever_the_rules_are_kept(user, kind):
    with kind() as server:
        obliging(server)
        async with opened(user, **server.flags) as provider:
            verdicts = [step.verdict async for step in Journey(provider, None).steps()]
    assert verdicts.count("passed") == 6 + server.sees and "failed" not in verdicts
    assert not server.refusals


def test_the_report_names_the_fault_and_the_cost_and_nothing_private(user):
    key = "hT7wq2Zr9LmX4vBn"
    with Anthropic() as server:
        obliging(server)
        words = f"No for {key} of org-a1B2c3D4e5 (me@example.org) at {server.url}"
        server.also = lambda body: images_in(body) and Raw(server.error(words), 400)
        env = server.env | {"FERRULE_API_KEY": key, "FERRULE_MODEL": None}
        shown = user.run("providers", "check", server.flags["model"], env=env, code=1).stdout
        obliging(server)
        server.also = lambda body: None
        report = user.json("providers", "check", env=server.env)
    assert shown.count("passed") == 6 and "failed   an image" in shown and "It cost $0.0" in shown
    assert not any(it in shown for it in (key, "a1B2c3", "example.org", "127.0.0.1"))
    assert report["ok"] and report["cost_usd"] > 0 and not list(user.state_dir.glob("sessions/*"))


def test_a_bad_key_ends_it_at_once(user):
    with Anthropic() as server:
        server.otherwise = Raw(server.error("invalid x-api-key"), 401)
        report = user.json("providers", "check", env=server.env, code=1)
    assert len(report["steps"]) == 1 and "refused the key" in json.dumps(report)
    assert "check" in user.run("providers", "openai", "gpt-5", code=2).stderr
