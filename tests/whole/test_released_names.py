"""`released.toml` lists the names that released manuals show. The product still serves each."""

import asyncio
import inspect
import json
import shlex
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import msgspec
import pytest

import ferrule
from ferrule.cli.parser import parse
from ferrule.providers.services import SERVICES
from ferrule.providers.target import locate
from tests.server.served import Served
from tests.support.mcp import FakeServer, configure
from tests.support.model import call
from tests.support.user import turn, write
from tests.whole.samples import returning

RELEASED = tomllib.loads(Path(__file__).with_name("released.toml").read_text())


def assert_served(released, served):
    """Both map a name to the names within it, such as a tool to its arguments."""
    missing = [name for name in released if name not in served]
    for name in released.keys() & served.keys():
        missing += [f"{name}: {it}" for it in released[name].split() if it not in served[name]]
    assert missing == []


def test_commands_and_flags():
    for line in RELEASED["command_lines"]:
        parse(shlex.split(line))
    for flag in ("-h", "--help", "--version"):
        with pytest.raises(SystemExit, match="0"):
            parse([flag])
    for line in RELEASED["command_lines"]:
        if not line.startswith("-"):
            parse([*shlex.split(line), *shlex.split(RELEASED["shared_flags"])])


def test_settings_as_variables_and_in_the_file(user):
    unset = dict.fromkeys(name for name in user.env if name.startswith("FERRULE_"))
    defaults = user.config(unset).settings
    for name, values in RELEASED["settings"].items():
        outcomes = set()
        for value in values:
            write(user.config_dir / "config.toml", f"{name} = {json.dumps(value)}")
            from_file = user.config(unset)
            assert not from_file.warnings
            write(user.config_dir / "config.toml", "")
            text = ",".join(value) if isinstance(value, list) else str(value)
            for brand in ("FERRULE", "NULLRAY"):
                from_variable = user.config(unset | {f"{brand}_{name.upper()}": text})
                assert from_variable.settings == from_file.settings, name
            outcomes.add(from_file.settings)
        assert len(outcomes) == len(values) and outcomes != {defaults}, name


def test_the_variables_that_name_folders(user):
    folders = {it: user.home / it for it in ("XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_DATA_HOME")}
    write(folders["XDG_CONFIG_HOME"] / "ferrule/config.toml", 'output_format = "json"')
    user.write("style/SKILL.md", "Use the past tense.")
    env = {name: str(path) for name, path in folders.items()}
    elsewhere = {"env": env | {"FERRULE_WORKSPACE": str(user.workspace)}, "cwd": user.home}
    user.run("capability", "install", user.workspace / "style", **elsewhere)
    user.model.script("Hello.")
    assert json.loads(user.run("-p", "Hi", **elsewhere).stdout)["text"] == "Hello."
    assert str(user.workspace) in user.model.requests[0].system
    assert all(list(folder.glob("ferrule/*")) for folder in folders.values())


