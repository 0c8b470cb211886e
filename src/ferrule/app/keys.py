"""The user's stored keys, beside the servers of one project that name them."""

from ferrule.app.project import Project
from ferrule.config.key_store import KeyStore
from ferrule.features.mcp.sources import configured
from ferrule.mcpclient.keys import KeyRow, key_rows

__all__ = ["KeyRow", "keys_of", "store_of"]


def store_of(project: Project) -> KeyStore:
    return KeyStore(project.config.places, project.warn)


def keys_of(project: Project) -> list[KeyRow]:
    servers = {it.name: it.entry for it in project.assigned.servers()}
    # A fault in a server's file is told where servers are listed.
    in_files = list(configured(project.config, project.trust, {}, lambda _: None))
    servers |= {it.name: it.entry for it in reversed(in_files)}
    return key_rows(servers, project.config.env, store_of(project))
