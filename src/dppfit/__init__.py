"""Exact sampling and maximum-likelihood fitting of determinantal point processes."""

from dppfit._data import Samples, read_samples
from dppfit._likelihood import Likelihood, principal_inverses, principal_minors
from dppfit._models import DPP, Distribution

__all__ = [
    "DPP",
    "Distribution",
    "Likelihood",
    "Samples",
    "principal_inverses",
    "principal_minors",
    "read_samples",
]
