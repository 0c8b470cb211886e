"""A user with a scratch home folder and a project, who runs the real command or a `Host`."""

import getpass
import json
import os
import subprocess
import sys
import time
from contextlib import asynccontextmanager
from pathlib import Path

from ferrule.config import load_config
from ferrule.contracts.events import Asked, TurnEnded
from ferrule.contracts.operations import Answer, Command, Prompt

FERRULE = str(Path(sys.executable).with_name("ferrule"))
REPOSITORY = Path(__file__).parents[2]


def write(path, content, mode=None):
    """Writes bytes, text, or anything else as JSON, making folders."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(content, bytes):
        content = (content if isinstance(content, str) else json.dumps(content)).encode()
    path.write_bytes(content)
    if mode:
        path.chmod(mode)
    return path


class User:
    def __init__(self, root, model):
        self.model = model
        self.home = root / "home"
        self.workspace = root / "project"
        self.config_dir = self.home / ".config/ferrule"
        self.state_dir = self.home / ".local/state/ferrule"
        self.home.mkdir(parents=True)
        self.workspace.mkdir()
        self.env = {
            "HOME": str(self.home),
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "LANG": "C.UTF-8",
            "USER": getpass.getuser(),
            "FERRULE_MODEL": "openai-compat/scripted",
            "FERRULE_BASE_URL": model.url,
            # Default addresses lead to the scripted server, which answers 404.
            "OLLAMA_HOST": model.url.removesuffix("/v1"),
            "HF_ENDPOINT": model.url,
            "FERRULE_EMBEDDED_IDLE": "20",
            "FERRULE_MARKETPLACE_SKILLS_SH_URL": model.url,
            "FERRULE_MARKETPLACE_CLAWHUB_URL": model.url,
            "FERRULE_MARKETPLACE_MCP_REGISTRY_URL": model.url,
        }

    def write(self, name, content, mode=None):
        """Writes a file in the project."""
        return write(self.workspace / name, content, mode)

    def environment(self, env=None):
        """A variable given as None is removed."""
        return {k: v for k, v in (self.env | (env or {})).items() if v is not None}

    def start(self, *args, env=None, **options):
        if not {"-c", "--continue", "--resume"} & set(args):
            self.model.new_conversation()
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [FERRULE, *map(str, args)],
            env=self.environment(env),
            text=True,
            **({"cwd": self.workspace} | pipes | options),
        )

    def run(self, *args, code=0, input=None, env=None, timeout=120, **options):
        """Runs the command to its end, and checks its exit status unless `code` is None."""
        if input is not None:
            options["stdin"] = subprocess.PIPE
        with self.start(*args, env=env, **options) as process:
            try:
                stdout, stderr = process.communicate(input, timeout)
            finally:
                process.kill()
        assert "Traceback" not in stderr, stderr
        assert code in (None, process.returncode), f"exit {process.returncode}\n{stdout}\n{stderr}"
        return subprocess.CompletedProcess(args, process.returncode, stdout, stderr)

    def json(self, *args, **options):
        return json.loads(self.run(*args, "--json", **options).stdout)

    def config(self, env=None, **flags):
        return load_config(self.workspace, flags, self.environment(env))

    @asynccontextmanager
    async def session(self, *, resume=None, interactive=True, env=None, clock=time.time, **flags):
        """A session in this process. `flags` are settings."""
        from ferrule.app import Host

        if not resume:
            self.model.new_conversation()
        async with Host(clock) as host:
            yield await host.open(self.config(env, **flags), resume=resume, interactive=interactive)


class Turn(list):
    """The events of one turn."""

    def of(self, kind):
        return [event for event in self if isinstance(event, kind)]

    @property
    def end(self):
        return self[-1]


async def turn(session, text, answers=()):
    """Sends a prompt, and answers its questions with these keys or `(key, text, values)`."""
    answers, seen = list(answers), Turn()
    events = session.events(after=None)
    session.send(Prompt(text))
    async for event in events:
        seen.append(event)
        if isinstance(event, Asked):
            assert answers, f"an unexpected question: {event.question}"
            answer = answers.pop(0)
            session.send(Answer(event.question_id, *([answer] if type(answer) is str else answer)))
        if isinstance(event, TurnEnded):
            break
    assert not answers, f"questions that never came: {answers}"
    return seen


async def command(session, line, answers=()):
    """Runs a slash command that shows something, and gives all the text of its blocks."""
    import msgspec

    from ferrule.contracts.events import Shown

    answers, events = iter(answers), session.events(after=None)
    session.send(Command(line))
    async for event in events:
        if isinstance(event, Asked):
            session.send(Answer(event.question_id, next(answers)))
        if isinstance(event, Shown):
            return msgspec.json.encode(event.blocks).decode()
    raise AssertionError("the session closed")
