"""The paper's estimators, and the method of moments."""

from dppfit._data import Samples
from dppfit._fitting.estimate import Estimate, Estimates
from dppfit._fitting.options import FitOptions
from dppfit._paper.estimators import closed_form, unguarded
from dppfit._typing import FloatArray


def estimate(samples: Samples, options: FitOptions) -> Estimate:
    if options.method == "closed-form":
        return closed_form.estimate(samples, options.blocks)
    return unguarded.estimate(samples, options)


def estimate_tables(tables: FloatArray, options: FitOptions, first: int) -> Estimates:
    if options.method == "closed-form":
        return closed_form.estimate_tables(tables, options.blocks)
    return unguarded.estimate_tables(tables, options, first)
