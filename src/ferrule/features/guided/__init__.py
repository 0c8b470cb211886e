"""Guided steps, for a model that is too small to run a tool loop by itself.

Such a model answers one narrow question well. So Ferrule looks at the files first, asks what is
wanted, has the model write one rewrite or one command, and reports what really happened.
"""

from ferrule.features.guided.extension import Guided

__all__ = ["Guided"]
