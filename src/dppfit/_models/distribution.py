"""The public face of any distribution over subsets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from dppfit._checks import integer
from dppfit._data import Data, Items, Samples, as_samples, check_table_size
from dppfit._kernels.law import Law
from dppfit._models import entropy
from dppfit._runtime.threads import check_threads
from dppfit._typing import FloatArray, Seed


class Distribution:
    """A distribution over the subsets of N items: a `DPP`, or one given its size.

    It is immutable, and safe to share between threads. The arrays that it keeps are read-only.

    Examples
    --------
    >>> pairs = dppfit.DPP(L=np.diag([1, 2, 3])).given_size(2)
    >>> pairs.marginals * 11
    array([5., 8., 9.])
    """

    _law: Law
    _items: Items

    @property
    def n_items(self) -> int:
        """N, the number of items."""
        return self._law.n_items

    @property
    def items(self) -> Sequence[Any]:
        """The labels, in the order of a kernel's rows and a table's bits."""
        return self._items.labels

    @property
    def marginals(self) -> FloatArray:
        """P(i ∈ Y) for each item."""
        return self._law.marginals

    @property
    def expected_size(self) -> float:
        """The mean number of items in a draw."""
        return float(self._law.mean_size())

    @overload
    def sample(
        self, n: None = None, *, rng: Seed = None, threads: int | None = None
    ) -> NDArray[Any]: ...

    @overload
    def sample(self, n: int, *, rng: Seed = None, threads: int | None = None) -> Samples: ...

    def sample(
        self, n: int | None = None, *, rng: Seed = None, threads: int | None = None
    ) -> Samples | NDArray[Any]:
        """Exact, independent draws, by whichever method is quickest for this many.

        Parameters
        ----------
        n : int, optional
            The number of draws.
        rng : optional
            Anything that `numpy.random.default_rng` takes.
        threads : int, optional
            By default, the cores that pay. The draws do not depend on it.

        Returns
        -------
        Samples or ndarray
            The n draws; without n, the items of one draw.

        Examples
        --------
        >>> model = dppfit.DPP(K=[[1, 0], [0, 0]], items=["tea", "coffee"])
        >>> model.sample().tolist()
        ['tea']
        >>> len(model.sample(1000, rng=0))
        1000
        """
        if n is None:
            positions = self._law.plan.one(rng, threads)
            return positions if self._items.is_numbered else self._items.take(positions)
        count = integer(n, "n")
        return Samples._from_packed((*self._law.plan.many(count, rng, threads), None), self._items)

    def log_prob(self, data: Data, *, threads: int | None = None) -> FloatArray:
        """log P(Y = A) for each set A of `data`; −inf where that is impossible.

        Examples
        --------
        >>> np.exp(dppfit.DPP(L=[[2, 1], [1, 2]]).log_prob([[], [0], [0, 1]]))
        array([0.125, 0.25 , 0.375])
        """
        samples = as_samples(data, self._items)
        repeats = samples._repeats()
        indptr, indices, _ = samples._packed()
        logs = self._law.log_probs(indptr, indices, check_threads(threads))
        np.minimum(logs, 0, out=logs)
        return logs if repeats is None else logs.repeat(repeats)

    def probabilities(self) -> FloatArray:
        """The table of all 2^N probabilities; bit i of the index says whether item i is in.

        Examples
        --------
        >>> dppfit.DPP(L=[[2, 1], [1, 2]]).probabilities()
        array([0.125, 0.25 , 0.25 , 0.375])
        """
        check_table_size(self.n_items, "probabilities")
        return self._law.table()

    def entropy(self) -> float:
        """The entropy in nats, exactly, by enumeration.

        Examples
        --------
        >>> round(dppfit.DPP(L=np.eye(3)).entropy(), 6)  # 3 log 2
        2.079442
        """
        check_table_size(self.n_items, "entropy")
        return entropy.entropy(self._law.table())

    def kl_divergence(self, other: Distribution) -> float:
        """The Kullback-Leibler divergence Σ p log(p / q), with q from `other`, by enumeration.

        Items are matched by label. It is infinite if `other` rules out a set that can be drawn.

        Examples
        --------
        >>> round(dppfit.DPP(L=[[1]]).kl_divergence(dppfit.DPP(L=[[3]])), 6)
        0.143841
        """
        chances, own_logs, other_logs = self._compared(other, "kl_divergence")
        return max(entropy.mean(chances, own_logs - other_logs), 0.0)

    def expected_log_likelihood(self, other: Distribution) -> float:
        """The mean of `other.log_prob` over draws from this model, by enumeration.

        It is the limit of the log-likelihood of `other` as the data grow, and is largest, at
        minus the entropy, when the two are equal.

        Examples
        --------
        >>> truth = dppfit.DPP(L=[[1]])
        >>> round(truth.expected_log_likelihood(dppfit.DPP(L=[[3]])), 6)
        -0.836988
        """
        chances, _, other_logs = self._compared(other, "expected_log_likelihood")
        return entropy.mean(chances, other_logs)

    def _compared(self, other: object, what: str) -> tuple[FloatArray, FloatArray, FloatArray]:
        if not isinstance(other, Distribution):
            raise TypeError(
                f"other must be a model, such as dppfit.DPP(L=...), not {type(other).__name__}"
            )
        if other.n_items != self.n_items:
            raise ValueError(
                f"both models must have the same items; these have {self.n_items} "
                f"and {other.n_items}"
            )
        check_table_size(self.n_items, what)
        rows = other._items.positions(self.items, "this model, beside the other,")
        return entropy.compared(self._law, other._law, rows)
