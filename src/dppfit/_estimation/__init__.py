"""The estimators: from data and options to a kernel and an account of how it was reached."""

from dppfit._estimation.dispatch import estimate, estimate_tables, family_of, suits_tables
from dppfit._fitting.estimate import Estimate, Estimates, Outcome, Stop
from dppfit._fitting.options import FitOptions, check_options

__all__ = [
    "Estimate",
    "Estimates",
    "FitOptions",
    "Outcome",
    "Stop",
    "check_options",
    "estimate",
    "estimate_tables",
    "family_of",
    "suits_tables",
]
