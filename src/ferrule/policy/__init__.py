"""Decides whether a call runs, asks or is denied, from its effects alone."""

from ferrule.policy.decide import Decision, Policy

__all__ = ["Decision", "Policy"]
