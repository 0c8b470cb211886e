"""Skills: finding them, listing them within a budget, and bringing a body in when it fits."""

from ferrule.features.skills.extension import Skills
from ferrule.features.skills.library import Library

__all__ = ["Library", "Skills"]
