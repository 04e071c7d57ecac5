"""The public face of a mixture."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from dppfit._checks import finite_number
from dppfit._data import Data, as_samples
from dppfit._kernels.classes import Classes
from dppfit._kernels.mixed import Mixed
from dppfit._kernels.validation import per_item
from dppfit._models.distribution import Distribution
from dppfit._models.dpp import DPP
from dppfit._runtime.threads import check_threads
from dppfit._typing import FloatArray


class Mixture(Distribution, law=Mixed):
    """Each set comes from one of several hidden classes, which has a distribution of its own.

    Items that are common in the same class come together, although they repel within it.

    Parameters
    ----------
    weights : array_like, shape (m,)
        The chance of each class, or numbers in that proportion.
    components : sequence of Distribution
        One for each class, with or without a condition. All have the same items in the same order.

    Examples
    --------
    >>> tea, coffee = dppfit.DPP(K=np.diag([0.9, 0.1])), dppfit.DPP(K=np.diag([0.1, 0.9]))
    >>> dppfit.Mixture([3, 1], [tea, coffee]).marginals
    array([0.7, 0.3])
    """

    _law: Mixed

    def __init__(self, weights: ArrayLike, components: Iterable[Distribution]) -> None:
        parts = list(components)
        if not parts:
            raise ValueError("a Mixture needs at least one component")
        for number, part in enumerate(parts):
            if not isinstance(part, Distribution):
                raise TypeError(
                    f"components[{number}] must be a distribution, such as dppfit.DPP(L=...), "
                    f"not {type(part).__name__}"
                )
            if part._items != parts[0]._items:
                raise ValueError(
                    f"the components must have the same items in the same order, but "
                    f"components[0] is {parts[0]!r} and components[{number}] is {part!r}"
                )
        self._law = Mixed(_chances(weights, len(parts)), [part._law for part in parts])
        self._items = parts[0]._items

    @staticmethod
    def _sharing(weights: ArrayLike, similarity: DPP, log_odds: ArrayLike) -> Mixture:
        """Class c has L = diag(q) S diag(q), where S is the L of `similarity` and log q² is
        `log_odds[c]`."""
        logs = np.array(log_odds, np.float64)
        law = Classes(_chances(weights, len(logs)), similarity._law, logs)
        return cast(Mixture, similarity._with(law))

    @property
    def weights(self) -> FloatArray:
        """The chance of each class."""
        return self._law.weights

    @property
    def components(self) -> list[Distribution]:
        """The distribution of each class."""
        return [self._with(law) for law in self._law.components]

    @property
    def L(self) -> FloatArray:
        """A mixture has no one kernel, so this raises AttributeError."""
        raise AttributeError("a Mixture has an L for each class; see .components")

    @property
    def K(self) -> FloatArray:
        """A mixture has no one kernel, so this raises AttributeError."""
        raise AttributeError("a Mixture has a K for each class; see .components and .marginals")

    def class_probabilities(self, data: Data, *, threads: int | None = None) -> FloatArray:
        """The chance that each set of `data` came from each class: a row for each set.

        It raises ValueError for a set that no class can draw.

        Examples
        --------
        >>> tea, coffee = dppfit.DPP(L=np.diag([3, 1])), dppfit.DPP(L=np.diag([1, 3]))
        >>> dppfit.Mixture([1, 1], [tea, coffee]).class_probabilities([[0], [0, 1]])
        array([[0.75, 0.25],
               [0.5 , 0.5 ]])
        """
        samples = as_samples(data, self._items)
        repeats = samples._repeats()
        logs = self._law.log_joint(*samples._packed()[:2], check_threads(threads))
        logs = logs if repeats is None else logs.repeat(repeats, axis=0)
        peaks = logs.max(axis=1, keepdims=True)
        if (peaks == -np.inf).any():
            raise ValueError(
                f"no class can draw data[{peaks.argmin()}], so it has no class probabilities; "
                "log_prob is -inf for every such set"
            )
        chances = np.exp(logs - peaks)
        return np.asarray(chances / chances.sum(axis=1, keepdims=True))

    def given(self, include: Iterable[Any] = (), exclude: Iterable[Any] = ()) -> Mixture:
        """The mixture given that a draw has all of `include` and none of `exclude`.

        Its weights are the chances of the classes given that, and it lacks those that have none.
        """
        return cast(Mixture, super().given(include, exclude))

    def rescale(self, expected_size: float) -> Mixture:
        """The mixture with this mean size, and the same distribution given each size.

        Every L is multiplied by one number, and the weights move towards the classes whose sets
        that favours. The components must be DPPs that have an L.
        """
        size = finite_number(expected_size, "expected_size")
        return cast(Mixture, self._with(self._law.rescaled(size)))


def _chances(weights: ArrayLike, n_classes: int) -> FloatArray:
    if np.shape(weights) != (n_classes,):
        raise ValueError(
            f"weights must have one number for each of the {n_classes} components; "
            f"got shape {np.shape(weights)}"
        )
    numbers = per_item(weights, "weights", n_classes)
    if not numbers.any():
        raise ValueError("weights must not all be zero")
    numbers /= numbers.max()
    return np.asarray(numbers / numbers.sum())
