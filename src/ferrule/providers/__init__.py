"""Models: choosing one, speaking its wire format, and helping the weak ones."""

from ferrule.providers.choose import open_provider

__all__ = ["open_provider"]
