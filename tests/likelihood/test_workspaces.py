"""Every engine stays inside its workspace, and agrees with NumPy, at every size and rank.

tests/whole/test_simd.py repeats this for each instruction set.
"""

import brute_force
import numpy as np
import pytest

from dpp_ext.likelihood import derivatives, determinants, inverses, minors
from dpp_ext.likelihood.features import largest_direct_set, padded_rank
from dpp_ext.likelihood.observations import ORDERS, Prepared

GUARD = np.uint64(0x7FF8_DEAD_BEEF_0001)
SIZES = range(1, 71)


class GuardedNumPy:
    """Stands for NumPy in a compiled module, so that the module's own sizing is what is tested.

    A workspace starts full of NaN, at the address that loses most to alignment, between guards.
    """

    def __init__(self):
        self.given = []

    def __getattr__(self, name):
        return getattr(np, name)

    def empty(self, shape, dtype=np.float64):
        size = int(np.prod(shape)) if isinstance(shape, tuple) else shape
        whole = np.full(size + size // 2 + 512, GUARD)
        start = 8 + (8 - whole.__array_interface__["data"][0]) % 64 // 8
        self.given += whole[:start], whole[start + size :]
        return whole[start : start + size].view(dtype).reshape(shape)

    def check(self, *case):
        assert self.given, "the module no longer allocates through np.empty"
        while self.given:
            assert (self.given.pop() == GUARD).all(), f"overrun at {case}"


@pytest.fixture
def guards(monkeypatch):
    guarded = GuardedNumPy()
    for module in derivatives, determinants, inverses, minors:
        monkeypatch.setattr(module, "np", guarded)
    return guarded


def is_close(found, expected):
    return np.abs(found - expected).max() <= 1e-9 * (1 + np.abs(expected).max())


def first_items(n_items, size, copies):
    indices = np.tile(np.arange(size, dtype=np.int32), copies)
    return Prepared(n_items, copies, None, (size * np.arange(copies + 1), indices, None))


def check_features(guards, size, rank, features, d):
    B, d = features[:size, :rank].copy(), d[:size]
    L = B @ B.T + np.diag(d)
    log_det, inverse = np.linalg.slogdet(L)[1], np.linalg.inv(L)
    sets, found, in_d = first_items(size, size, 1), np.zeros(1), np.zeros(size)
    padded, in_B = np.zeros((2, size, padded_rank(rank)))
    padded[:, :rank] = B
    determinants.feature_log_dets(sets, B, d, 0, 1, found)
    total = determinants.add_feature_sums(sets, padded, rank, d, 0, 1, in_B, in_d)
    guards.check(size, rank)
    assert is_close(np.append(found, total), log_det), (size, rank)
    assert is_close(in_B[:, :rank], 2 * inverse @ B), (size, rank)
    assert size > largest_direct_set(rank) or is_close(in_d, inverse.diagonal()), (size, rank)


def test_features_of_every_size_and_rank(guards):
    rng = np.random.default_rng(0)
    features, d = rng.standard_normal((513, 70)) / 3, 0.5 + rng.random(513)
    for size in SIZES:
        for rank in SIZES:
            check_features(guards, size, rank, features, d)
    for size, rank in (512, 1), (513, 1), (512, 48), (512, 49):
        check_features(guards, size, rank, features, d)


def evaluate(prepared, n_pieces, order, L, V):
    evaluation = derivatives.Evaluation(prepared, ORDERS[order], L, V)
    return evaluation.finish(evaluation.add(0, n_pieces))


def check_derivatives(guards, prepared, n_pieces, sets, orders):
    """The data are `sets`, with equal weights."""
    rng, n = np.random.default_rng(0), prepared.n_items
    L, V = brute_force.random_kernel(n, rng) + np.eye(n), brute_force.random_kernel(n, rng)
    R = np.linalg.inv(L + np.eye(n))
    value, gradient, product = np.linalg.slogdet(R)[1], -R, R @ V @ R
    for items in sets:
        block = np.ix_(items, items)
        A = np.linalg.inv(L[block])
        value += np.linalg.slogdet(L[block])[1] / len(sets)
        gradient[block] += A / len(sets)
        product[block] -= A @ V[block] @ A / len(sets)
    upper = np.triu_indices(n)
    for order in orders:
        found = evaluate(prepared, n_pieces, order, L, V)
        guards.check(n, order)
        assert is_close(found[0], value), (n, order)
        assert order == "value" or is_close(found[1], gradient), (n, order)
        assert order != "product" or is_close(found[2], product), n
        assert order != "hessian" or is_close(
            found[2] @ V[upper], (product * (2 - np.eye(n)))[upper]
        )


@pytest.mark.parametrize("copies", [1, 2])
def test_sets_of_every_size(guards, copies):
    """A large set with no other of its size goes to the dense routines, not to the lanes."""
    for size in *SIZES, 96, 97, 160, 161:
        orders = [order for order in ORDERS if order != "hessian" or size <= 26]
        check_derivatives(guards, first_items(size, size, copies), copies, [range(size)], orders)


@pytest.mark.parametrize("copies", [1, 2])
@pytest.mark.parametrize("n_border", [0, 1, 4])
def test_bordered_sets_of_every_size(guards, copies, n_border):
    rng = np.random.default_rng(0)
    for size in *SIZES, 96 - n_border, 97 - n_border, 160 - n_border, 161 - n_border:
        V, found = rng.standard_normal((size, n_border)), np.zeros(copies)
        M = np.block([[brute_force.random_kernel(size, rng), V], [V.T, -np.eye(n_border)]])
        determinants.matrix_log_dets(first_items(size, size, copies), M, 0, copies, found)
        guards.check(size)
        assert is_close(found, np.linalg.slogdet(M)[1]), size


def some_subsets(n):
    subsets = sorted({2**n - 1, *np.random.default_rng(n).integers(1, 2**n, 5).tolist()})
    return subsets, [np.flatnonzero(subset >> np.arange(n) & 1) for subset in subsets]


@pytest.mark.parametrize("n", range(1, 19))
def test_tables_of_every_size(guards, n):
    """From 17 items on, a table has several parts."""
    subsets, sets = some_subsets(n)
    table = np.bincount(subsets, minlength=2**n).astype(float)
    check_derivatives(guards, Prepared(n, len(sets), table), 2 ** max(n - 16, 0), sets, ORDERS)

    L = brute_force.random_kernel(n, np.random.default_rng(n))
    K, indefinite = brute_force.marginal_kernel(L), L - np.diag(L.diagonal() * (np.arange(n) % 2))
    for matrix, source, marginal in (L, L, False), (indefinite, indefinite, False), (K, L, True):
        filler = minors.TableFiller(matrix, marginal)
        filler.fill(table, 0, filler.n_parts)
        guards.check(n, marginal)
        scale = np.linalg.det(L + np.eye(n)) if marginal else 1
        assert is_close(table[subsets] * scale, [np.linalg.det(source[np.ix_(s, s)]) for s in sets])
    for matrix in (L, -L) if n <= 10 else ():
        found = inverses.all_inverses(matrix)
        guards.check(n)
        assert is_close(found[-1], np.linalg.inv(matrix))
