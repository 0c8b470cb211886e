"""The protocol's methods."""

import asyncio
import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, cast

import acp
from acp import RequestError, schema
from acp.connection import StreamDirection, StreamEvent

from ferrule import __version__
from ferrule.acp.options import Options
from ferrule.acp.relay import Relay
from ferrule.acp.servers import entries_of
from ferrule.app import Host, Project
from ferrule.config import Config
from ferrule.config.files import Warn
from ferrule.contracts.blocks import plain
from ferrule.contracts.errors import FerruleError, NotFound
from ferrule.contracts.events import Shown, TurnEnded

_STOP_REASONS: dict[str, Literal["end_turn", "cancelled", "max_turn_requests"]] = {
    "finished": "end_turn",
    "interrupted": "cancelled",
    "max_steps": "max_turn_requests",
    "max_cost": "max_turn_requests",
}
_INVALID_PARAMS, _INTERNAL, _NOT_FOUND = -32602, -32603, -32002

Servers = Sequence[object] | None
Roots = Sequence[str] | None


async def serve_editor(config: Config, warn: Warn) -> None:
    """Until the editor closes stdin, or sends a signal."""
    async with Host() as host:
        agent = EditorAgent(host, config, warn)
        # Forms are still among the library's unstable methods.
        serving = asyncio.create_task(
            acp.run_agent(
                cast(acp.Agent, agent), use_unstable_protocol=True, observers=[agent.on_message]
            )
        )
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
        with suppress(asyncio.CancelledError):
            await serving


