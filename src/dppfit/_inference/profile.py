"""Profile likelihood intervals for one data set."""

from __future__ import annotations

import numpy as np

from dpp_ext.inference.region import MAX_WHOLE_ITEMS, find_extents
from dppfit._diagnostics import count_empty
from dppfit._inference.calibration import allowed_drops, contested_drop, rough_half_widths
from dppfit._inference.fitted import Entries, Fitted, symmetric, upper_triangle
from dppfit._likelihood import prepare
from dppfit._runtime.threads import blas_for, map_chunks, raise_if_abandoned, thread_count
from dppfit._typing import FloatArray

# With more, the drop at an interval's end is lost in the likelihood's rounding.
MOST_SAMPLES = 1e12
FEWEST_SAMPLES = 0.999
# A level of 1%; below it, the drop is finer than a climb resolves.
SMALLEST_Z = 0.0125
ENTRIES_IN_A_CHUNK = 4


def profile_intervals(
    fitted: Fitted, z: float, kernel: str, entries: Entries, threads: int | None = 1
) -> FloatArray:
    """The lower and the upper ends, for entries (i, j) with i <= j."""
    samples, K = fitted.samples, fitted.K
    n_items, n_samples = len(K), float(samples.n_samples)
    if not FEWEST_SAMPLES <= n_samples <= MOST_SAMPLES:
        raise ValueError(
            f"weights count as samples, and profile intervals are limited to a total of 1 to "
            f"{MOST_SAMPLES:g}; the data weigh {n_samples:g}, so rescale them or use method='wald'"
        )
    z = max(z, SMALLEST_Z)
    arguments = (
        prepare(samples),
        K,
        fitted.options.condition.code,
        kernel == "L",
        not count_empty(samples),
        allowed_drops(K, n_samples, z, kernel),
        contested_drop(z),
        rough_half_widths(K, n_samples, z, kernel),
    )
    if n_items <= MAX_WHOLE_ITEMS:
        every = upper_triangle(n_items)
        ends = find_extents(*arguments, every, raise_if_abandoned)
        is_unbounded = bool(np.isposinf(ends).any() or fitted.estimate.outcome.n_ones)
        return _tidy(symmetric(ends, n_items)[:, *entries.T], entries, K, kernel, is_unbounded)

    def measure(chunk: int) -> FloatArray:
        part = entries[chunk * ENTRIES_IN_A_CHUNK : (chunk + 1) * ENTRIES_IN_A_CHUNK]
        return find_extents(*arguments, np.ascontiguousarray(part), raise_if_abandoned)

    n_chunks = -(-len(entries) // ENTRIES_IN_A_CHUNK)
    with blas_for(n_items):
        ends = np.hstack(map_chunks(measure, n_chunks, thread_count(threads, len(entries))))
    return _tidy(ends, entries, K, kernel, fitted.estimate.outcome.n_ones > 0)


def _tidy(
    ends: FloatArray, entries: Entries, K: FloatArray, kernel: str, is_unbounded: bool
) -> FloatArray:
    """Apply what holds for every kernel, and what the search can only approach."""
    on_diagonal = entries[:, 0] == entries[:, 1]
    if kernel == "K":
        ends = ends.clip(-0.5, np.where(on_diagonal, 1, 0.5))
    elif is_unbounded:
        # Near a kernel with no L, the infinite direction can be tilted towards any item.
        ends[1, on_diagonal] = np.inf
        ends[:, np.isfinite(ends).all(axis=0)] = [[-np.inf], [np.inf]]
    # With two items, aligning always gives the link the estimate's sign.
    is_positive = on_diagonal | (len(K) == 2 and K[0, 1] >= 0)
    ends[0, is_positive] = ends[0, is_positive].clip(min=0)
    return ends
