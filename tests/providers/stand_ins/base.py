"""What the stand-ins share: a script, rules, and a cache that holds up to the first change."""

import base64
import hashlib
import io
import json
import os
import re

from PIL import Image

from tests.support.model import Reply
from tests.support.wires import Raw, RawServer

THOUGHT = "Let me think."


def rule(source, status=400):
    """Marks a method that yields the provider's words for each fault in a request's body."""

    def mark(method):
        method.source, method.status = source, status
        return method

    return mark


def digest(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


def images_in(body):
    found = re.findall(r'(?:base64,|"data": ")([A-Za-z0-9+/=]{20,})"', json.dumps(body))
    return [Image.open(io.BytesIO(base64.b64decode(data))) for data in found]


class StandIn(RawServer):
    name = path = ""
    models = ()
    """Two of them, so that a session can switch."""
    sees = True

    def __init__(self, tls=None):
        super().__init__(tls)
        self.replies, self.accepted, self.refusals = [], [], []
        self.otherwise = None
        self.also = lambda body: None
        """One more rule. It gives the words of a 400, or a whole `Raw`."""
        self.tokens = self.cached = 0
        self._prompt = ""
        self.on(self.path, self._answer)
        self.on("/v1/models", {"data": [self.listed(model) for model in self.models]})

    @property
    def flags(self):
        return {"model": f"{self.name}/{self.models[0]}", "base_url": self.url, "api_key": "k"}

    @property
    def env(self):
        return {f"FERRULE_{name.upper()}": value for name, value in self.flags.items()}

    @property
    def last(self):
        return json.dumps(self.accepted[-1])

    def script(self, *replies):
        """Each is a text, a `Reply`, a `Raw`, or a function of the body that gives one."""
        self.replies += replies

    def listed(self, model):
        return {"id": model}

    def error(self, words):
        return {"error": {"message": words, "type": "invalid_request_error"}}

    def prompt(self, body):
        """The pieces that the model reads, in order."""
        raise NotImplementedError

    def visible(self, body):
        """The names of the tools that the model can see."""
        raise NotImplementedError

    def stream(self, reply, body, tokens, cached):
        raise NotImplementedError

    def _faults(self, body):
        for name in dir(type(self)):
            if hasattr(check := getattr(type(self), name), "source"):
                yield from (Raw(self.error(it), check.status) for it in check(self, body))
        if more := self.also(body):
            yield more if isinstance(more, Raw) else Raw(self.error(more), 400)

    def _answer(self, seen):
        body = seen.body
        if fault := next(self._faults(body), None):
            self.refusals.append(fault.body)
            return fault
        self.accepted.append(body)
        reply = self.replies.pop(0) if self.replies else self.otherwise
        reply = reply(body) if callable(reply) else reply
        if reply is None or isinstance(reply, Raw):
            return reply or Raw(self.error("the script ran out"), 418)
        reply = Reply(reply) if isinstance(reply, str) else reply
        if unseen := {name for _, name, _ in reply.calls} - set(self.visible(body)):
            return Raw(self.error(f"the script calls {unseen}, which was not offered"), 418)
        prompt = "".join(json.dumps(piece) for piece in self.prompt(body))
        prompt = re.sub(r"[A-Za-z0-9+/=]{400,}", lambda data: digest(data[0]), prompt)
        same = os.path.commonprefix([prompt, self._prompt])  # noqa: RUF071 (these are no paths)
        tokens, cached = len(prompt) // 4, len(same) // 4
        self.tokens, self.cached, self._prompt = self.tokens + tokens, self.cached + cached, prompt
        raw = self.stream(reply, body, reply.prompt_tokens or tokens, cached)
        if reply.hold:
            frames = raw.body.split(b"\n\n")
            said = max(at for at, frame in enumerate(frames) if reply.text.encode() in frame)
            return Raw(b"\n\n".join([*frames[: said + 1], b""]), hold=reply.hold)
        return raw
