"""One model at one address, with all that is known about it."""

import re
from functools import cached_property
from urllib.parse import SplitResult, urlsplit

from msgspec import Struct

from ferrule.config import Config
from ferrule.config.settings import Settings
from ferrule.contracts.advice import Fix
from ferrule.contracts.errors import ModelSetupError
from ferrule.contracts.messages import Json
from ferrule.contracts.models import ModelInfo, Request
from ferrule.contracts.tools import Tier
from ferrule.providers.library import ListedModel
from ferrule.providers.prices import FREE, Price, Tariff
from ferrule.providers.profiles import Profile
from ferrule.providers.quirks import Quirks
from ferrule.providers.services import Service

DEFAULT_WINDOW = 32_768
TINY_WINDOW = 8_192

_ENDPOINTS = ("/chat/completions", "/api/chat", "/messages", "/responses")
_GATEWAY_TOKEN = "ANTHROPIC_AUTH_TOKEN"
_AZURE = (".openai.azure.com", ".services.ai.azure.com", ".cognitiveservices.azure.com")


class ModelAddress(Struct, frozen=True):
    service: Service
    url: str
    key: str = ""
    key_origin: str = ""
    """The variable that the key came from."""
    query: str = ""
    """Azure's `api-version=…`, which goes with every request."""

    @property
    def root(self) -> str:
        """Where a local server has its own routes, beside the OpenAI-like ones."""
        return self.url.removesuffix("/v1")

    @property
    def local(self) -> bool:
        """On this machine or its own network."""
        host = urlsplit(self.url).hostname or ""
        if host in ("127.0.0.1", "localhost") or host.endswith((".local", ".localhost")):
            return True
        import ipaddress

        try:
            return not ipaddress.ip_address(host).is_global
        except ValueError:
            return "." not in host

    @property
    def headers(self) -> dict[str, str]:
        bearer = {"authorization": f"Bearer {self.key}"} if self.key else {}
        if self.service.wire == "anthropic":
            key = bearer if self.key_origin == _GATEWAY_TOKEN else {"x-api-key": self.key}
            return key | {"anthropic-version": "2023-06-01"}
        # Azure's dated API takes only Entra ID's tokens, which are JWTs, as bearers.
        is_azure_key = self.query and self.key and not self.key.startswith("eyJ")
        return {"api-key": self.key} if is_azure_key else bearer


class ModelFeatures(Struct, frozen=True):
    """What a server says about a model."""

    window: int | None = None
    tools: bool = True
    images: bool = False
    thinks: bool | None = None
    """For Anthropic: it decides by itself how long to think."""
    efforts: tuple[str, ...] | None = None
    price: Price = ()
    longest_reply: int | None = None
    llamacpp: bool = False
    smollm: bool = False
    """Its chat template is SmolLM's, whatever its file or the server calls it."""


