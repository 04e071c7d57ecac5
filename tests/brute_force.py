"""Slow, obvious references that the tests compare the library with."""

import numpy as np


def subsets(n_items):
    """Every subset, in the order of a table."""
    return [[i for i in range(n_items) if mask >> i & 1] for mask in range(2**n_items)]


def minors(A):
    return np.array([np.linalg.det(A[np.ix_(s, s)]) for s in subsets(len(A))])


def marginal_kernel(L):
    return np.eye(len(L)) - np.linalg.inv(np.eye(len(L)) + L)


def probabilities(K):
    """P(Y = A) = |det(K - I restricted to the complement of A)|, for every A."""
    items = np.arange(len(K))
    return np.array([abs(np.linalg.det(K - np.diag(~np.isin(items, s)))) for s in subsets(len(K))])


def random_kernel(n_items, rng, ridge=0.2):
    """A Wishart L plus a ridge."""
    factor = rng.standard_normal((n_items, n_items))
    return factor @ factor.T / n_items + ridge * np.eye(n_items)
