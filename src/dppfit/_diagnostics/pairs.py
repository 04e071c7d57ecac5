"""What a model says about pairs of items."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dppfit._linalg.largest import largest
from dppfit._models import DPP
from dppfit._typing import FloatArray, Positions

# A fit approaches independence slowly, and leaves correlations up to this.
_LEAST_CORRELATION = 1e-5


class Repulsions(NamedTuple):
    """Pairs of rows, the strongest first, and the correlations of their presence."""

    first: Positions
    second: Positions
    correlations: FloatArray


def strongest_repulsions(model: DPP, count: int) -> Repulsions:
    """At most `count` pairs, by their correlation −K_ij² / √(vᵢvⱼ), where v = p(1 − p)."""
    variances = model.marginals * (1 - model.marginals)
    scales = np.where(variances > 1e-14, variances, np.inf) ** -0.25
    first, second, links = model._law.strong_links(scales, count)
    # Correlations shrink with L, so the floor does too where most draws are empty.
    best = largest(np.abs(links), count, (_LEAST_CORRELATION * min(model.expected_size, 1)) ** 0.5)
    return Repulsions(first[best], second[best], -np.minimum(links[best] ** 2, 1))
