"""What `Project.importer` answers with, for front ends. Apart, so that start-up skips it."""

from ferrule.features.importing.importer import FoundSetup, ImportItem
from ferrule.features.importing.wording import removal

__all__ = ["FoundSetup", "ImportItem", "removal"]
