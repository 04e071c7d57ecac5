"""How far the likelihood may fall at the ends of an interval, and roughly where those ends are.

Wilks's drop, z²/2, is right when the likelihood is quadratic. It is not for a weak link, which the
data see only through its square: chance repulsion is fitted and chance attraction cannot be, so
each weak link in a row biases that row of L. Nor is it for an outcome expected only a few times.
Both add to the drop, by amounts chosen by simulation, which vanish as the sample grows.
"""

from __future__ import annotations

import numpy as np

from dppfit._typing import FloatArray

# At the 95% level: the drop with nothing in doubt (Wilks's is 1.92), and z there.
PLAIN_DROP = 2.0
USUAL_Z = 1.959964
# The least drop once a rival maximum lies within it, since the truth may be near that one.
CONTESTED_DROP = 3.2
# What each doubtful link in an entry's row or column adds: off the diagonal, then at the diagonal's
# lower and upper ends. K's diagonal is a frequency, whatever the links.
DROPS_FOR_A_DOUBT = {"L": (0.2, 0.3, 0.05), "K": (0.1, 0.0, 0.0)}
# K's entries are not biased by the other links, and only their signs are at stake.
MOST_FOR_A_LINK_OF_K = 1.5
# A link whose square is this many standard errors from zero counts as half a doubt.
HALF_DOUBT = 2.5
# A triangle sees the link itself, not its square, so it counts for more.
TRIANGLE_WEIGHT = 4


def allowed_drops(K: FloatArray, n_samples: float, z: float, kernel: str) -> FloatArray:
    """2 by N by N, in the total log-likelihood: the lower ends, then the upper."""
    for_link, *for_diagonal = DROPS_FOR_A_DOUBT[kernel]
    counts = doubts(K, n_samples).sum(axis=1)
    extra = np.array([for_link * (counts + counts[:, None])] * 2)
    if kernel == "K":
        extra = extra.clip(max=MOST_FOR_A_LINK_OF_K)
    # The drop is the expected count when none is seen, and 3 is the "rule of three".
    thinness = 1 / (n_samples * _variances(K, n_samples))
    for side in range(2):
        np.fill_diagonal(extra[side], 2 * for_diagonal[side] * counts + thinness.clip(max=1))
    if kernel == "L":
        extra += 1 / (1 + n_samples * abs(np.linalg.det(np.eye(len(K)) - K)))
    drops: FloatArray = (z * np.sqrt(PLAIN_DROP + extra) / USUAL_Z) ** 2
    return drops


def contested_drop(z: float) -> float:
    return CONTESTED_DROP * (z / USUAL_Z) ** 2


def doubts(K: FloatArray, n_samples: float) -> FloatArray:
    """For each link, from 1 if the data hardly see it, alone or in a triangle, down to 0."""
    spreads = np.sqrt(_variances(K, n_samples))
    correlations = K * K / np.outer(spreads, spreads)
    np.fill_diagonal(correlations, 0)
    evidence = np.sqrt(n_samples) * (correlations + TRIANGLE_WEIGHT * correlations @ correlations)
    shares: FloatArray = 1 / (1 + (evidence / HALF_DOUBT) ** 6)
    np.fill_diagonal(shares, 0)
    return shares


def rough_half_widths(K: FloatArray, n_samples: float, z: float, kernel: str) -> FloatArray:
    """From the moments alone: K's diagonal is a frequency, and a link's square a covariance."""
    spreads = np.sqrt(_variances(K, n_samples))
    error = z * np.outer(spreads, spreads) / np.sqrt(n_samples)
    widths: FloatArray = error / (np.sqrt(K * K + error) + np.abs(K))
    np.fill_diagonal(widths, z * spreads / np.sqrt(n_samples))
    if kernel == "L":
        gains = np.linalg.inv((1 + 1 / n_samples + 1e-9) * np.eye(len(K)) - K) ** 2
        widths = np.sqrt(gains @ widths**2 @ gains)
    return widths


def _variances(K: FloatArray, n_samples: float) -> FloatArray:
    """Of the items' indicators, kept above zero."""
    chances = K.diagonal().clip(0, 1)
    variances: FloatArray = chances * (1 - chances) + 1 / (n_samples + 4)
    return variances