class Refusing(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.server.headers.append(str(self.headers))
        self.send_error(401)

    do_POST = do_GET

    def log_message(self, *args):
        pass


@pytest.mark.anyio
async def test_the_keys_and_addresses_of_providers(user):
    with ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        for provider, key, address in RELEASED["providers"]:
            server.headers = []
            env = {"FERRULE_BASE_URL": None, key: "sesame", address: url}
            if address != "FERRULE_BASE_URL":
                # Should the variable be lost, the request must not go to the default address.
                assert locate(SERVICES[provider], user.config(env)).url.startswith(url)
            try:
                async with user.session(env=env, model=f"{provider}/any") as session:
                    await turn(session, "Hi")
            except ferrule.FerruleError as refusal:
                assert "401" in str(refusal)
            assert any("sesame" in it for it in server.headers), (provider, key)
        server.shutdown()


@pytest.mark.anyio
async def test_tools_and_their_arguments(user, model):
    user.write(".agents/skills/tone/SKILL.md", "Be brief.")
    configure(user, FakeServer(user.home, tools=["search"], resources={"note://a": "A note."}))
    served = {}
    for name in RELEASED["tools"]:
        if name not in served:
            model.script(call("search_tools", query=name), "Found.")
            async with user.session(
                interactive=False, prompt="full", mcp_allow_any=True
            ) as session:
                await turn(session, "Look")
            for tool in model.requests[-1]["tools"]:
                function = tool["function"]
                served[function["name"]] = function["parameters"].get("properties", {})
    assert_served(RELEASED["tools"], served)


@pytest.mark.anyio
async def test_what_hooks_and_script_tools_are_given(user, model):
    record = '(cat; echo) >> "${CLAUDE_PROJECT_DIR:?}/hooks.jsonl"'
    nested = [{"hooks": [{"type": "command", "command": record}]}]
    write(user.config_dir / "hooks.json", {"hooks": dict.fromkeys(RELEASED["hooks"], nested)})
    write(user.config_dir / "tools/echo.sh", "echo $FERRULE_TOOL_ARGS $NULLRAY_TOOL_ARGS", 0o755)
    write(user.config_dir / "tools/echo.meta", "read")
    calls = call("echo") + call("run_shell", command="git commit") + call("task", prompt="Rest")
    model.script(calls)
    model.otherwise = "Done."
    async with user.session() as session:
        await turn(session, "Go", answers=["n"])
    assert model.requests[-1].results[0].strip() == "{} {}"
    lines = (user.workspace / "hooks.jsonl").read_text().splitlines()
    given = {it["event"]: it for it in map(json.loads, filter(None, lines))}
    assert_served(RELEASED["hooks"], given)


def test_json_output(user, model):
    returning(user, "1-more").write(".agents/skills/bad/SKILL.md", "---\nname: [\n---\n")
    model.otherwise = "Done."
    served = {}
    for line in RELEASED["json"]:
        stdout = user.run(*shlex.split(line), code=None).stdout
        printed = json.loads(stdout.splitlines()[-1] if "stream-json" in line else stdout)
        served[line] = printed[0] if isinstance(printed, list) else printed
    assert_served(RELEASED["json"], served)


def test_routes_event_types_and_slash_commands(user):
    with Served(user) as daemon:
        document = daemon.http.get("/openapi.json").json()
        commands = daemon.get(f"/sessions/{daemon.session()}/commands")
    assert set(RELEASED["slash_commands"].split()) <= {it["name"] for it in commands}
    assert_served(RELEASED["routes"], route_fields(document))


def route_fields(document):
    """For each route, the fields that it takes (`>`) and gives, as in `<usage.input_tokens`."""

    def fields(schema, path, seen=()):
        if name := schema.get("$ref", "").rpartition("/")[2]:
            if name not in seen:
                yield from fields(document["components"]["schemas"][name], path, (*seen, name))
            return
        for inner in (*schema.get("anyOf", ()), schema.get("items"), schema.get("x-event-data")):
            yield from fields(inner, path, seen) if isinstance(inner, dict) else ()
        properties = dict(schema.get("properties", {}))
        if "enum" in properties.get("type", {}):
            path += f"{properties.pop('type')['enum'][0]}:"
            yield path
        for name, inner in properties.items():
            yield path + name
            yield from fields(inner, f"{path}{name}.", seen)

    def of(operation):
        yield from (f"?{it['name']}" for it in operation["parameters"] if it["in"] != "path")
        for mark, part in (
            (">", operation.get("requestBody")),
            ("<", operation["responses"]["200"]),
        ):
            for media in (part or {}).get("content", {}).values():
                yield from fields(media["schema"], mark)

    return {
        f"{method.upper()} {path}": list(dict.fromkeys(of(operation)))
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    }


def test_the_python_api(user):
    async def members():
        async with ferrule.open_session(user.workspace, env=user.env) as session:
            return dir(session)

    def within(thing):
        if isinstance(thing, type) and issubclass(thing, msgspec.Struct):
            return dir(thing)
        return inspect.signature(thing).parameters if inspect.isfunction(thing) else ()

    served = {name: within(getattr(ferrule, name)) for name in ferrule.__all__}
    served |= {f"Session.{name}": within(it) for name, it in vars(ferrule.Session).items()}
    assert_served(RELEASED["python"], served | {"Session": asyncio.run(members())})
