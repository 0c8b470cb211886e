"""SmolLM2-135M on the embedded llama.cpp and on a real Ollama. It proves protocol, not wit."""

import json
import os
import subprocess
import urllib.error
import urllib.request

import gguf
import pytest
from msgspec.structs import replace

from ferrule.contracts.errors import ContextOverflow, ModelSetupError
from ferrule.contracts.events import Progress
from ferrule.contracts.messages import Text, ToolCall
from ferrule.providers.embedded.servers import running
from tests.providers.awkward import TOOLS
from tests.support import live
from tests.support.needs import eventually
from tests.support.tls import HOST, relay
from tests.support.user import write
from tests.support.wires import READ, SHELL, asks, opened, request, result, says, stream

pytestmark = [pytest.mark.xdist_group("live"), pytest.mark.timeout(900)]

CAPITAL = request(asks("What is the capital of France?"), tools=(), max_tokens=12)
LONG = request(asks("word " * 3_000), tools=())
BROKEN = (
    asks("Hi"),
    says(ToolCall("1", "read_file", '{"pa')),
    result("1", "bad", error=True),
    asks("Hi"),
)

JINJA = (
    "{% if tools %}<|im_start|>system\n{{ tools | tojson }}<|im_end|>\n{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content or '' }}"
    '{% for c in m.tool_calls or [] %}<tool_call>\n{"name": "{{ c.function.name }}", '
    '"arguments": {{ c.function.arguments | tojson }}}\n</tool_call>{% endfor %}<|im_end|>\n'
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
GO_TEMPLATE = (
    "{{ if .Tools }}<|im_start|>system\n{{ .Tools }}<|im_end|>\n{{ end }}"
    "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}{{ range .ToolCalls }}<tool_call>"
    '{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}</tool_call>{{ end }}'
    "<|im_end|>\n{{ end }}<|im_start|>assistant\n"
)


@pytest.fixture(scope="module")
def weights():
    return live.tiny_gguf()


@pytest.fixture(scope="module", autouse=True)
def one_core():
    """llama.cpp's threads spin while they wait for each other, if other tests want the cores."""
    cores = getattr(os, "sched_getaffinity", lambda _: None)(0)
    if cores:
        os.sched_setaffinity(0, {max(cores)})
    yield
    if cores:
        os.sched_setaffinity(0, cores)


@pytest.fixture(autouse=True)
def small_window(user):
    profile = {"match": "*", "num_ctx": 2048, "temperature": 0}
    write(user.config_dir / "model_profiles.json", {"profiles": [profile]})
    user.env["FERRULE_BASE_URL"] = None
    yield
    for server in running(user.config()):
        server.stop()


async def test_the_embedded_server(user, weights):
    async with opened(user, live.hub_env(), model=f"embedded/{live.TINY}") as provider:
        first, again = await stream(provider, CAPITAL), await stream(provider, CAPITAL)
        assert "Paris" in first.text and first.shown == first.text
        assert again.reply.usage.cached_tokens > 10 and not again.notices
        assert any(isinstance(event, Progress) and event.key == "prompt" for event in first)
        chosen = await stream(provider, replace(CAPITAL, shape={"enum": ['a "b"', "ç/d.txt"]}))
        assert chosen.text in ('a "b"', "ç/d.txt")
        with pytest.raises(ContextOverflow) as raised:
            await stream(provider, LONG)
        assert raised.value.window == 2048

        (server,) = running(user.config())
        with pytest.raises(urllib.error.HTTPError, match="401"):
            urllib.request.urlopen(f"{server.record().url}/v1/chat/completions", b"{}")
        assert server.folder.stat().st_mode & 0o077 == 0
        server.stop()
        assert "Paris" in (await stream(provider, CAPITAL)).text


def test_one_server_serves_every_process_outlives_a_kill_and_ends_when_idle(user, weights):
    flags = ("-m", f"embedded/{weights}", "--output-format", "stream-json")
    env = {"FERRULE_AIDS": "0", "FERRULE_EMBEDDED_IDLE": "4"}
    clients = [user.start("-p", "Count to 99.", *flags, env=env) for _ in range(2)]
    for client in clients:
        with client:
            next(line for line in client.stdout if '"prompt"' in line and "progress" in line)
            client.kill()
    (row,) = user.json("embedded", "status")
    assert row["model"] == str(weights) and row["idle_seconds"] == 4
    (server,) = running(user.config())
    words = subprocess.check_output(["ps", "-ww", "-o", "args=", str(server.pid)], text=True)
    assert "--detached" in words, "Metal needs a fresh process, and not only a fork"
    eventually(lambda: not list(running(user.config())), 120)
    assert "None was running" in user.run("embedded", "stop").stdout


async def test_a_fixed_prefix_is_read_once_also_by_a_later_server(user, weights):
    fixed = replace(CAPITAL, system="Be exact. " * 100, fixed=0)
    for is_first in (True, False):
        async with opened(user, model=f"embedded/{weights}") as provider:
            got = await stream(provider, fixed)
        assert got.reply.usage.cached_tokens > 300
        read = [it.total for it in got if isinstance(it, Progress) and it.key == "prompt"]
        assert (max(filter(None, read), default=0) > 300) == is_first
        assert user.json("embedded", "stop")["stopped"] == 1
    (stored,) = user.home.glob(".cache/ferrule/prefixes/*")
    assert stored.stat().st_mode & 0o077 == 0


def test_smollm_is_known_by_its_template_and_guided(user, weights):
    (user.workspace / "model.gguf").symlink_to(weights)
    user.write("b.txt", "The code is 417.")
    flags = ("-m", "embedded/model.gguf", "--gate", "0", "--output-format", "stream-json")
    events = map(json.loads, user.run("-p", "What does b.txt say?", *flags).stdout.splitlines())
    assert next(it["title"] for it in events if it["type"] == "tool_started") == "b.txt"


def with_template(source, target):
    reader, writer = gguf.GGUFReader(source), gguf.GGUFWriter(target, "llama")
    for name, field in reader.fields.items():
        if not name.startswith(("GGUF.", "general.architecture")):
            value = JINJA if name == "tokenizer.chat_template" else field.contents()
            writer.add_key_value(name, value, *field.types)
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


async def other_formats(user, env, url, key):
    """Anthropic's and OpenAI's formats, as a server of somebody else's making reads them."""
    profile = {"match": "*", "num_ctx": 2048, "temperature": 0, "defer_tools": True}
    write(user.config_dir / "model_profiles.json", {"profiles": [profile]})
    for name in ("anthropic/tools", "openai/tools"):
        async with opened(user, env, model=name, base_url=url, api_key=key) as provider:
            assert "Paris" in (await stream(provider, CAPITAL)).text
            sent = request(*BROKEN, tools=(READ,), max_tokens=16, conversation="c")
            first = await stream(provider, sent)
            said = replace(first.reply.message, parts=(Text("Hello."),))
            more = replace(sent, messages=(*BROKEN, said, asks("More")), tools=(READ, SHELL))
            second = await stream(provider, more)
        # The tool that came later has reached the model, deferred or not.
        assert second.reply.usage.input_tokens > first.reply.usage.input_tokens + 50 > 150
        assert (first.reply.stop == "length") == (first.reply.usage.output_tokens == 16)


async def test_llamacpp_takes_the_other_formats_through_tls_and_a_proxy(user, weights, authority):
    with_template(weights, user.workspace / "tools.gguf")
    async with opened(user, model="embedded/tools.gguf") as embedded:
        await stream(embedded, CAPITAL)
        address = embedded._served._target.address
        async with relay(address.url, tunnel=authority[1]) as (proxy, asked):
            env = {"HTTPS_PROXY": proxy, "SSL_CERT_FILE": authority[0]}
            await other_formats(user, env, f"https://{HOST}", address.key)
    assert asked


async def test_llamacpp_takes_cleaned_schemas_and_adapted_history(user, weights):
    with_template(weights, user.workspace / "tools.gguf")
    async with opened(user, model="embedded/tools.gguf") as provider:
        sent = request(*BROKEN, tools=(READ, *TOOLS), max_tokens=4)
        got = await stream(provider, sent)
        assert len(json.loads(provider.encode(sent))["tools"]) == 1 + len(TOOLS)
    assert got.reply.usage.input_tokens > 400 and not got.notices


@pytest.fixture(scope="module")
def ollama(weights, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ollama")
    with live.ollama(folder) as (url, run):
        for name, more in (("tools", f'TEMPLATE """{GO_TEMPLATE}"""'), ("plain", "")):
            text = f"FROM {weights}\nPARAMETER num_thread 1\n{more}"
            run("create", name, "-f", write(folder / name, text))
        yield {"OLLAMA_HOST": url, "FERRULE_MODEL": None}


async def test_ollama(user, ollama):
    async with opened(user, ollama) as provider:
        assert provider.info.name == "ollama/tools:latest"
        assert "Paris" in (await stream(provider, CAPITAL)).text
        got = await stream(provider, request(*BROKEN, tools=(READ, *TOOLS), max_tokens=4))
        assert got.reply.usage.input_tokens > 300 and not got.notices
        with pytest.raises(ContextOverflow):
            await stream(provider, LONG)


async def test_ollama_takes_the_other_formats(user, ollama):
    await other_formats(user, {}, ollama["OLLAMA_HOST"], "unused")


async def test_ollama_without_tools_or_without_the_model(user, ollama):
    async with opened(user, ollama, model="plain") as provider:
        got = await stream(provider, request(max_tokens=4))
        assert got.reply.usage.input_tokens > 200 and b"<tools>" in provider.encode(request())
    with pytest.raises(ModelSetupError, match="ollama pull nope"):
        async with opened(user, ollama, model="ollama/nope"):
            pass
