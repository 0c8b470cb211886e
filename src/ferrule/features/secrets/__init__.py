"""Has the values in the workspace's secret files redacted, wherever they turn up."""

from ferrule.features.secrets.extension import SecretValues

__all__ = ["SecretValues"]
