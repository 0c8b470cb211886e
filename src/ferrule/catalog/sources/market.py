"""Skills from a marketplace, which sends their files or names their repository."""

from msgspec.structs import replace

from ferrule.catalog.marketplaces import clawhub, skills_sh
from ferrule.catalog.marketplaces.remote import RemoteMarketplace
from ferrule.catalog.sources.skill import UNPACKED, fetch_skill, inspect_unpacked
from ferrule.catalog.sources.staging import Fetched, StagingFolder
from ferrule.catalog.types.descriptor import Git, Marketplace
from ferrule.contracts.errors import FerruleError

_DOWNLOADS = {"skills-sh": skills_sh.download, "clawhub": clawhub.download}


async def fetch_market(source: Marketplace, stage: StagingFolder) -> Fetched:
    if source.provider not in _DOWNLOADS:
        raise FerruleError(f"source.provider: skills come from {' or '.join(_DOWNLOADS)}.")
    name, unpacked = source.id.rpartition("/")[2].replace(":", "-"), stage.folder / UNPACKED
    found = await _DOWNLOADS[source.provider](
        RemoteMarketplace(source.provider, stage.config), source, unpacked
    )
    if isinstance(found, Git):
        return Fetched(replace((await fetch_skill(found, stage)).inspection, id=name))
    return Fetched(await inspect_unpacked(stage, found, name))
