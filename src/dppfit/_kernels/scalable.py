"""Laws in which every L can be scaled at once, which leaves the law given each size as it is."""

from __future__ import annotations

import itertools
import math
from abc import abstractmethod
from collections.abc import Iterator

from dppfit._kernels.law import Law
from dppfit._kernels.limits import MAX_TRACE


class Scalable(Law):
    @abstractmethod
    def scaled(self, log_scale: float) -> Scalable:
        """The law in proportion to c^|A| P(A)."""

    def rescaled(self, mean_size: float) -> Scalable:
        fewest, most = self.size_range()
        if mean_size == fewest == most:
            return self
        if not fewest < mean_size < most:
            raise ValueError(
                f"expected_size must be above {fewest} and below the kernel's rank, {most}, which "
                f"no scale reaches; got {mean_size:g}. For one exact size, use given_size"
            )
        return self.scaled(self.log_scale_for(mean_size))

    def log_scale_for(self, mean_size: float) -> float:
        """The log c that gives cL this mean size, which is strictly within `size_range`."""
        from scipy.optimize import brentq

        def excess(log_scale: float) -> float:
            return math.log(self.scaled(log_scale).mean_size() / mean_size)

        for low, high in self.scale_brackets(mean_size):
            if excess(low) <= 0 <= excess(high):
                return float(brentq(excess, low, high, xtol=1e-13))
        raise ValueError(f"no L with a finite trace has an expected size of {mean_size}")

    def scale_brackets(self, mean_size: float) -> Iterator[tuple[float, float]]:
        """The ranges of log c in which to look for that mean size, in turn."""
        step = 5 if self.mean_size() < mean_size else -5
        for ends in itertools.pairwise(range(0, int(math.log(MAX_TRACE)) // 5 * step, step)):
            yield min(ends), max(ends)
