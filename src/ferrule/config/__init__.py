"""Settings, places, the files that people write, and workspace trust."""

from ferrule.config.load import Config, load_config

__all__ = ["Config", "load_config"]
