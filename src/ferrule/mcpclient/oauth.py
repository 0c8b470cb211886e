"""Logins: the only use of the MCP SDK. Tokens are kept owner-only in the state folder."""

import logging
import shlex
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import httpx2
from mcp.client import oauth as sdk
from mcp.client.auth.extensions.client_credentials import SignedJWTParameters

from ferrule.config import Config
from ferrule.contracts.advice import Fix
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Json
from ferrule.contracts.text import one_line
from ferrule.mcpclient.deadlines import Deadlines
from ferrule.mcpclient.entry import OAuth, ServerEntry
from ferrule.mcpclient.paths import tokens_path
from ferrule.mcpclient.protocol import CANCELLED
from ferrule.system.disk.files import make_private

User = tuple[Callable[[str], Awaitable[bool]] | None, Deadlines]
"""What opens a page for the user, if anything may, and the deadlines that wait for that."""

NewClient = Callable[[], httpx2.AsyncClient]

# The SDK would print tracebacks over the user's terminal.
logging.getLogger("mcp").addHandler(logging.NullHandler())
logging.getLogger("mcp").propagate = False


class Login:
    """Adds a token to requests, and gets one when the server asks for it."""

    def __init__(self, name: str, url: str, auth: sdk.UserAuth) -> None:
        self._name = name
        self._url = url
        self._auth = auth

    @classmethod
    async def create(
        cls, name: str, entry: ServerEntry, config: Config, user: User, new_client: NewClient
    ) -> "Login":
        with _explained(name):
            return cls(name, entry.url, await _authorizer(name, entry, config, user, new_client))

    async def send(
        self, client: httpx2.AsyncClient, request: httpx2.Request, message: Json | None
    ) -> httpx2.Response:
        # The SDK reads these: which server is meant, and that nobody expects a login page.
        request.extensions["mcp.server_url"] = self._url
        if message and (message.get("method") == CANCELLED or message.get("result") == {}):
            request.extensions["mcp.message_kind"] = "background"
        with _explained(self._name):
            return await client.send(request, stream=True, auth=self._auth)

    async def ensure_token(self) -> bool:
        """False if the server has no login at all."""
        with _explained(self._name):
            if (await self._auth.status()).state != "authorized":
                try:
                    await self._auth.discover()
                except sdk.OAuthError:
                    return False
                await self._auth.authorize()
        return True


@contextmanager
def _explained(name: str) -> Iterator[None]:
    """Turns the SDK's errors into ours."""
    try:
        yield
    except sdk.AuthorizationRequiredError as error:
        text = f"it needs a login. Run {Fix('command', 'mcp login', shlex.quote(name))}."
        if error.reason == "insufficient_scope":
            text = "it needs a login with more scopes. Make this call in an interactive session."
        raise FerruleError(text) from None
    except sdk.PreRegistrationRequiredError:
        text = 'it needs a registered client. Add "oauth": {"clientId": "..."} to its entry.'
        raise FerruleError(text) from None
    except sdk.OAuthError as error:
        raise FerruleError(f"the login failed: {one_line(str(error), 300).rstrip('.')}.") from None


async def _authorizer(
    name: str, entry: ServerEntry, config: Config, user: User, new_client: NewClient
) -> sdk.UserAuth:
    """It does nothing until the server asks for a token."""
    options, (open_url, deadlines) = entry.oauth or OAuth(), user
    folder = tokens_path(config.places.state, name)
    make_private(folder.parent)

    async def send_user(url: str) -> None:
        if not (open_url and await open_url(url)):
            raise sdk.AuthorizationRequiredError

    async def in_browser(auth: sdk.UserAuth, challenge: sdk.Challenge | None) -> None:
        with deadlines.paused():
            await sdk.authorize_in_browser(auth, challenge, open_url=send_user)

    def build(settings: sdk.ServerSettings, store: sdk.OAuthStore) -> sdk.UserAuth:
        return sdk.OAuthApp(
            "Ferrule",
            store=store,
            authorization_handler=in_browser if open_url else None,
            client_metadata_url=options.client_metadata_url or None,
            server_settings={entry.url: settings},
            http_client_factory=new_client,
        ).auth(entry.url, user_id="local")

    settings = sdk.ServerSettings(scopes=options.scopes, issuer=options.issuer or None)
    if options.client_id or options.client_metadata_url or options.callback_port:
        # Such a client was registered with one fixed address.
        address = f"http://localhost:{options.callback_port}/callback"
        settings = replace(settings, redirect_uri=address, allow_fixed_redirect_uri=True)
    if options.client_id:
        issuer = options.issuer
        if not issuer:
            found = await build(settings, sdk.InMemoryOAuthStore()).discover()
            issuer = found.authorization_server.issuer
        settings = replace(settings, client=_registered(options, issuer))
        if grant := _grant(options, new_client):
            settings = replace(settings, grant=grant, scopes=options.scopes or ())
    return build(settings, sdk.FileOAuthStore(folder, encryption_key=None))


def _registered(options: OAuth, issuer: str) -> sdk.RegisteredClient:
    async def sign(audience: str) -> str:
        return await SignedJWTParameters(
            issuer=options.client_id,
            subject=options.client_id,
            signing_key=options.private_key,
            signing_algorithm=options.signing_algorithm,
        ).create_assertion_provider()(audience)

    return sdk.RegisteredClient(
        issuer=issuer,
        client_id=options.client_id,
        client_secret=options.client_secret or None,
        assertion_provider=sign if options.private_key else None,
    )


def _grant(options: OAuth, new_client: NewClient) -> sdk.Grant | None:
    """How a token is got with no browser, if it is."""

    async def exchange(context: sdk.GrantContext) -> str:
        """Trades the user's ID token at their identity provider (RFC 8693)."""
        form = {
            "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
            "requested_token_type": "urn:ietf:params:oauth:token-type:id-jag",
            "subject_token_type": "urn:ietf:params:oauth:token-type:id_token",
            "subject_token": options.idp_id_token,
            "client_id": options.idp_client_id,
            "audience": context.issuer,
            "resource": context.resource,
        }
        async with new_client() as client:
            response = await client.post(options.idp_token_endpoint, data=form)
        return str(response.raise_for_status().json()["access_token"])

    if options.grant == "token_exchange":
        return sdk.jwt_bearer(exchange)
    return sdk.client_credentials if options.grant == "client_credentials" else None
