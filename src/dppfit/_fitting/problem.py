"""One data set, with all that a family needs to fit it."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from dppfit._data import Samples
from dppfit._diagnostics import item_frequencies, on_rows, size_frequencies
from dppfit._fitting.options import FitOptions
from dppfit._fitting.penalties import Shrinkage
from dppfit._fitting.protocols import Penalty
from dppfit._runtime.lazy import lazy
from dppfit._runtime.threads import raise_if_abandoned
from dppfit._typing import FloatArray, Positions

# Called with the local fits or the steps made, and the best value so far.
Report: TypeAlias = Callable[[int, float], object]


class Problem:
    """`options.shrinkage` must be a number. The fit of a draft is only a start for another."""

    def __init__(
        self,
        samples: Samples,
        options: FitOptions,
        threads: int | None = 1,
        report: Report | None = None,
        is_draft: bool = False,
    ) -> None:
        self.samples, self.options, self.threads = samples, options, threads
        self.condition, self.is_draft = options.condition, is_draft
        self._report = report

    def report(self, done: int, best: float) -> None:
        """Tell the progress bar, and stop if the caller has gone."""
        raise_if_abandoned()
        if self._report is not None:
            self._report(done, best)

    def briefly(self, n_steps: int) -> Problem:
        """The same, with climbs of at most this many steps."""
        brief = copy.copy(self)
        brief.options = self.options._replace(
            max_iter=min(self.options.max_iter or n_steps, n_steps)
        )
        return brief

    @property
    def searches(self) -> bool:
        """Whether more than one local fit is wanted."""
        return self.options.method == "mle"

    @lazy
    def frequencies(self) -> FloatArray:
        return item_frequencies(self.samples)

    @lazy
    def sizes(self) -> FloatArray:
        """The share of the sets of each size."""
        return size_frequencies(self.samples)

    @lazy
    def penalty(self) -> Penalty | None:
        amount = float(self.options.shrinkage)
        return Shrinkage.of(amount, self.frequencies, self.samples.n_samples) if amount else None

    @lazy
    def independent_chances(self) -> FloatArray:
        """Of the best independent items, under the condition and the penalty."""
        marginals = self.penalty.smoothed(self.frequencies) if self.penalty else self.frequencies
        return self.condition.independent_chances(marginals, self.sizes)

    @lazy
    def seen(self) -> Positions:
        """The rows of the items that some set holds; at least one.

        The others are independent of these in any fit, so they need no search.
        """
        return np.flatnonzero(self.frequencies) if self.frequencies.any() else np.arange(1)

    @lazy
    def seen_samples(self) -> Samples:
        """The sets on those items alone."""
        is_whole = len(self.seen) == self.samples.n_items
        return self.samples if is_whole else on_rows(self.samples, self.seen)
