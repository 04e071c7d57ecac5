"""Monte Carlo studies of the estimators."""

from dppfit._studies.simulation import simulate
from dppfit._studies.study import Study

__all__ = ["Study", "simulate"]
