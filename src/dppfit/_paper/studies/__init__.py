"""Monte Carlo studies of the estimators."""

from dppfit._paper.studies.simulation import simulate
from dppfit._paper.studies.study import Study

__all__ = ["Study", "simulate"]
