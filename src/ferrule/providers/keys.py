"""`api_key_command`: a key from a password manager."""

import asyncio
from contextlib import suppress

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


async def _run(command: str, config: Config, service: Service) -> str:
    """Not confined, and with the terminal, since it has to reach the user's secrets."""
    process = await asyncio.create_subprocess_shell(
        command,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        cwd=config.places.home,
        env={**config.env, "FERRULE_PROVIDER": service.name},
    )
    assert process.stdout and process.stderr
    try:
        async with asyncio.timeout(SECONDS):
            printed, complaint = await asyncio.gather(_read(process.stdout), _read(process.stderr))
            status = await process.wait()
    except TimeoutError:
        raise _fault(f"did not end in {SECONDS} s") from None
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError, TimeoutError):
                process.kill()
                await asyncio.wait_for(process.communicate(), 0.2)
    if status:
        said = f" ({one_line(complaint, 200)})" if complaint.strip() else ""
        raise _fault(f"ended with status {status}{said}")
    # `pass` keeps notes in the lines after the first.
    if not (lines := printed.strip().splitlines()):
        raise _fault("printed no key")
    return lines[0].strip()


async def _read(stream: asyncio.StreamReader) -> str:
    try:
        await stream.readexactly(_LONGEST_OUTPUT)
    except asyncio.IncompleteReadError as end:
        return end.partial.decode("utf-8-sig", "replace")
    raise _fault(f"printed over {_LONGEST_OUTPUT >> 10} KiB")


def _fault(what: str) -> ModelSetupError:
    return ModelSetupError(
        f"api_key_command {what}. Try it in a shell, and mend it in config.toml."
    )
