"""`api_key_command`: a key from a password manager."""

import asyncio

from ferrule.config import Config
from ferrule.contracts.errors import ModelSetupError
from ferrule.contracts.text import one_line
from ferrule.providers.services import Service, service_named

SECONDS = 60
_LONGEST_OUTPUT = 1 << 16

fetched: dict[tuple[str, str], str] = {}
"""By command and provider. A password manager may ask each time, so it is run once."""


async def with_key(config: Config, service: Service) -> Config:
    """The settings, with the command's key if the chosen provider would use it."""
    settings, command = config.settings, config.settings.api_key_command
    if not command or settings.api_key or service.name == "embedded":
        return config
    has_own = any(config.env.get(name, "").strip() for name in service.key_variables)
    if not (settings.base_url or (service.hosted and not has_own)):
        return config
    if service_named(config.stored_model) not in ("", service.name):
        return config  # The key belongs to the model beside it in the file.
    if (command, service.name) not in fetched:
        fetched[command, service.name] = await _run(command, config, service)
    return config.changed(api_key=fetched[command, service.name])


class _Output(asyncio.SubprocessProtocol):
    """It does not wait for stderr to close: an agent that the command starts may keep that."""

    def __init__(self) -> None:
        self.data = {1: b"", 2: b""}
        self.ended = asyncio.Event()
        self.exited = asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.data[fd] = (self.data[fd] + data)[: _LONGEST_OUTPUT + 1]
        if len(self.data[1]) > _LONGEST_OUTPUT:
            self.ended.set()

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self.ended.set()

    def process_exited(self) -> None:
        self.exited.set()


async def _run(command: str, config: Config, service: Service) -> str:
    """Not confined, and with the terminal, since it has to reach the user's secrets."""
    process, output = await asyncio.get_running_loop().subprocess_shell(
        _Output,
        command,
        stdin=asyncio.subprocess.DEVNULL,
        cwd=config.places.home,
        env={**config.env, "FERRULE_PROVIDER": service.name},
    )
    try:
        async with asyncio.timeout(SECONDS):
            await output.ended.wait()
            if len(output.data[1]) > _LONGEST_OUTPUT:
                raise _fault(f"printed over {_LONGEST_OUTPUT >> 10} KiB")
            await output.exited.wait()
    except TimeoutError:
        raise _fault(f"did not end in {SECONDS} s") from None
    finally:
        process.close()
        await output.exited.wait()
    printed, complaint = (
        data.decode("utf-8-sig", "replace").strip() for data in output.data.values()
    )
    if status := process.get_returncode():
        said = f" ({one_line(complaint, 200)})" if complaint else ""
        raise _fault(f"ended with status {status}{said}")
    if not printed:
        raise _fault("printed no key")
    return printed.splitlines()[0].strip()  # `pass` keeps notes in the lines after the first.


def _fault(what: str) -> ModelSetupError:
    return ModelSetupError(
        f"api_key_command {what}. Try it in a shell, and mend it in config.toml."
    )
