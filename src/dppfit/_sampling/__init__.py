"""Chooses among the exact samplers by cost, and runs the choice in chunks."""

from dppfit._sampling.methods import Method
from dppfit._sampling.plan import Plan

__all__ = ["Method", "Plan"]
