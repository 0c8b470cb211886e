"""Reads one skill, as leniently as the skills in the wild demand."""

from ferrule.skillfile.skill import MANIFEST, SkillFile, find_manifest, parse_skill, read_skill

__all__ = ["MANIFEST", "SkillFile", "find_manifest", "parse_skill", "read_skill"]
