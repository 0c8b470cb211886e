"""Web pages as text."""

from ferrule.features.fetch.extension import Fetcher

__all__ = ["Fetcher"]
