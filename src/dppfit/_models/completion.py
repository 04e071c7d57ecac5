"""Completes many sets, a chunk at a time, so that memory does not grow with sets times items."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from dpp_ext.sampling.completion import leaders
from dppfit._data import packed
from dppfit._kernels.law import Law, chunks_of_sets
from dppfit._runtime.threads import map_chunks, single_blas_thread, thread_count
from dppfit._typing import Ends, FloatArray, Members, Positions

# More leaders than this are found by sorting.
MOST_TO_INSERT = 128
# A set that is scored in place holds no row of gains, but its time still grows with the items.
ITEMS_FOR_AN_ENTRY = 16


def _in_chunks(
    work: Callable[[slice, Ends, Members], None],
    indptr: Ends,
    indices: Members,
    width: int,
    threads: int | None,
) -> None:
    chunks = chunks_of_sets(indptr, indices, width)
    n_threads = thread_count(threads, 1e-8 * width * len(indptr))
    with single_blas_thread:
        map_chunks(lambda number: work(*chunks[number]), len(chunks), n_threads)


def likeliest(
    law: Law, indptr: Ends, indices: Members, count: int, threads: int | None
) -> tuple[Positions, FloatArray]:
    """Sets by `count`: the items and their chances, padded with a chance of 0."""
    items = np.zeros((len(indptr) - 1, count), np.intp)
    chances = np.zeros(items.shape)
    count = min(count, law.n_items)

    def keep(rows: slice | Positions, best: Positions, gains: FloatArray, sums: FloatArray) -> None:
        items[rows, : best.shape[1]] = best
        chances[rows, : best.shape[1]] = gains / np.where(sums > 0, sums, np.inf)[:, None]

    def from_all_gains(rows: slice | Positions, indptr: Ends, indices: Members) -> None:
        gains = law.gains_of_sets(indptr, indices)
        if count <= MOST_TO_INSERT:
            keep(rows, *leaders(gains, count), gains.sum(axis=1))
        else:
            best = np.argsort(-gains, kind="stable")[:, :count]
            keep(rows, best, np.take_along_axis(gains, best, axis=1), gains.sum(axis=1))

    def in_place(rows: slice, indptr: Ends, indices: Members) -> None:
        assert completer is not None
        best, gains, sums = completer.score(indptr, indices, count)
        sums[~law.is_completable(np.diff(indptr))] = 0
        keep(rows, best, gains, sums)
        hard = np.flatnonzero(np.isnan(sums))
        hard_sets = packed.take(packed.PackedSets(indptr, indices), hard)[:2]
        for own, ends, members in chunks_of_sets(*hard_sets, law.n_items):
            from_all_gains(rows.start + hard[own], ends, members)

    if count and count <= MOST_TO_INSERT and (completer := law.completer):
        width = law.n_items // ITEMS_FOR_AN_ENTRY + count + len(completer.odds)
        _in_chunks(in_place, indptr, indices, width, threads)
    elif count:
        _in_chunks(from_all_gains, indptr, indices, law.n_items, threads)
    return items, chances


def percentile_ranks(
    law: Law, indptr: Ends, indices: Members, hidden: Positions, threads: int | None
) -> FloatArray:
    """The percentage of the other items outside its set that each hidden item beats, a tie
    counting half; NaN if there is no other."""
    beaten = np.empty(len(hidden))

    def count(rows: slice, indptr: Ends, indices: Members) -> None:
        gains, sets = law.gains_of_sets(indptr, indices), np.arange(len(indptr) - 1)
        gains[sets.repeat(np.diff(indptr)), indices] = np.inf
        own = gains[sets, hidden[rows], None]
        beaten[rows] = (np.count_nonzero(gains < own, 1) + np.count_nonzero(gains <= own, 1)) / 2

    _in_chunks(count, indptr, indices, law.n_items, threads)
    others = law.n_items - 1 - np.diff(indptr)
    return np.asarray(100 * (beaten - 0.5) / np.where(others > 0, others, np.nan))
