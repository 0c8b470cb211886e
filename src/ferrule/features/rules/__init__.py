"""Tells the user which written permission rules are held, idle, or beyond the sandbox."""

from ferrule.features.rules.extension import RuleNotices

__all__ = ["RuleNotices"]
