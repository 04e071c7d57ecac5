"""Exact sampling and maximum-likelihood fitting of determinantal point processes."""

from dppfit._data import Samples
from dppfit._likelihood import Likelihood, principal_inverses, principal_minors

__all__ = ["Likelihood", "Samples", "principal_inverses", "principal_minors"]
