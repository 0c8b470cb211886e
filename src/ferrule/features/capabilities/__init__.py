"""The agent's tools for the catalog and the marketplaces, and `/capabilities`."""

from ferrule.features.capabilities.extension import Capabilities

__all__ = ["Capabilities"]
