"""What an interval needs beyond Wilks's theorem, judged from the fitted K and the sample's size."""

from __future__ import annotations

import math

import numpy as np

from dppfit._typing import BoolArray, FloatArray

# Rounds z up to 2 at the 95% level, since a climb that stops early leaves an interval short.
MARGIN = 2 / 1.959964


def spreads_of(K: FloatArray, n_samples: float) -> FloatArray:
    """The standard deviations of the items' indicators, kept above zero."""
    chances = K.diagonal().clip(0, 1)
    return np.asarray(np.sqrt(chances * (1 - chances) + 1 / (n_samples + 4)))


def correlations_of(K: FloatArray, n_samples: float) -> FloatArray:
    """Of the items' indicators, without their sign, and with zeros on the diagonal.

    Each has a standard error of about 1 / √n. So has the third moment of three items, whose square
    is 4 times the product of their correlations.
    """
    spreads = spreads_of(K, n_samples)
    correlations = K * K / np.outer(spreads, spreads)
    np.fill_diagonal(correlations, 0)
    return correlations


def allowed_drops(K: FloatArray, n_samples: float, z: float, is_unbounded: bool) -> FloatArray:
    """For each entry, how far the total log-likelihood may fall at the ends of its interval.

    Wilks's z²/2 holds for thick counts. If an outcome is never seen, the drop is its expected
    count, and the exact limit is −log(1 − level). For an unbounded L the empty set is such a one.
    """
    rarer = np.minimum(K.diagonal(), 1 - K.diagonal()).clip(0)
    counts = n_samples * np.outer(rarer, rarer)
    np.fill_diagonal(counts, n_samples * rarer)
    wilks, unseen = (MARGIN * z) ** 2 / 2, -math.log(math.erfc(z / math.sqrt(2)))
    return np.asarray(wilks + max(unseen - wilks, 0) / (1 + counts * (not is_unbounded)))


def chance_squares(K: FloatArray, n_samples: float, z: float) -> FloatArray:
    """The squares of the links that could be there by chance alone; zero for the others."""
    correlations = correlations_of(K, n_samples)
    evidence = n_samples * correlations * (correlations + 4 * correlations @ correlations)
    return np.where((evidence < z * z) & (correlations > 0), K * K, 0)


def bias_of_ensemble(K: FloatArray, squares: FloatArray) -> FloatArray:
    """How much of L is owed to links with these chance squares.

    With M = L + I, noise E in K adds about M E M E M to M. The mean of E M E is the diagonal
    matrix of `squares` times M's diagonal, so adding that to I − K takes the bias out.
    """
    gains = 1 / (1 - K.diagonal()).clip(1e-12)
    for _ in range(3):
        M = np.linalg.inv(np.diag(1 + squares @ gains) - K)
        gains = M.diagonal()
    return np.asarray(np.linalg.inv((1 + 1e-12) * np.eye(len(K)) - K) - M)


def shortfall_of_ensemble(K: FloatArray, n_samples: float) -> FloatArray:
    """How much L lacks because a link, as the root of a noisy square, is on average too small.

    With ρ its correlation and c what its triangles add, it lacks the share 1 / 8n(ρ + c)² to second
    order. That is little for one link, but where signs agree the shares add up in L.
    """
    correlations, identity = correlations_of(K, n_samples), np.eye(len(K))
    seen = n_samples * (correlations + correlations @ correlations) ** 2
    gaps = np.linalg.inv((1 + 1e-12) * identity - K)
    return np.asarray(gaps @ (K * (1 - identity) / (8 * (seen + 1))) @ gaps)


def nearest_finite(K: FloatArray, n_samples: float, drop: float) -> FloatArray:
    """An L within the drop: lowering an eigenvalue of K by ε costs each set ε at most."""
    chances, vectors = np.linalg.eigh(K)
    step = min(drop / n_samples, 0.5)
    chances = chances.clip(0, 1 - step / max(int(np.count_nonzero(chances > 1 - step)), 1))
    return np.asarray(vectors * (chances / (1 - chances)) @ vectors.T)


def infinite_ends(K: FloatArray, n_ones: int, n_samples: float, z: float) -> BoolArray:
    """2 by N by N: the lower and upper ends of L that K's eigenvalues 1 leave infinite.

    L grows along the projection P onto their eigenvectors. Noise in K moves P by its size over the
    gap to the next eigenvalue, so an entry can grow either way unless P's is larger than that.
    """
    if not n_ones:
        return np.zeros((2, *K.shape), bool)
    chances, vectors = np.linalg.eigh(K)
    P, gap = vectors[:, -n_ones:] @ vectors[:, -n_ones:].T, 1 - chances[:-n_ones].max(initial=0)
    noise = rough_half_widths(K, n_samples, z, "K")
    return np.array([(P * gap < noise) & ~np.eye(len(K), dtype=bool), P * gap > -noise])


def rough_half_widths(K: FloatArray, n_samples: float, z: float, kernel: str) -> FloatArray:
    """From the moments alone: K's diagonal is a frequency, and a link's square a covariance."""
    spreads = spreads_of(K, n_samples)
    error = z * np.outer(spreads, spreads) / np.sqrt(n_samples)
    widths: FloatArray = error / (np.sqrt(K * K + error) + np.abs(K))
    np.fill_diagonal(widths, z * spreads / np.sqrt(n_samples))
    if kernel == "L":
        gains = np.linalg.inv((1 + 1 / n_samples + 1e-9) * np.eye(len(K)) - K) ** 2
        widths = np.sqrt(gains @ widths**2 @ gains)
    return widths
