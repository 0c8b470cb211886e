import tomllib

import pytest

from ferrule.contracts.errors import FerruleError
from ferrule.tui.choosing import remember_model
from tests.support.user import write
from tests.tui.pilot import launch, no_model


async def test_the_first_run_offers_what_it_found_and_remembers(user, model):
    model.pages["/v1/models"] = {"data": [{"id": "coder"}]}
    model.script("Hello.")
    env = no_model(user) | {"ANTHROPIC_API_KEY": "unused", "ANTHROPIC_BASE_URL": model.url}
    async with launch(user, env=env, wait=False) as ui:
        screen = await ui.sees("vllm/coder")
        assert "anthropic/coder" in screen and "embedded/" in screen
        await ui.type("vllm")
        await ui.loses("embedded/")
        await ui.press("enter")
        await ui.sees("Saved vllm/coder")
        await ui.send("hi")
        await ui.sees("Hello.")
    async with launch(user, env=env) as ui:
        assert ui.app.session.context.model.name == "vllm/coder"
        await ui.send("/model")
        await ui.sees("llamacpp/coder")
        await ui.press("enter")
        await ui.sees("llamacpp/coder: window")


async def test_the_first_run_offers_the_newest_models_of_a_provider_with_a_key(user, model):
    listed = [{"id": f"gpt-{n}", "created": n} for n in range(1, 8)]
    model.pages["/hosted/models"] = {"data": [*listed, {"id": "whisper-9", "created": 9}]}
    address = model.url.replace("/v1", "/hosted")
    env = no_model(user) | {"OPENAI_API_KEY": "unused", "OPENAI_BASE_URL": address}
    async with launch(user, env=env, wait=False) as ui:
        screen = await ui.sees("OPENAI_API_KEY is set")
        assert screen.index("openai/gpt-7") < screen.index("openai/gpt-3")
        assert "whisper" not in screen and "gpt-2" not in screen
        await ui.send("…")
        await ui.sees("openai/gpt-1")
        await ui.send("gpt-1")
        await ui.sees("Saved openai/gpt-1")


async def test_a_model_that_cannot_open_says_why_and_offers_others(user, model):
    model.pages["/v1/models"] = {"data": [{"id": "coder"}]}
    async with launch(user, env=no_model(user), model="groq/x", wait=False) as ui:
        assert "GROQ_API_KEY" in await ui.sees("llamacpp/coder")
        await ui.press("enter")
        await ui.sees("% of")
    assert not (user.config_dir / "config.toml").exists()


@pytest.mark.parametrize(
    "old", ["", "# mine\ngate = 1", "\ufeffgate = 1\r\n", "gate = 1\n[x]\ny = 2\n"]
)
def test_remembering_harms_nothing(user, old):
    real = write(user.home / "dotfiles/config.toml", old)
    user.config_dir.mkdir(parents=True)
    (user.config_dir / "config.toml").symlink_to(real)
    remember_model(user.config().places, 'a/"b"')
    new, old = real.read_bytes().decode(), old.removeprefix("\ufeff")
    assert old in new and tomllib.loads(new) == tomllib.loads(old) | {"model": 'a/"b"'}
    with pytest.raises(FerruleError, match="already"):
        remember_model(user.config().places, "c/d")


async def test_new_resume_and_quit(user, model):
    model.otherwise = lambda request: f"About {request.last}."
    async with launch(user) as ui:
        await ui.send("apples")
        await ui.sees("About apples.")
        await ui.send("/perms allow")
        await ui.send("/new\rpears")
        assert "apples" not in await ui.sees("About pears.")
        assert ui.app.session.state().spec.perms == "allow"
        await ui.send("/resume nothing")
        await ui.sees("There is no session")
        await ui.send("/resume")
        assert "pears" not in await ui.sees("apples")
        await ui.send("app")
        assert "pears" not in await ui.sees("About apples.")
        await ui.send("/quit")
        await ui.until(lambda: ui.app.return_code == 0)


async def test_the_providers_advice_names_no_flag(user, model):
    env = no_model(user) | {"FERRULE_MODEL": "llamacpp/scripted"}
    model.pages["/v1/models"] = {"data": [{"id": "scripted"}]}
    async with launch(user, size=(140, 60), env=env) as ui:
        await ui.send("/providers")
        assert "--base-url" not in await ui.sees("`base_url` in config.toml")
