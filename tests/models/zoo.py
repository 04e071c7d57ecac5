"""Small models of every form, each with its K computed independently."""

import numpy as np
from brute_force import marginal_kernel, random_kernel

from dppfit import DPP
from dppfit._data import Items

N = 5
MEMBERS = (np.arange(2**N)[:, None] >> np.arange(N) & 1).astype(bool)
SIZES = MEMBERS.sum(axis=1)


def rotation(n, seed=0):
    return np.linalg.qr(np.random.default_rng(seed).standard_normal((n, n)))[0]


def from_l(L):
    return DPP(L=L), marginal_kernel(np.asarray(L, float))


def from_k(chances):
    K = rotation(N) * chances @ rotation(N).T
    return DPP(K=K), K


def from_spectrum(chances):
    chances = np.array(chances, float)
    model = DPP._from_spectrum(chances, 1 - chances, rotation(N), Items.coerce(N))
    return model, rotation(N) * chances @ rotation(N).T


def from_features(B, diagonal=None):
    L = B @ B.conj().T + np.diag(np.zeros(N) if diagonal is None else diagonal)
    return DPP(features=B, diagonal=diagonal), marginal_kernel(L)


def from_blocks(kernels, single):
    pairs, K = np.array([[3, 0], [1, 4]]), np.zeros((N, N))
    for pair, block in zip(pairs, kernels, strict=True):
        K[np.ix_(pair, pair)] = block
    K[2, 2] = single
    arrays = pairs, np.array(kernels, float), np.array([2]), np.array([single], float)
    return DPP._from_blocks(*arrays, Items.coerce(N)), K


def pinned(include, exclude):
    model, K = from_l(random_kernel(N, np.random.default_rng(1)))
    for item in [*include, *exclude]:
        column = K[item] * (np.arange(N) != item)
        K = K - np.outer(column, column) / (K[item, item] - (item in exclude))
        K[item] = K[:, item] = 0
        K[item, item] = item in include
    return model.given(include, exclude), K


def unitary(n, seed=0):
    return np.linalg.qr(complex_normals((n, n), seed))[0]


def complex_normals(shape, seed=0):
    return np.random.default_rng(seed).standard_normal((*shape, 2)) @ [1, 1j]


def from_complex_k(chances):
    K = unitary(N) * chances @ unitary(N).conj().T
    return DPP(K=K), K


def from_complex_l(rank):
    B = complex_normals((N, rank)) / 2
    return DPP(L=B @ B.conj().T), marginal_kernel(B @ B.conj().T)


def from_design(pi):
    """Rotates each item's share of the last unit vector into it, as Loonis and Mary do."""
    rows, carried, left = np.zeros((N, N + 1)), np.eye(N + 1)[0], 1.0
    fresh = iter(np.eye(N + 1)[1:])
    for i, chance in enumerate(pi):
        if chance == 1:
            rows[i] = next(fresh)
        elif chance <= left + 1e-12:
            share = min(chance / left, 1) if chance else 0
            rows[i], carried = np.sqrt(share) * carried, np.sqrt(1 - share) * carried
            left = (1 - share) * left if share < 1 - 1e-12 else 0
            carried = carried * (left > 0)
        else:
            new, share = next(fresh), (1 - chance) / (1 - left)
            rows[i] = np.sqrt(share) * carried + np.sqrt(1 - share) * new
            carried = np.sqrt(share) * new - np.sqrt(1 - share) * carried
            left += 1 - chance
    return DPP.from_inclusion_probabilities(pi), rows @ rows.T


def features(rank):
    return np.random.default_rng(2).standard_normal((N, rank))


def with_duplicate():
    B = features(4)
    B[3] = B[1]
    return B


MODELS = {
    "L": lambda: from_l(random_kernel(N, np.random.default_rng(0))),
    "L of low rank": lambda: from_l(features(3) @ features(3).T),
    "L with a duplicate": lambda: from_l(with_duplicate() @ with_duplicate().T),
    "L with an unused item": lambda: from_l(np.diag([1, 0, 2, 0.3, 5])),
    "K": lambda: from_k([0.1, 0.3, 0.5, 0.7, 0.95]),
    "K on both bounds": lambda: from_k([0, 0.3, 0.6, 0.8, 1]),
    "K that projects": lambda: from_k([0, 0, 1, 1, 1]),
    "K that is rarely drawn": lambda: from_k([0, 0.01, 0.01, 0.03, 0.1]),
    "spectrum": lambda: from_spectrum([0, 0.2, 0.7, 1, 1]),
    "spectrum near one": lambda: from_spectrum([0.1, 0.2, 0.7, 0.4, 1 - 1e-7]),
    "features": lambda: from_features(features(3)),
    "wide features": lambda: from_features(features(7) / 2),
    "features with a duplicate": lambda: from_features(with_duplicate()),
    "features and a diagonal": lambda: from_features(features(2), [0.5, 1, 2, 0.1, 0.3]),
    "features and some diagonal": lambda: from_features(features(2), [0.5, 0, 2, 0, 0]),
    "blocks": lambda: from_blocks([[[0.5, 0.2], [0.2, 0.3]], [[0.4, -0.3], [-0.3, 0.6]]], 0.7),
    "blocks on the bounds": lambda: from_blocks(
        [[[0.8, 0.2], [0.2, 0.8]], [[0.1, 0.2], [0.2, 0.4]]], 0
    ),
    "complex L": lambda: from_complex_l(6),
    "complex L of low rank": lambda: from_complex_l(3),
    "complex K on both bounds": lambda: from_complex_k([0, 0.3, 0.3, 0.8, 1]),
    "complex K that projects": lambda: from_complex_k([0, 0, 1, 1, 1]),
    "complex features": lambda: from_features(complex_normals((N, 3))),
    "complex features and a diagonal": lambda: from_features(
        complex_normals((N, 2)), [0.5, 0, 2, 0.1, 0]
    ),
    "design": lambda: from_design([0.3, 0.9, 0.55, 0.6, 0.65]),
    "design of two sizes": lambda: from_design([0.45, 0.7, 0.2, 0.8, 0.35]),
    "design with cuts": lambda: from_design([0.3, 0.7, 0, 1, 0.4]),
    "design that is mostly empty": lambda: from_design([0.1, 0.2, 0.05, 0.04, 0.01]),
    "conditional": lambda: pinned([3], [1]),
    "conditional on absence": lambda: pinned([], [0]),
}


def _given_sizes(table):
    totals = np.bincount(SIZES, table)
    return table * (np.array([0, 1, 0, 3, 0, 0]) / np.where(totals > 0, totals, 1))[SIZES]


# What each condition does to a model, and to its table before that is scaled to sum to 1.
CONDITIONS = {
    "nonempty": (lambda model: model.given_nonempty(), lambda table: table * (SIZES > 0)),
    "size": (lambda model: model.given_size(3), lambda table: table * (SIZES == 3)),
    "sizes": (lambda model: model.given_sizes({1: 1, 3: 3}), _given_sizes),
    "nonempty, then size": (
        lambda model: model.given_nonempty().given_size(2),
        lambda table: table * (SIZES == 2),
    ),
}
