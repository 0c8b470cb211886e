"""The filter by itself, with real clients in a real sandbox."""

import base64
import socket
import sys
from pathlib import Path

import pytest

from ferrule.contracts.errors import Denied
from ferrule.contracts.reach import Destination, Reach, host_pattern
from ferrule.system.network.gate import HostGate
from ferrule.system.network.names import Names
from ferrule.system.spawner import Access
from tests.support.hosts import MockHost, stub_lookups
from tests.support.needs import program
from tests.system.calls import spawner_in

pytestmark = pytest.mark.usefixtures("bubblewrap")


@pytest.fixture
def mock():
    with MockHost() as host:
        yield host


@pytest.fixture
async def run(tmp_path):
    """Runs a shell line that is granted these hosts. Gives its output, and its gate."""
    spawner = spawner_in(tmp_path)

    async def run_line(line, *hosts, **env):
        async def judge(to):
            gate.tried.append(to.in_words)
            if not any(map(to.fits, hosts)):
                raise Denied("no.")

        gate = HostGate(judge)
        gate.tried = []
        spawner.env.update(env)
        access = Access(network="off", hosts=gate)
        done = await spawner.run(["sh", "-c", line], timeout=30, access=access, merge_stderr=True)
        return done.stdout, gate

    yield run_line
    await spawner.aclose()


def python(code):
    return f"{sys.executable} -IS -c 'from socket import *\n{code}'"


async def test_any_client_reaches_a_granted_host_on_any_port(run, mock, monkeypatch):
    stub_lookups(monkeypatch)
    node = Path(program("node"))
    url = f"http://db.example.test:{mock.port}/"
    raw = (
        f's = create_connection(("{{}}", {mock.port})); s.send(b"x\\r\\n\\r\\n"); print(s.recv(99))'
    )
    lines = [
        f"curl -sS {url}",
        f"{node} -e 'fetch(\"{url}\").then(r => r.text()).then(console.log)'",
        *(python(raw.format(it)) for it in ("DB.example.test.", "localhost", "::1", "0.0.0.0")),
    ]
    hosts, path = ("*.example.test", f"localhost:{mock.port}"), f"{node.parent}:/usr/bin:/bin"
    output, _ = await run("; ".join(lines), *hosts, PATH=path)
    assert output.count("reached") == len(lines) == len(mock.heads), output


async def test_nothing_else_gets_out_and_no_name_is_looked_up(run, mock, monkeypatch):
    looked_up = stub_lookups(monkeypatch)
    names = ("example.test", "notexample.test", "a.example.test.other.test", "127.0.0.1")
    line = "; ".join(f"curl -sS http://{it}:{mock.port}/" for it in names)
    line += f"; curl -sS http://a.example.test:{mock.port + 1}/"
    output, gate = await run(line, f"*.example.test:{mock.port}")
    assert len(gate.refused) == output.count("curl: (7)") == 5
    assert not mock.heads and not looked_up


async def test_udp_goes_nowhere_and_raises_no_question(run):
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.setblocking(False)
        send = f"s = socket(type=SOCK_DGRAM); s.connect({listener.getsockname()}); s.send(bytes(1))"
        output, gate = await run(python(send.replace("'", '"') + "; print(7)"), "localhost")
        assert output == "7\n" and not gate.tried
        with pytest.raises(BlockingIOError):
            listener.recv(1)


async def test_a_name_that_leads_to_a_private_address_needs_that_grant_too(run, mock, monkeypatch):
    stub_lookups(monkeypatch)
    for grant in ("api.test", "*"):
        _, gate = await run(f"curl -sS http://api.test:{mock.port}/", grant)
        assert f"localhost:{mock.port}, the private address of api.test" in gate.report()
    assert not mock.heads


async def test_its_own_server_on_a_port_wins_over_the_machines(run, mock):
    address = f'("127.0.0.1", {mock.port})'
    own = f"s = create_server({address}); create_connection({address}); s.accept(); print(7)"
    output, gate = await run(python(own), "localhost")
    assert output == "7\n" and not gate.tried and not mock.heads


async def test_behind_a_proxy_the_child_never_sees_it(run, mock, monkeypatch):
    looked_up = stub_lookups(monkeypatch)
    proxy = f"http://ann:p%40ss@127.0.0.1:{mock.port}"
    hosts = ("api.test:8443", "192.0.2.7", "[2001:db8::7]")
    urls = " ".join(f"http://{it}/" for it in (*hosts, "other.test"))
    output, _ = await run(f"env; curl -sS {urls}", *hosts, HTTPS_PROXY=proxy, http_proxy=proxy)
    tunnels = [it for it in mock.heads if it.startswith("CONNECT")]
    assert [it.split()[1] for it in tunnels] == [hosts[0], "192.0.2.7:80", "[2001:db8::7]:80"]
    assert output.count("reached") == 3 and "p%40ss" not in output and not looked_up
    assert all(base64.b64encode(b"ann:p@ss").decode() in it for it in tunnels)

    mock.tunnels, mock.heads = False, []
    two = "GET /keep-going HTTP/1.1|Host: other.test||GET http://other.test/ HTTP/1.1|Host: x||"
    two = two.replace("|", "\\r\\n")
    code = f's = create_connection(("api.test", 80)); s.send(b"{two}"); print(s.recv(99))'
    output, gate = await run(f"{python(code)}; curl -sS https://api.test/", "api.test")
    assert "reached" in output and "other.test" not in "".join(mock.heads)
    assert mock.heads[1].startswith("GET http://api.test/keep-going ")
    assert "api.test:443 is allowed, but not reachable: the proxy answered 403" in gate.report()


@pytest.mark.parametrize("label", [b"a.test\0x", b"a.test", b"a b", b"\xff", b"1"])
def test_a_name_that_could_pass_for_another_gets_no_address(label):
    query = bytes(12) + b"\3www" + bytes([len(label)]) + label + b"\0\0\1\0\1"
    assert Names().answer(query)[3] & 0xF == 3


def test_hosts_as_people_write_them():
    for written, meant in {
        " API.Example.org. ": "api.example.org",
        "https://user:pw@example.org/path?x": "example.org:443",
        "postgresql://localhost/db": "localhost:5432",
        "127.0.0.1:8080": "localhost:8080",
        "[::1]:80": "localhost:80",
        "2001:DB8::1": "[2001:db8::1]",
        "*.bücher.example": "*.xn--bcher-kva.example",
    }.items():
        assert host_pattern(written) == meant == host_pattern(meant)
    for bad in ("", "a b", "a:0", "a:70000", "a:b", "*a.org", "a.*.org", "a\0.org", "10.0.0.0/8"):
        with pytest.raises(ValueError, match="is no host"):
            Reach(hosts=(bad,))
    private = ("localhost", "10.1.2.3", "169.254.1.1", "[fd00::1]", "[fe80::1]", "127.0.0.2")
    assert not any(Destination(it, 80).fits("*") for it in private)
