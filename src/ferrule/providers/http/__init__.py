"""HTTP to a model server."""

from ferrule.providers.http.client import Client, decode, encode

__all__ = ["Client", "decode", "encode"]
