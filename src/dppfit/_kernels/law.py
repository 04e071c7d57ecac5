"""What every distribution over subsets of range(N) can do."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray

from dppfit._runtime.lazy import lazy
from dppfit._sampling import Method, Plan
from dppfit._typing import Ends, FloatArray, Members


class Law(ABC):
    """Immutable. Sets come packed: set s is `indices[indptr[s]:indptr[s + 1]]`, sorted."""

    n_items: int

    @abstractmethod
    def log_probs(self, indptr: Ends, indices: Members, threads: int | None) -> FloatArray:
        """A new array."""

    @abstractmethod
    def table(self) -> FloatArray:
        """A new array of all 2^N probabilities."""

    @abstractmethod
    def methods(self) -> list[Method]:
        """The ways to sample. Their costs must not depend on what has been cached."""

    @abstractmethod
    def find_marginals(self) -> FloatArray: ...

    @lazy
    def marginals(self) -> FloatArray:
        return np.minimum(np.maximum(self.find_marginals(), 0.0), 1.0)

    def mean_size(self) -> float:
        return float(self.marginals.sum())

    @lazy
    def plan(self) -> Plan:
        return Plan(self.methods(), self.mean_size())


def subset_sizes(n_items: int) -> NDArray[np.uint8]:
    """The size of each subset, in the order of a table."""
    return np.bitwise_count(np.arange(2**n_items, dtype=np.uint32))
