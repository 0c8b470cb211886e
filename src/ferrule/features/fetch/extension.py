"""The tool `fetch_url`."""

from collections.abc import Sequence

from ferrule.config import Config
from ferrule.contracts.effects import Fetch
from ferrule.contracts.extension import Extension, SessionContext
from ferrule.contracts.messages import Json
from ferrule.contracts.tools import Output, PreparedCall, Tool, parameters


class Fetcher(Extension):
    def __init__(self, session: SessionContext, config: Config) -> None:
        self._session = session
        self._env = config.env
        self._tools = (
            Tool(
                "fetch_url",
                "Fetch a web page as text.",
                parameters("url", url="string"),
                self._prepare,
                gate=2,
                tier="full",
                synonyms=("fetch", "web_fetch"),
            ),
        )

    def tools(self) -> Sequence[Tool]:
        return self._tools

    def _prepare(self, arguments: Json) -> PreparedCall:
        from ferrule.features.fetch import download

        address = arguments["url"].strip()
        url = download.checked(address if ":/" in address else f"https://{address}")

        async def authorize(host: str) -> None:
            await self._session.authorize([Fetch(host)])

        async def run() -> Output:
            return await download.fetch(url, self._env, authorize)

        return PreparedCall(str(url), run, (Fetch(download.host_of(url)),), parallel=True)
