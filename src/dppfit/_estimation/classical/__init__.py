"""The paper's estimators, and the method of moments."""

from dppfit._data import Samples
from dppfit._estimation.estimate import Estimate, Estimates
from dppfit._estimation.options import FitOptions
from dppfit._typing import FloatArray


def estimate(samples: Samples, options: FitOptions) -> Estimate:
    raise NotImplementedError(options.method)


def estimate_tables(tables: FloatArray, options: FitOptions, first: int) -> Estimates:
    raise NotImplementedError(options.method)
