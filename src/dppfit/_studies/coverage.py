"""Which of a replicate's confidence intervals hold the truth."""

from __future__ import annotations

import numpy as np

from dppfit._alignment import aligning_signs, apply_signs
from dppfit._estimation import Estimates
from dppfit._inference import table_intervals
from dppfit._results import FitResult
from dppfit._studies.design import Design
from dppfit._typing import BoolArray, FloatArray


def seconds_for_intervals(n_items: int, method: str) -> float:
    return 1e-5 if method == "wald" else 2.5e-5 * n_items**4


def covered_entries(
    design: Design, first: int, stop: int, *, true_K: FloatArray, level: float, method: str
) -> tuple[BoolArray, BoolArray]:
    """For each replicate and entry: whether it has an interval, and whether that is right."""
    if design.fits_as_tables():
        tables, found = design.fit_tables(first, stop)
        low, high = table_intervals(tables, found, design.options, level, design.kernel, method)
    else:
        found, low, high = _intervals_one_by_one(design, first, stop, level, method)
    kernels = design.in_form(found)
    signs = aligning_signs(kernels, design.truth, exact=False)
    without = np.isnan(kernels[:, 0, 0])
    signs[without] = aligning_signs(found.K[without], true_K, exact=False)
    # Intervals have the signs of their estimate, so the truth takes those too.
    truth = apply_signs(design.truth[None], signs)
    return ~np.isnan(low), (low <= truth) & (truth <= high)


def _intervals_one_by_one(
    design: Design, first: int, stop: int, level: float, method: str
) -> tuple[Estimates, FloatArray, FloatArray]:
    found = Estimates.empty(stop - first, len(design.truth))
    ends = np.full((2, *found.K.shape), np.nan)
    for row in range(stop - first):
        samples, one = design.fit_one(first + row)
        found.outcomes[row], found.K[row] = tuple(one.outcome), np.nan if one.K is None else one.K
        result = FitResult(samples, design.options, one)
        if result.converged:
            ends[:, row] = result.conf_int(level, design.kernel, method=method)
    return found, ends[0], ends[1]
