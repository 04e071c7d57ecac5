"""Full kernels for a stack of tables, in one compiled loop."""

from __future__ import annotations

from dppfit._families.full import make_fitter
from dppfit._fitting.estimate import Estimates
from dppfit._fitting.options import FitOptions
from dppfit._runtime.threads import raise_if_abandoned
from dppfit._typing import FloatArray


def estimate_tables(tables: FloatArray, options: FitOptions) -> Estimates:
    """Without shrinkage, which needs the general path."""
    found = Estimates.empty(len(tables), tables.shape[1].bit_length() - 1)
    make_fitter(options).fit_tables(tables, found.K, found.outcomes, raise_if_abandoned)
    return found
