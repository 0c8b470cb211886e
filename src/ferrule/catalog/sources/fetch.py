"""From a descriptor to what it names, fetched and looked over."""

import msgspec
from msgspec.structs import replace

from ferrule.catalog.marketplaces import server_json
from ferrule.catalog.sources import browser, npm, pasted, plugin, pypi, skill
from ferrule.catalog.sources.staging import Fetched, StagingFolder
from ferrule.catalog.types.descriptor import (
    Descriptor,
    Git,
    Kind,
    Local,
    Marketplace,
    McpConfig,
    Npm,
    Package,
    Preset,
    Pypi,
    Source,
    check_descriptor,
    default_id,
    is_bundle,
)
from ferrule.catalog.types.secrets import refuse_literal_secrets
from ferrule.config.files import Warn
from ferrule.contracts.errors import FerruleError
from ferrule.system.secrets.redact import Redactor


def split_descriptor(descriptor: Descriptor, redact: Redactor, warn: Warn) -> list[Descriptor]:
    """One descriptor for each capability, with no secret in any."""
    check_descriptor(descriptor)
    source = descriptor.source
    if isinstance(source, McpConfig) and (listed := pasted.listed_server(source)):
        name, source = server_json.source_of(listed)
        descriptor = replace(descriptor, id=descriptor.id or name, source=source)
        for line in server_json.left_out(listed):
            warn(line)
    if isinstance(source, Package):
        refuse_literal_secrets({"args": source.args, "env": source.env}, "source", redact)
    if not isinstance(source, McpConfig):
        return [descriptor]
    servers = pasted.servers_in(source, warn, descriptor.id)
    for name, entry in servers.items():
        refuse_literal_secrets(msgspec.to_builtins(entry), name, redact)
    return pasted.expand(descriptor, servers)


async def fetch(descriptor: Descriptor, stage: StagingFolder) -> Fetched:
    stage = replace(stage, expected=descriptor.content_hash)
    try:
        fetched = await _fetch(descriptor.source, descriptor.kind, stage)
    except OSError as error:
        raise FerruleError(f"source: {error.filename or 'it'}: {error.strerror}.") from None
    found = replace(fetched.inspection, id=descriptor.id or default_id(fetched.inspection.id))
    if (expected := descriptor.expected_hash(found.id)) not in (None, found.hash):
        raise FerruleError(
            f"hash: {found.id} is refused, because its source has changed. Its hash is now "
            f"{found.hash}, and not {expected}."
        )
    return replace(fetched, inspection=found, folder=stage.folder)


async def _fetch(source: Source, kind: Kind | None, stage: StagingFolder) -> Fetched:
    match source:
        case Local() | Git() if is_bundle(source):
            from ferrule.catalog.sources.bundle import fetch_bundle

            return await fetch_bundle(source, stage)
        case Local() | Git():
            return await (plugin.fetch_plugin if kind == "plugin" else skill.fetch_skill)(
                source, stage
            )
        case Npm():
            return await npm.fetch_npm(source, stage)
        case Pypi():
            return await pypi.fetch_pypi(source, stage)
        case McpConfig():
            return pasted.fetch_pasted(source, stage)
        case Preset():
            return await browser.fetch_browser(source, stage)
        case Marketplace():
            from ferrule.catalog.sources.market import fetch_market

            return await fetch_market(source, stage)
