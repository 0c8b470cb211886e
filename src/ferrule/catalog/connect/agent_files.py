"""Where each agent's servers are written, and the gateway's entry in its dialect."""

import shutil
import sys
from pathlib import Path

from msgspec import Struct

from ferrule.config import Config
from ferrule.config.other_agents import AGENTS, Agent, expand, read_settings
from ferrule.config.places import Places
from ferrule.contracts.messages import Json
from ferrule.contracts.plain_json import table, texts
from ferrule.mcpclient.own_gateway import runs_gateway

NAME = "ferrule"

_FOLDERS = [f"XDG_{it}_HOME" for it in ("CONFIG", "STATE", "DATA", "CACHE")]


class AgentFile(Struct, frozen=True):
    agent: Agent
    path: Path
    is_users: bool

    @classmethod
    def of(cls, places: Places, agent: Agent, *, user: bool) -> "AgentFile":
        record = AGENTS[agent]
        names = record.user_files[: 1 + (agent == "opencode")] if user else record.servers
        paths = [expand(places, it) if user else places.root / it for it in names]
        return cls(agent, next((it for it in paths if it.exists()), paths[0]), user)

    def settings(self) -> Json:
        return read_settings(self.path) if self.path.exists() else {}

    def keys(self, settings: Json) -> tuple[str, ...]:
        """The way to its servers. opencode's later releases nest them."""
        key = AGENTS[self.agent].servers_key
        return (key, "servers") if key == "mcp" and table(settings, key, "servers") else (key,)

    def names_gateway(self) -> bool:
        settings = self.settings()
        return any(map(is_gateway_entry, table(settings, *self.keys(settings)).values()))

    def gateway_entry(self, config: Config) -> Json:
        """A project's file holds no path. The user's does, since an editor may lack their PATH."""
        command, *args = [*(_program(config) if self.is_users else [NAME]), "mcp", "serve"]
        match self.agent:
            case "opencode":
                return {"type": "local", "command": [command, *args]}
            case "codex":  # It passes on only the variables that are named.
                return {"command": command, "args": args, "env_vars": _FOLDERS}
            case "cursor":  # It may start a server in any folder.
                return {"command": command, "args": [*args, "--workspace", "${workspaceFolder}"]}
            case "gemini":
                return {"command": command, "args": args}
        return {"type": "stdio", "command": command, "args": args}


def is_gateway_entry(entry: object) -> bool:
    return runs_gateway([*texts(table(entry).get("command")), *texts(table(entry).get("args"))])


def _program(config: Config) -> list[str]:
    found = shutil.which(NAME, path=config.env.get("PATH"))
    return [str(Path(found).absolute())] if found else [sys.executable, "-m", NAME]