class ModelTarget(Struct, frozen=True, dict=True):
    address: ModelAddress
    model: str
    settings: Settings
    profile: Profile
    facts: ModelFeatures = ModelFeatures()
    listed: ListedModel = ListedModel()
    quirks: Quirks = Quirks()

    @property
    def service(self) -> Service:
        return self.address.service

    @property
    def name(self) -> str:
        return f"{self.service.name}/{self.model}"

    @property
    def is_claude(self) -> bool:
        return "claude" in self.model.lower()

    @property
    def is_openai(self) -> bool:
        """Other models are served in OpenAI's formats too, by servers that know less of them."""
        return re.match(r"gpt-\d|o\d|chatgpt|codex", self.model.rpartition("/")[2]) is not None

    @property
    def price(self) -> Price:
        if self.profile.price:
            return (Tariff(self.profile.price),)
        if self.service.runs_models and not self.model.endswith((":cloud", "-cloud")):
            return FREE if self.address.local else ()
        return self.facts.price or self.listed.price

    @property
    def longest_reply(self) -> int | None:
        """The profile's limit, or one that a server needs. A plan counts the reply's room too."""
        plan = self.quirks.plan_limit
        own = self.profile.max_tokens and min(self.profile.max_tokens, self.window // 2)
        return min(filter(None, (own, self.quirks.longest_reply, plan and plan // 4)), default=None)

    @property
    def window(self) -> int:
        asked, reported = self.profile.num_ctx, self.facts.window
        if self.service.wire == "ollama":
            usual = min(reported or DEFAULT_WINDOW, DEFAULT_WINDOW)
            return self.settings.ollama_num_ctx or asked or usual
        if asked and reported:
            return min(asked, reported)
        return asked or reported or self.listed.window or self.service.window or DEFAULT_WINDOW

    @property
    def prompted(self) -> bool:
        mode = self.profile.tool_mode
        return mode != "native" if mode else not self.facts.tools

    @property
    def guided(self) -> bool:
        """Asked for by a profile, or needed by SmolLM on llama.cpp."""
        mode = self.profile.tool_mode
        needed = self.facts.smollm or (self.facts.llamacpp and "smollm" in self.model.lower())
        return self.settings.aids and (mode == "guided" if mode else needed)

    @property
    def serial(self) -> bool:
        return self.profile.one_tool_per_turn or not self.profile.parallel_tool_calls

    @property
    def sampling(self) -> Json:
        given = {"temperature": self.profile.temperature, "top_p": self.profile.top_p}
        chosen = {name: value for name, value in given.items() if value is not None}
        return ({"temperature": 0.0} if self.guided else {}) | chosen

    def sampling_for(self, request: Request) -> Json:
        own = {} if request.temperature is None else {"temperature": request.temperature}
        # Hosted services do not all take these, and choose good values themselves.
        names = () if self.service.hosted else ("top_k", "min_p", "presence_penalty")
        local = {name: it for name in names if (it := getattr(self.profile, name)) is not None}
        return self.sampling | local | own | ({"stop": [request.stop]} if request.stop else {})

    @cached_property
    def info(self) -> ModelInfo:
        tier: Tier = "full" if self.service.hosted else "lean"
        if self.service.name == "embedded" or self.guided or self.window <= TINY_WINDOW:
            tier = "tiny"
        images, plan = self.profile.images, self.quirks.plan_limit
        if images is None:
            images = self.facts.images or self.service.images or self.is_claude
        told = self.profile.num_ctx or self.facts.window or self.listed.window or plan
        billed = self.service.hosted or not self.address.local or self.model.endswith("cloud")
        return ModelInfo(
            self.name,
            min(self.window, plan - plan // 4) if plan else self.window,
            self.settings.prompt or self.profile.prompt_tier or tier,
            images and "images" not in self.quirks.without,
            self.profile.one_tool_per_turn,
            "guided" if self.guided else "prompted" if self.prompted else "native",
            window_assumed=not told and self.service.wire != "ollama",
            price_unknown=billed and not self.price,
        )


def locate(service: Service, config: Config, *, chosen: bool = True) -> ModelAddress:
    """`--base-url` and `FERRULE_API_KEY` belong only to the provider that the user has chosen."""
    given = config.settings.base_url if chosen else None
    keys = [(name, config.env.get(name, "")) for name in service.key_variables]
    named = config.env.get(service.url_variable, "").strip()
    if given or named:
        keys.sort(key=lambda pair: pair[0] != _GATEWAY_TOKEN)
    if chosen:
        # A key that was given together with an address is meant for that address.
        own = "api_key_command" if config.settings.api_key_command else "FERRULE_API_KEY"
        keys.insert(0 if given else len(keys), (own, config.settings.api_key or ""))
    origin, key = next(((name, key.strip()) for name, key in keys if key.strip()), ("", ""))
    if not (key.isascii() and key.isprintable()):
        raise ModelSetupError(f"{origin} holds a character that no key has. Copy the key again.")
    if given:
        url = _normal_url(given, service, str(Fix("setting", "base_url")))
    elif named:
        url = _normal_url(named, service, service.url_variable)
    else:
        url = service.url
    url, _, query = url.partition("?")
    return ModelAddress(service, url, key, origin, query)


def _normal_url(text: str, service: Service, origin: str) -> str:
    """Takes an address as people paste it: with no scheme, no path, or a whole endpoint."""
    text = text.strip()
    try:
        parts = urlsplit(text if "://" in text else f"http://{text}")
        port = parts.port
    except ValueError:
        parts = None
    if not parts or parts.scheme not in ("http", "https") or not (parts.netloc and _plain(text)):
        raise ModelSetupError(
            f"{origin} is {text!r}, which is not an address like http://127.0.0.1:8000/v1."
        )
    if parts.username or not re.fullmatch(r"(api-version=[\w.-]+)?", parts.query):
        raise ModelSetupError(
            f"{origin} may hold no password and no query but api-version. "
            "Put the key in FERRULE_API_KEY."
        )
    # Servers are told to listen on 0.0.0.0 or on a bare port, through the same variables.
    host = "127.0.0.1" if parts.hostname in (None, "0.0.0.0") else str(parts.hostname)
    host = f"[{host}]" if ":" in host else host
    if port is None and "://" not in text:
        port = urlsplit(service.url).port
    url = f"{parts.scheme}://{host}{'' if port is None else f':{port}'}{_base_path(parts, service)}"
    return f"{url}?{parts.query}" if parts.query else url


def _base_path(parts: SplitResult, service: Service) -> str:
    path = parts.path.rstrip("/")
    # With an api-version, `/models` is where Foundry's models are served, and not their list.
    for endpoint in _ENDPOINTS if parts.query else (*_ENDPOINTS, "/models"):
        path = path.removesuffix(endpoint)
    if not path and (parts.hostname or "").endswith(_AZURE):
        path = "/anthropic" if service.wire == "anthropic" else "/openai/v1"
    if service.wire == "responses":  # There, Azure takes the deployment as the model's name.
        path = re.sub(r"/openai/deployments/[^/]+$", "/openai", path)
    if service.wire == "ollama":
        return path.removesuffix("/v1").removesuffix("/api")
    if not path or (service.wire == "anthropic" and not path.endswith("/v1")):
        path += "/v1"
    return path


def _plain(text: str) -> bool:
    return text.isascii() and text.isprintable() and " " not in text
