"""The DPP that users hold: it checks arguments, and turns labels into rows and back."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dppfit._checks import finite_number, integer
from dppfit._data import Items, ItemsLike
from dppfit._kernels import validation
from dppfit._kernels.blocks import BlockKernel
from dppfit._kernels.eigenvalues import Coins
from dppfit._kernels.kernel import Kernel, SpectralKernel
from dppfit._kernels.law import Law
from dppfit._kernels.pinned import PinnedKernel
from dppfit._kernels.points import from_points
from dppfit._kernels.spectrum import Spectrum
from dppfit._likelihood import fisher
from dppfit._linalg.largest import largest
from dppfit._models import storage
from dppfit._models.distribution import Distribution
from dppfit._models.restricted import Nonempty, check_size, given_size
from dppfit._typing import FloatArray, Positions


class Completions(NamedTuple):
    """Items, the likeliest first, and the chance that each is the missing one."""

    items: NDArray[Any]
    probabilities: FloatArray


class DPP(Distribution):
    """A determinantal point process on N items. Give exactly one of L, K and features.

    Parameters
    ----------
    L : array_like, shape (N, N)
        Symmetric and positive semidefinite: P(Y = A) = det L_A / det(L + I).
    K : array_like, shape (N, N)
        Symmetric, with eigenvalues from 0 to 1 inclusive: P(A ⊆ Y) = det K_A.
    features : array_like, shape (N, r)
        B, with one row for each item, where L = BBᵀ + diag(diagonal). Nothing N by N is formed
        unless it is asked for.
    diagonal : float or array_like, shape (N,), optional
        Not negative; only with `features`.
    items : sequence, optional
        The labels of the rows. By default, the index of a DataFrame, or else ``range(N)``.

    Examples
    --------
    >>> model = dppfit.DPP(L=[[2, 1], [1, 2]], items=["tea", "coffee"])
    >>> model.marginals
    array([0.625, 0.625])
    >>> round(model.inclusion_probability(["tea", "coffee"]), 6)
    0.375
    """

    _law: Kernel

    def __init__(
        self,
        L: ArrayLike | None = None,
        *,
        K: ArrayLike | None = None,
        features: ArrayLike | None = None,
        diagonal: ArrayLike | None = None,
        items: ItemsLike = None,
    ) -> None:
        if (L is None) + (K is None) + (features is None) != 2:
            raise TypeError("give exactly one of L=, K= and features=")
        if items is None:
            items = validation.frame_labels(L if L is not None else K, features)
        if features is not None:
            self._law = validation.from_features(features, diagonal)
        elif diagonal is not None:
            raise TypeError("diagonal= goes with features=; add it to the matrix yourself")
        elif L is not None:
            self._law = validation.from_ensemble(L)
        elif K is not None:
            self._law = validation.from_marginal(K)
        if not self._law.n_items:
            raise ValueError("a DPP needs at least one item")
        self._items = Items.coerce(items, self._law.n_items)

    @staticmethod
    def from_points(
        points: ArrayLike,
        similarity: Literal["rbf", "cosine"] = "rbf",
        *,
        bandwidth: float | None = None,
        quality: ArrayLike | None = None,
        items: ItemsLike = None,
    ) -> DPP:
        """A DPP that favours good rows unlike each other: L_ij = quality_i S_ij quality_j.

        Parameters
        ----------
        points : array_like, shape (N, d)
            One row for each item. Put the columns on comparable scales first.
        similarity : {"rbf", "cosine"}
            S_ij is exp(−|x_i − x_j|² / 2 bandwidth²), or the cosine of the rows' angle. The cosine
            forms nothing N by N, and no draw has more than d items.
        bandwidth : float, optional
            By default, the distance that a tenth of the pairs of points lie within.
        quality : float or array_like, shape (N,), optional
            Not negative; 1 by default.
        items : sequence, optional
            The labels of the rows.

        Examples
        --------
        >>> dppfit.DPP.from_points([[0.0], [0.1], [5.0]], bandwidth=1).greedy_map(2)
        array([0, 2])
        """
        kernel = from_points(points, similarity, bandwidth, quality)
        labels = validation.frame_labels(None, points) if items is None else items
        return DPP._from_kernel(kernel, Items.coerce(labels, kernel.n_items))

    @staticmethod
    def _from_kernel(kernel: Kernel, items: Items) -> DPP:
        model = object.__new__(DPP)
        model._law, model._items = kernel, items
        return model

    @staticmethod
    def _from_spectrum(
        chances: FloatArray, complements: FloatArray, eigenvectors: FloatArray, items: Items
    ) -> DPP:
        """Unchecked. K's eigenvalues, one minus them, and its eigenvectors in columns."""
        spectrum = Spectrum(Coins(chances, complements), eigenvectors)
        return DPP._from_kernel(SpectralKernel(spectrum), items)

    @staticmethod
    def _from_blocks(
        pairs: Positions,
        pair_kernels: FloatArray,
        singles: Positions,
        single_chances: FloatArray,
        items: Items,
    ) -> DPP:
        """Unchecked. A block-diagonal K: 2 by 2 blocks on the pairs, and the single items."""
        kernel = BlockKernel.from_blocks(pairs, pair_kernels, singles, single_chances)
        return DPP._from_kernel(kernel, items)

    def __repr__(self) -> str:
        return f"<DPP on {self.n_items} items: {self._items!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (storage.FORMAT_VERSION, self._law.arrays(), self._items)

    @property
    def L(self) -> FloatArray:
        """The N by N ensemble kernel. It raises ValueError if K has an eigenvalue 1."""
        return self._law.L

    @property
    def K(self) -> FloatArray:
        """The N by N marginal kernel."""
        return self._law.K

    def _rows(self, items: Iterable[Any], name: str) -> Positions:
        return np.array(sorted(set(self._items.positions(items, name).tolist())), np.intp)

    def inclusion_probability(self, items: Iterable[Any]) -> float:
        """P(items ⊆ Y).

        Examples
        --------
        >>> dppfit.DPP(K=[[0.5, 0.5], [0.5, 0.5]]).inclusion_probability([0, 1])
        0.0
        """
        return self._law.inclusion(self._rows(items, "items"))

    def size_distribution(self) -> FloatArray:
        """P(|Y| = k) for k = 0 … N.

        Examples
        --------
        >>> dppfit.DPP(L=[[2, 1], [1, 2]]).size_distribution()
        array([0.125, 0.5  , 0.375])
        """
        return self._law.size_distribution()

    def given(self, include: Iterable[Any] = (), exclude: Iterable[Any] = ()) -> DPP:
        """The DPP on the same items, given that a draw has all of `include` and none of `exclude`.

        It raises ValueError if that cannot happen.

        Examples
        --------
        >>> dppfit.DPP(L=[[2, 1], [1, 2]]).given(include=[0]).marginals
        array([1. , 0.6])
        """
        present, absent = self._rows(include, "include"), self._rows(exclude, "exclude")
        if both := set(present.tolist()).intersection(absent.tolist()):
            raise ValueError(f"item {self.items[min(both)]!r} is in both include and exclude")
        if not len(present) + len(absent):
            return self
        return DPP._from_kernel(PinnedKernel.of(self._law, present, absent), self._items)

    def given_size(self, k: int) -> Distribution:
        """The distribution of a draw given that it has k items, known as a k-DPP.

        Examples
        --------
        >>> dppfit.DPP(L=np.eye(10)).given_size(3).sample(rng=0).shape
        (3,)
        """
        k = integer(k, "k")
        return _GivenSize(self, given_size(self._law, k), k)

    def given_nonempty(self) -> Distribution:
        """The distribution of a draw given that it is not empty.

        Examples
        --------
        >>> dppfit.DPP(L=1e-30 * np.diag([1, 3])).given_nonempty().marginals
        array([0.25, 0.75])
        """
        return _GivenSize(self, Nonempty(self._law), None)

    def rescale(self, expected_size: float) -> DPP:
        """The DPP of cL, with c such that draws have this mean size.

        The size must be below the rank. Eigenvalues 1 of K stay 1, and it must be above their
        number.

        Examples
        --------
        >>> dppfit.DPP(L=np.eye(4)).rescale(3).marginals
        array([0.75, 0.75, 0.75, 0.75])
        """
        size = finite_number(expected_size, "expected_size")
        fewest, most = self._law.size_range()
        if size == fewest == most:
            return self
        if not fewest < size < most:
            raise ValueError(
                f"expected_size must be above {fewest} and below the kernel's rank, {most}, which "
                f"no scale reaches; got {expected_size}. For one exact size, use given_size"
            )
        return DPP._from_kernel(self._law.scaled(self._law.log_scale_for(size)), self._items)

    def greedy_map(self, k: int | None = None) -> NDArray[Any]:
        """A likely set, built by adding the item that raises the probability most.

        Parameters
        ----------
        k : int, optional
            The number of items. By default, it stops when no item raises the probability.
            If K has m eigenvalues 1, the first m items are those that make a set possible.

        Returns
        -------
        ndarray
            The items in the order chosen.

        Examples
        --------
        >>> dppfit.DPP(L=np.diag([2, 0.5, 3])).greedy_map()
        array([2, 0])
        """
        if k is None:
            return self._items.take(self._law.greedy(None))
        k = integer(k, "k")
        if k > self.n_items:
            check_size(k, *self._law.size_range())
        chosen = self._law.greedy(k)
        check_size(k, 0, len(chosen))
        return self._items.take(chosen)

    def complete(self, items: Iterable[Any], k: int | None = 10) -> Completions:
        """Rank the items most likely to be the one that is missing from a set.

        Parameters
        ----------
        items : iterable
            The partial set A.
        k : int or None
            The most items to return; None for all that are possible.

        Returns
        -------
        items, probabilities : ndarray
            The likeliest first, with P(Y = A + i) over its sum for all i. If any number of items
            may be missing, rank by ``given(include=items).marginals`` instead.

        Examples
        --------
        >>> L = [[2, 1, 0], [1, 2, 0], [0, 0, 2.5]]
        >>> best = dppfit.DPP(L=L, items=["tea", "coffee", "milk"]).complete(["tea"])
        >>> best.items.tolist(), best.probabilities
        (['milk', 'coffee'], array([0.625, 0.375]))
        """
        count = self.n_items if k is None else integer(k, "k")
        present = self._rows(items, "items")
        gains = np.maximum(self._law.gains(present), 0.0)
        gains[present] = 0
        total = gains.sum()
        if not total > 0:
            raise ValueError(
                "no single item completes this set to one that can be drawn; "
                "given(include=items).marginals allows for any number of further items"
            )
        best = largest(gains, count, 0)
        return Completions(self._items.take(best), gains[best] / total)

    def blocks(self, tolerance: float = 1e-12) -> list[NDArray[Any]]:
        """The groups of items that are independent of each other: the kernel's diagonal blocks.

        An entry counts as zero up to `tolerance` times the root of its two diagonal entries.

        Examples
        --------
        >>> dppfit.DPP(L=[[2, 0, 1], [0, 2, 0], [1, 0, 2]]).blocks()
        [array([0, 2]), array([1])]
        """
        numbers = self._components(tolerance)
        order = np.argsort(numbers, kind="stable")
        return np.split(self._items.take(order), np.flatnonzero(np.diff(numbers[order])) + 1)

    def is_irreducible(self, tolerance: float = 1e-12) -> bool:
        """Whether the kernel is a single block, as the normal limit of its estimate requires.

        Examples
        --------
        >>> dppfit.DPP(L=np.eye(2)).is_irreducible()
        False
        """
        return not self._components(tolerance).any()

    def _components(self, tolerance: float) -> NDArray[Any]:
        if not 0 <= finite_number(tolerance, "tolerance") < 1:
            raise ValueError(f"tolerance must be at least 0 and below 1; got {tolerance}")
        return self._law.components(tolerance)

    def asymptotic_covariance(self) -> FloatArray:
        """The p by p limit covariance of √n (L̂ − L), for L's upper triangle.

        It is NaN for the entries that the normal limit does not cover: those between blocks, and
        those within a singular block.

        Examples
        --------
        >>> dppfit.DPP(L=[[1, 1], [1, 2]]).asymptotic_covariance().round(6)
        array([[10. , 12.5, 10. ],
               [12.5, 20. , 20. ],
               [10. , 20. , 30. ]])
        """
        fisher.check_size(self.n_items)
        return fisher.asymptotic_covariance(self.L)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to exactly this path, atomically, as a versioned ``.npz`` archive.

        Examples
        --------
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     dppfit.DPP(L=[[3]], items=["tea"]).save(f"{folder}/model.npz")
        ...     dppfit.DPP.load(f"{folder}/model.npz").items
        ['tea']
        """
        storage.save(path, self._law, self._items)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> DPP:
        """Read a model that `save` wrote. Nothing in the file is unpickled or trusted."""
        return DPP._from_kernel(*storage.load(path))


def _unpickled(version: int, arrays: dict[str, NDArray[Any]], items: Items) -> DPP:
    storage.check_version(version, "this pickle")
    return DPP._from_kernel(storage.restored(arrays), items)


class _GivenSize(Distribution):
    """A DPP given its size, or with `size=None`, given that it is not empty."""

    def __init__(self, model: DPP, law: Law, size: int | None) -> None:
        self._model, self._law, self._items, self._size = model, law, model._items, size

    def __repr__(self) -> str:
        call = "given_nonempty()" if self._size is None else f"given_size({self._size})"
        return f"{self._model!r}.{call}"

    def __reduce__(self) -> tuple[Any, ...]:
        if self._size is None:
            return DPP.given_nonempty, (self._model,)
        return DPP.given_size, (self._model, self._size)
