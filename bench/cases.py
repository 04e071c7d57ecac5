"""Inputs shared by the benchmarks."""

import numpy as np

import dppfit

REGISTRIES = ["safety", "carseats", "health", "apparel", "feeding"]


def random_kernel(n_items, rng):
    """A Wishart L plus a ridge of 0.05 to 0.5."""
    factor = rng.standard_normal((n_items, n_items))
    return factor @ factor.T / n_items + rng.uniform(0.05, 0.5) * np.eye(n_items)


def random_tables(L, n_samples, n_tables, rng):
    minors = dppfit.principal_minors(L)
    return rng.multinomial(n_samples, minors / minors.sum(), n_tables).astype(float)


def catalogue(n_items, rank, seed):
    """Features and a diagonal."""
    rng = np.random.default_rng(seed)
    B = rng.standard_normal((n_items, rank)) / np.sqrt(n_items)
    return B, rng.random(n_items) * 5 / n_items


def numpy_log_probs(L, sets):
    """One batched call for each size."""
    sizes = np.fromiter(map(len, sets), int, len(sets))
    logs = np.full(len(sets), -np.linalg.slogdet(L + np.eye(len(L)))[1])
    for size in np.unique(sizes[sizes > 0]):
        rows = np.flatnonzero(sizes == size)
        index = np.array([sets[row] for row in rows.tolist()])
        logs[rows] += np.linalg.slogdet(L[index[:, :, None], index[:, None]])[1]
    return logs


def read_registry(folder, name):
    """The sets as lists of row numbers, and the number of items."""
    lines = (folder / f"registry_{name}.csv").read_text().split()
    sets = [[int(item) - 1 for item in line.split(",")] for line in lines]
    return sets, 1 + max(map(max, sets))
