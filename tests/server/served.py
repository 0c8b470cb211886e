"""A real `ferrule serve`, and a client of it."""

import json
import signal
from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx2


class Served:
    def __init__(self, user, *flags, env=None):
        self.user, self.flags, self.env, self.port = user, flags, env, 0

    def __enter__(self):
        return self.start()

    def __exit__(self, kind, *_):
        if self.process.returncode is None:
            status = self.stop()
            assert kind or status == 0, self.stderr

    def start(self):
        """After a stop, it comes back on the same port."""
        with self._log.open("a") as log:
            arguments = ("serve", "--port", self.port, *self.flags)
            self.process = self.user.start(
                *arguments, env=self.env, stderr=log, preexec_fn=_heed_interrupts
            )
        self.url = self.process.stdout.readline().strip()
        assert self.url, self.stderr
        self.port, self.token = urlsplit(self.url).port, self.url.partition("?token=")[2]
        self.origin = f"http://127.0.0.1:{self.port}"
        self.http = httpx2.Client(
            base_url=self.origin,
            headers={"Authorization": f"Bearer {self.token}"},
            timeout=60,
            trust_env=False,
            verify=False,  # It is plain HTTP, and loading the certificates is slow.
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=1),
        )
        return self

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        try:
            self.process.communicate(timeout=30)
        finally:
            self.process.kill()
            self.http.close()
        assert "Traceback" not in self.stderr, self.stderr
        return self.process.returncode

    @property
    def _log(self):
        return self.user.home / "daemon.stderr"

    @property
    def stderr(self):
        return self._log.read_text()

    def get(self, path, status=200):
        return _json(self.http.get(f"/api{path}"), status)

    def post(self, path, body=None, status=200):
        return _json(self.http.post(f"/api{path}", json=body), status)

    def project(self, folder=None):
        """Registers a folder, and gives the start of its routes."""
        body = {"path": str(folder or self.user.workspace)}
        return f"/projects/{self.post('/projects', body)['id']}"

    def session(self):
        return self.post(f"{self.project()}/sessions")["id"]

    def send(self, session, kind, status=200, **fields):
        return self.post(f"/sessions/{session}/operations", {"type": kind, **fields}, status)

    @contextmanager
    def events(self, session, after=0):
        headers = {"Last-Event-ID": str(after)} if after else {}
        with self.http.stream("GET", f"/api/sessions/{session}/events", headers=headers) as stream:
            assert stream.status_code == 200, stream.read()
            yield events_of(stream)

    def turn(self, session, text):
        after = self.send(session, "prompt", text=text)["after"]
        with self.events(session, after) as events:
            return until(events, "turn_ended")


def _heed_interrupts():
    """A test run in a shell's background ignores SIGINT, and the daemon would keep to that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def events_of(stream):
    event_id = None
    for line in stream.iter_lines():
        if line.startswith("id: "):
            event_id = int(line[4:])
        elif line.startswith("data: "):
            event = json.loads(line[6:])
            assert event_id in (None, event.get("id"))
            yield event


def until(events, kind):
    """The events up to and with the next one of a kind."""
    seen = []
    for event in events:
        seen.append(event)
        if event["type"] == kind:
            return seen
    raise AssertionError(f"the stream ended with no {kind}: {seen}")


def _json(response, status):
    assert response.status_code == status, response.text
    return response.json()