class EditorAgent:
    """The library answers "method not found" for the methods that this leaves out."""

    _editor: acp.Client

    def __init__(self, host: Host, config: Config, warn: Warn) -> None:
        self._host = host
        self._config = config
        self._warn = warn
        self._forms = False
        self._relays: dict[str, Relay] = {}

    def on_connect(self, editor: acp.Client) -> None:
        self._editor = editor

    def on_message(self, event: StreamEvent) -> None:
        """An editor drops updates for a session whose id it has not been told yet."""
        result = event.message.get("result")
        if event.direction == StreamDirection.OUTGOING and isinstance(result, dict):
            with suppress(KeyError):
                self._relays[result["sessionId"]].follow()

    async def initialize(
        self, client_capabilities: schema.ClientCapabilities | None = None, **_: Any
    ) -> schema.InitializeResponse:
        elicitation = client_capabilities.elicitation if client_capabilities else None
        self._forms = elicitation is not None and elicitation.form is not None
        capabilities = {
            "loadSession": True,
            "promptCapabilities": {"image": True, "embeddedContext": True},
            "mcpCapabilities": {"http": True, "sse": True},
            "sessionCapabilities": {
                "list": {},
                "resume": {},
                "close": {},
                "additionalDirectories": {},
            },
        }
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_capabilities=schema.AgentCapabilities.model_validate(capabilities),
            auth_methods=[],
            agent_info=schema.Implementation(name="ferrule", title="Ferrule", version=__version__),
        )

    async def new_session(
        self, cwd: str, mcp_servers: Servers = None, additional_directories: Roots = None, **_: Any
    ) -> schema.NewSessionResponse:
        relay = await self._open(cwd, additional_directories, mcp_servers, resume=None)
        return schema.NewSessionResponse(session_id=relay.session.id, **_pickers(relay))

    async def load_session(
        self,
        cwd: str,
        session_id: str,
        mcp_servers: Servers = None,
        additional_directories: Roots = None,
        **_: Any,
    ) -> schema.LoadSessionResponse:
        relay = await self._open(cwd, additional_directories, mcp_servers, session_id)
        await relay.replay()
        relay.follow()
        return schema.LoadSessionResponse(**_pickers(relay))

    async def resume_session(
        self,
        cwd: str,
        session_id: str,
        mcp_servers: Servers = None,
        additional_directories: Roots = None,
        **_: Any,
    ) -> schema.ResumeSessionResponse:
        relay = await self._open(cwd, additional_directories, mcp_servers, session_id)
        await relay.replay(silent=True)
        relay.follow()
        return schema.ResumeSessionResponse(**_pickers(relay))

    async def list_sessions(self, cwd: str | None = None, **_: Any) -> schema.ListSessionsResponse:
        with _as_request_errors():
            store = Project(self._config_in(cwd) if cwd else self._config, self._warn).sessions
            stored = await asyncio.to_thread(store.summaries)
        sessions = [
            schema.SessionInfo(
                session_id=it.id,
                cwd=cwd or it.workspace,
                title=it.title,
                updated_at=datetime.fromtimestamp(it.updated, UTC).isoformat(),
            )
            for it in stored
        ]
        return schema.ListSessionsResponse(sessions=sessions)

    async def close_session(self, session_id: str, **_: Any) -> None:
        if relay := self._relays.pop(session_id, None):
            await relay.aclose()

    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> None:
        await self.set_config_option("mode", session_id, mode_id)

    async def set_config_option(
        self, config_id: str, session_id: str, value: str | bool, **_: Any
    ) -> schema.SetSessionConfigOptionResponse:
        with _as_request_errors():
            options = self._relay(session_id).options
            await options.choose(config_id, value)
        return schema.SetSessionConfigOptionResponse(config_options=options.all())

    async def prompt(
        self, session_id: str, prompt: Sequence[object], **_: Any
    ) -> schema.PromptResponse:
        with _as_request_errors():
            end = await self._relay(session_id).prompt(prompt)
        if isinstance(end, TurnEnded):
            if end.stopped not in _STOP_REASONS:
                raise RequestError(_INTERNAL, end.error or end.stopped)
            return schema.PromptResponse(stop_reason=_STOP_REASONS[end.stopped])
        cancelled = end is None or (isinstance(end, Shown) and plain(end.blocks) == "Interrupted.")
        return schema.PromptResponse(stop_reason="cancelled" if cancelled else "end_turn")

    async def cancel(self, session_id: str, **_: Any) -> None:
        if relay := self._relays.get(session_id):
            relay.interrupt()

    async def _open(self, cwd: str, roots: Roots, servers: Servers, resume: str | None) -> Relay:
        with _as_request_errors():
            config = self._config_in(cwd)
            if added := [_folder("additionalDirectories", it) for it in roots or ()]:
                config = config.changed(add_dir=[*config.settings.add_dir, *added])
            if resume is not None:
                if Project(config, self._warn).sessions.find(resume).name != resume:
                    raise NotFound(f"There is no session {resume!r}. Give the whole id.")
                await self.close_session(resume)
            session = await self._host.open(
                config, resume=resume, servers=entries_of(servers or ())
            )
        options = Options(session, config)
        await options.find_models()
        self._relays[session.id] = Relay(self._editor, session, options, forms=self._forms)
        return self._relays[session.id]

    def _config_in(self, cwd: str) -> Config:
        return self._config.as_defaults().afresh(Path(_folder("cwd", cwd)))

    def _relay(self, session_id: str) -> Relay:
        if session_id not in self._relays:
            raise NotFound(f"Session {session_id!r} is not open. Load it first.")
        return self._relays[session_id]


def _pickers(relay: Relay) -> dict[str, Any]:
    return {"modes": relay.options.modes(), "config_options": relay.options.all()}


def _folder(field: str, path: str) -> str:
    if not (Path(path).is_absolute() and Path(path).is_dir()):
        raise FerruleError(f"{field}: {path} is not the absolute path of a folder.")
    return os.path.realpath(path)


@contextmanager
def _as_request_errors() -> Iterator[None]:
    """Editors show an error's message, so the cause goes there and not into its data."""
    try:
        yield
    except (FerruleError, OSError) as error:
        code = _NOT_FOUND if isinstance(error, NotFound) else _INVALID_PARAMS
        raise RequestError(code, str(error)) from None
