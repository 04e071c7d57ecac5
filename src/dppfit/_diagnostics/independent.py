"""Independent items: the baseline that a DPP has to beat.

They form an exponential family, also given Y ≠ ∅, so the likeliest have the observed frequencies
as their marginals.
"""

from __future__ import annotations

import math

import numpy as np

from dppfit._data import Items
from dppfit._models import DPP
from dppfit._typing import FloatArray

# If every set has one item, the maximum is the limit as P(Y ≠ ∅) goes to 0.
_LEAST_NONEMPTY_CHANCE = 1e-9


def independent_model(frequencies: FloatArray, items: Items, nonempty: bool = False) -> DPP:
    """The diagonal DPP with these marginals; with `nonempty`, with these given Y ≠ ∅."""
    chances = frequencies * (_nonempty_chance(frequencies) if nonempty else 1)
    no_pairs = np.empty((0, 2), np.intp)
    return DPP._from_blocks(no_pairs, np.empty((0, 2, 2)), np.arange(len(items)), chances, items)


def independent_log_likelihood(frequencies: FloatArray, nonempty: bool = False) -> float:
    """The mean log-likelihood of `independent_model` on any sets with these frequencies."""
    scale = _nonempty_chance(frequencies) if nonempty else 1
    present, absent = frequencies[frequencies > 0], frequencies[frequencies < 1]
    value = float(present @ np.log(scale * present) + (1 - absent) @ np.log1p(-scale * absent))
    if nonempty and frequencies.max() < 1:
        value -= math.log(-math.expm1(np.log1p(-scale * frequencies).sum()))
    return value


def _nonempty_chance(frequencies: FloatArray) -> float:
    """The root of c = 1 − Π(1 − c f). The right side is concave, so Newton falls to it from 1."""
    chance = 1.0
    while frequencies.max() < 1 and chance > _LEAST_NONEMPTY_CHANCE:
        log_empty = np.log1p(-chance * frequencies).sum()
        slope = math.exp(log_empty) * (frequencies / (1 - chance * frequencies)).sum() - 1
        step = (-math.expm1(log_empty) - chance) / slope if slope < 0 else 0
        if step <= 1e-14 * chance:
            break
        chance = max(chance - float(step), _LEAST_NONEMPTY_CHANCE)
    return chance
