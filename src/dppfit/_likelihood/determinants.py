"""Log-determinants of a kernel's blocks on a list of sets."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from dpp_ext.likelihood import determinants, householder
from dpp_ext.likelihood.observations import ORDERS, Prepared
from dppfit._runtime.threads import blas_for, chunk_count, map_chunks, thread_count
from dppfit._typing import BoolArray, FloatArray


def set_log_dets(
    M: FloatArray,
    indptr: NDArray[np.int64],
    indices: NDArray[np.int32],
    n_border: int = 0,
    threads: int | None = None,
) -> FloatArray:
    """log |det| of M on each set together with M's last `n_border` rows; −inf if singular."""
    M = np.ascontiguousarray(M)

    def fill(prepared: Prepared, first: int, stop: int, out: FloatArray) -> None:
        determinants.matrix_log_dets(prepared, M, first, stop, out)

    return _each_set(fill, len(M) - n_border, indptr, indices, threads)


def feature_log_dets(
    B: FloatArray,
    diagonal: FloatArray | None,
    indptr: NDArray[np.int64],
    indices: NDArray[np.int32],
    threads: int | None = None,
) -> FloatArray:
    """log det (diag(diagonal) + B Bᵀ) on each set; −inf if singular."""
    B = np.ascontiguousarray(B) if B.shape[1] else np.zeros((len(B), 1))
    d = np.zeros(len(B)) if diagonal is None else np.ascontiguousarray(diagonal)

    def fill(prepared: Prepared, first: int, stop: int, out: FloatArray) -> None:
        determinants.feature_log_dets(prepared, B, d, first, stop, out)

    log_dets = _each_set(fill, len(B), indptr, indices, threads)
    hard = np.isnan(log_dets)
    if hard.any():
        log_dets[hard] = householder.log_dets(B, d, indptr[:-1][hard], indptr[1:][hard], indices)
    if not d.all():
        log_dets[exceed_rank(d, B.shape[1], indptr, indices)] = -np.inf
    return log_dets


def exceed_rank(
    diagonal: FloatArray, rank: int, indptr: NDArray[np.int64], indices: NDArray[np.int32]
) -> BoolArray:
    """The sets with more items that lack a diagonal than the rank can hold.

    They are singular, though rounding can leave them a pivot.
    """
    bare = np.concatenate([[0], np.cumsum(diagonal[indices] == 0)])
    return np.diff(bare[indptr]) > rank


def _each_set(
    fill: Callable[[Prepared, int, int, FloatArray], None],
    n_items: int,
    indptr: NDArray[np.int64],
    indices: NDArray[np.int32],
    threads: int | None,
) -> FloatArray:
    out = np.zeros(len(indptr) - 1)
    if not len(out) or not n_items:
        return out
    prepared = Prepared(n_items, 1, None, (indptr, indices, None))
    seconds = prepared.nanoseconds(ORDERS["value"]) * 1e-9
    bounds = prepared.cut(ORDERS["value"], chunk_count(seconds))
    with blas_for(n_items):
        map_chunks(
            lambda chunk: fill(prepared, bounds[chunk], bounds[chunk + 1], out),
            len(bounds) - 1,
            thread_count(threads, seconds),
        )
    return out
