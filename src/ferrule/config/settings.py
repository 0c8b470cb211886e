"""Every setting. Field `name` is `FERRULE_NAME` in the environment and `name` in `config.toml`."""

from typing import Literal

from msgspec import Struct

from ferrule.contracts.agent import Effort, Perms
from ferrule.contracts.tools import Tier


class Settings(Struct, frozen=True, kw_only=True):
    """The reference page is generated from the descriptions below."""

    model: str | None = None
    """`PROVIDER/NAME`. Unset: a tool-calling model on a running Ollama, else the embedded one."""
    base_url: str | None = None
    """The model server's address, such as `http://127.0.0.1:8000/v1`."""
    api_key: str | None = None
    """The model's key, if it is not in the provider's usual variable."""
    api_key_command: str | None = None
    """A shell command that prints that key. It is read only from your own `config.toml`."""
    fallback_model: str | None = None
    """The model that finishes a turn when the tries of the session's own are spent."""
    effort: Effort | None = None
    """How hard the model thinks. Unset: as its profile says, or as it does by itself."""
    prompt: Tier | None = None
    """The prompt tier. Unset: chosen for the model."""
    max_steps: int = 100
    """Model requests in one turn."""
    max_cost: float | None = None
    """US dollars for one turn, with its subagents."""
    timeout: float | None = None
    """Seconds for one turn."""
    output_format: Literal["text", "json", "stream-json"] = "text"
    """What `-p` prints."""
    json_schema: str | None = None
    """A JSON Schema, or a file with one, that the answer must fit."""
    append_system_prompt: str = ""
    """Text for the end of the system prompt."""
    debug: bool = False
    """Writes a redacted log of requests, timings and child processes, and says where."""

    gate: Literal[0, 1, 2, 3] | None = None
    """The ceiling on what tools may do. Unset: 2, or 3 under `yolo`."""
    perms: Perms = "ask"
    """What asks first."""
    allow: tuple[str, ...] = ()
    """Rules for what runs without asking."""
    ask: tuple[str, ...] = ()
    """Rules for what always asks, in every mode."""
    deny: tuple[str, ...] = ()
    """Rules for what is refused, in every mode."""
    add_dir: tuple[str, ...] = ()
    """More folders that count as part of the workspace."""
    plan: bool = False
    """Starts in plan mode."""
    sandbox: Literal["warn", "strict", "off"] = "warn"
    """`warn` confines children where the system can, and `strict` refuses to run them otherwise."""
    sandbox_backend: Literal["auto", "bubblewrap", "landlock"] = "auto"
    """`auto` takes bubblewrap where it works, else Landlock."""
    sandbox_extra_ro: tuple[str, ...] = ()
    """More paths that children may read."""
    sandbox_extra_rw: tuple[str, ...] = ()
    """More paths that children may write."""
    sandbox_net: bool = True
    """Whether confined children have the network."""

    bare: bool = False
    """Drops the user's skills, the catalog and the user's MCP servers."""
    skills: tuple[str, ...] = ()
    """More folders of skills."""
    auto_match: bool = True
    """Whether a prompt's words load or suggest skills. `/ID`, `$ID` and `load_skill` always do."""
    mcp_config: tuple[str, ...] = ()
    """More files of MCP servers. Naming one approves its servers' first run."""
    mcp_allow_any: bool = False
    """Approves the first run of configured MCP servers."""
    mcp_approve_drift: bool = False
    """Approves changed MCP tools."""

    embedded_idle: float = 300
    """Seconds without use after which the embedded model's server ends."""
    ollama_num_ctx: int | None = None
    """The window that Ollama is asked for. It beats profiles."""
    aids: bool = True
    """Mending, salvage and corrections for weak models. Turn it off only to measure them."""
    tool_retry: int = 2
    """Corrections for malformed tool calls in one turn."""
    toolshim: str | None = None
    """A model that recovers calls described in prose. `1` is the session's own."""
    schema_clean: bool | None = None
    """Simplifies tool schemas. Unset: on for `llamacpp`, `ollama` and `embedded`."""
    model_smoke: Literal["auto"] | bool = False
    """Tries a canned tool call on each model once. `auto`: only on local servers."""

    check_command: str | None = None
    """Runs after each write, such as `ruff check {file}`. The model is told if it fails."""
    hooks: bool = True
    """Hooks."""
    script_tools: bool | None = None
    """On also runs the workspace's script tools without trust. Off removes all script tools."""
    todo: bool = True
    """The task list."""
    subagents: bool = True
    """The `task` tool."""
    harness: bool = True
    """The harness tools."""
    schedule: bool = True
    """Schedules and the heartbeat."""
    heartbeat: str | None = None
    """The time between heartbeats, such as `30m`."""

    marketplace_skills_sh_url: str = "https://skills.sh"
    """The address of the `skills-sh` marketplace."""
    marketplace_clawhub_url: str = "https://clawhub.ai"
    """The address of the `clawhub` marketplace."""
    marketplace_mcp_registry_url: str = "https://registry.modelcontextprotocol.io"
    """The address of the `mcp-registry` marketplace."""

    def gate_under(self, perms: Perms | None = None) -> int:
        """The gate in force, given a session's own perms if it has any."""
        if self.gate is None:
            return 3 if (perms or self.perms) == "yolo" else 2
        return self.gate
