"""Rivals: other maxima of the likelihood, with other signs, any of which may be the truth's own.

A wrong sign that costs μ nats on average gains −μ + Z √(2μ) in one sample, for a normal Z. Whatever
μ is, that is at most Z²/2: a wrong sign gains no more than a free parameter does. So a maximum that
differs from the estimate in k signs is a rival if the likelihood ratio test on k + 1 degrees of
freedom, the last for the entry itself, does not reject it.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from dpp_ext.inference.flips import flip_signs
from dpp_ext.inference.profile import Surface
from dppfit._alignment import aligning_signs, apply_signs
from dppfit._inference.allowances import correlations_of
from dppfit._typing import FloatArray

PROPOSALS = 64
# In a proposal at full length, the updates of each link.
SWEEPS = 10
# The heat rises by this factor after a proposal that holds, and falls by its square otherwise.
WARMING = 1.2


class Maximum(NamedTuple):
    K: FloatArray
    # The total log-likelihood.
    value: float


def find_rivals(surface: Surface, top: Maximum, n_samples: float, z: float) -> list[Maximum]:
    """Signs are proposed by what their triangles would cost, and judged by the likelihood.

    The heat is steered to where a third of the proposals fail, which is the edge of what the data
    allow, whatever the triangles make of it.
    """
    n_items = len(top.K)
    n_patterns = 2 ** min(math.comb(n_items - 1, 2), PROPOSALS)
    # Reversing a triangle moves its third moment by twice its size.
    weights = correlations_of(top.K, n_samples) * np.cbrt(8 * n_samples)
    holds, heat, rivals = {bytes(n_items**2): True}, 2.0, []
    for seed in range(1, PROPOSALS + 1):
        if len(holds) == n_patterns:
            break
        n_updates = SWEEPS * math.comb(n_items, 2) * min(heat, 1) ** 3
        signs = flip_signs(weights / np.cbrt(max(heat, 1)), math.ceil(n_updates), seed)
        pattern = ((signs * np.outer(signs[0], signs[0]) < 0) & (top.K != 0)).tobytes()
        if pattern not in holds:
            K = top.K * signs
            value = surface.climb(K, seed, top.value - window(_count_flips(K, top.K), z))
            holds[pattern] = top.value - value < window(_count_flips(K, top.K), z)
            if holds[pattern]:
                rivals.append(Maximum(K, value))
        heat *= WARMING if holds[pattern] else WARMING**-2
    return rivals


def window(n_flips: int, z: float) -> float:
    """How far below the top a rival may lie."""
    from scipy.special import chdtri

    return float(chdtri(n_flips + 1, math.erfc(z / math.sqrt(2)))) / 2


def _count_flips(K: FloatArray, estimate: FloatArray) -> int:
    aligned = apply_signs(K[None], aligning_signs(K[None], estimate, exact=False))
    return int(np.count_nonzero(aligned * estimate < 0)) // 2
