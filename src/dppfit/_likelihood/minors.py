"""Real matrices that need not be symmetric, held whole or in factors, and their minors."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from dpp_ext.likelihood.observations import ORDERS, Prepared
from dpp_ext.nonsymmetric import blocks
from dppfit._data.packed import PackedSets, take
from dppfit._runtime.lazy import lazy
from dppfit._runtime.threads import chunk_count, map_chunks, raise_if_abandoned, thread_count
from dppfit._typing import BoolArray, Ends, FloatArray, Members, Positions


class Matrix(ABC):
    n_rows: int
    # As the compiled code takes it.
    arrays: tuple[FloatArray, ...]

    @abstractmethod
    def block(self, rows: NDArray[Any]) -> FloatArray:
        """The principal block, or one for each row of `rows`."""

    @abstractmethod
    def explained(self, rows: NDArray[Any], inverses: FloatArray) -> FloatArray:
        """For each set A, member a and other item i: M_ia times entry a of `inverses` M_Ai."""

    @abstractmethod
    def diagonal(self) -> FloatArray: ...

    @abstractmethod
    def take(self, rows: Positions) -> Self: ...

    @abstractmethod
    def scaled(self, scales: FloatArray) -> Self:
        """diag(scales) M diag(scales)."""

    @abstractmethod
    def add_gradient(
        self, gradient: tuple[FloatArray, ...], rows: NDArray[Any], in_block: FloatArray
    ) -> None:
        """Adds the gradient in a principal block to that in the `arrays`."""

    def log_minors(
        self, indptr: Ends, indices: Members, threads: int | None = 1
    ) -> tuple[FloatArray, BoolArray]:
        """log |det| on each set, or −inf if it is singular to rounding; and whether det < 0."""
        sizes = np.diff(indptr)
        logs, is_negative = np.zeros(len(sizes)), np.zeros(len(sizes), bool)
        if not len(indices):
            return logs, is_negative
        small = np.flatnonzero(sizes <= blocks.LARGEST_SET)
        if len(small) < len(sizes):
            for s in np.flatnonzero(sizes > blocks.LARGEST_SET):
                raise_if_abandoned()
                sign, logs[s] = np.linalg.slogdet(self.block(indices[indptr[s] : indptr[s + 1]]))
                is_negative[s] = sign < 0
            indptr, indices, _ = take(PackedSets(indptr, indices), small)
        prepared = Prepared(self.n_rows, 1, None, (indptr, indices, None))
        seconds = 2e-9 * prepared.nanoseconds(ORDERS["value"])
        bounds = prepared.cut(ORDERS["value"], chunk_count(seconds))

        def fill(chunk: int) -> None:
            first, stop = bounds[chunk : chunk + 2]
            own = small[first:stop]
            logs[own], is_negative[own] = blocks.log_dets(prepared, self.arrays, first, stop)

        map_chunks(fill, len(bounds) - 1, thread_count(threads, seconds))
        return logs, is_negative

    def is_singular(self, rows: Positions) -> bool:
        logs, _ = self.log_minors(np.array([0, len(rows)], np.int64), rows.astype(np.int32))
        return bool(logs[0] == -np.inf)


class Square(Matrix):
    def __init__(self, entries: FloatArray) -> None:
        self.n_rows, self.entries = len(entries), np.ascontiguousarray(entries)
        self.arrays = (self.entries,)

    @lazy
    def _transpose(self) -> FloatArray:
        return self.entries.T.copy()

    def block(self, rows: NDArray[Any]) -> FloatArray:
        return np.asarray(self.entries[rows[..., :, None], rows[..., None, :]])

    def explained(self, rows: NDArray[Any], inverses: FloatArray) -> FloatArray:
        return np.asarray(inverses @ self.entries[rows] * self._transpose[rows])

    def diagonal(self) -> FloatArray:
        return self.entries.diagonal()

    def take(self, rows: Positions) -> Square:
        return Square(self.block(rows))

    def scaled(self, scales: FloatArray) -> Square:
        return Square(self.entries * scales * scales[:, None])

    def add_gradient(
        self, gradient: tuple[FloatArray, ...], rows: NDArray[Any], in_block: FloatArray
    ) -> None:
        gradient[0][np.ix_(rows, rows)] += in_block


class Factored(Matrix):
    """diag(own) + B C Bᵀ, for N by r `features` B and an r by r `core` C."""

    def __init__(self, features: FloatArray, core: FloatArray, own: FloatArray) -> None:
        self.n_rows, self.core, self.own = len(features), core, np.ascontiguousarray(own)
        rank, line = len(core), blocks.COLUMNS_IN_A_LINE
        self._left, self._right = np.zeros((2, self.n_rows, -(-max(rank, 1) // line) * line))
        self._left[:, :rank], self._right[:, :rank] = features @ core, features
        self.features, self.arrays = self._right[:, :rank], (self._left, self._right, self.own)

    def block(self, rows: NDArray[Any]) -> FloatArray:
        block, places = self._left[rows] @ self._right[rows].mT, np.arange(rows.shape[-1])
        block[..., places, places] += self.own[rows]
        return np.asarray(block)

    def explained(self, rows: NDArray[Any], inverses: FloatArray) -> FloatArray:
        solved = (inverses @ self._left[rows]).reshape(rows.size, self._left.shape[1])
        terms: FloatArray = solved @ self._right.T
        terms *= self._right[rows.ravel()] @ self._left.T
        return terms.reshape(*rows.shape, self.n_rows)

    @lazy
    def _diagonal(self) -> FloatArray:
        """A skew core adds nothing to it, not even rounding."""
        symmetric = (self.core + self.core.T) / 2
        return np.asarray(self.own + np.vecdot(self.features @ symmetric, self.features))

    def diagonal(self) -> FloatArray:
        return self._diagonal

    def take(self, rows: Positions) -> Factored:
        return Factored(self.features[rows], self.core, self.own[rows])

    def scaled(self, scales: FloatArray) -> Factored:
        return Factored(self.features * scales[:, None], self.core, self.own * scales * scales)

    def add_gradient(
        self, gradient: tuple[FloatArray, ...], rows: NDArray[Any], in_block: FloatArray
    ) -> None:
        gradient[0][rows] += in_block @ self._right[rows]
        gradient[1][rows] += in_block.T @ self._left[rows]
        gradient[2][rows] += in_block.diagonal()
