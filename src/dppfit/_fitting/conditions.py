"""The likelihood of any set, and that given a set that is not empty."""

from __future__ import annotations

import math

import numpy as np

from dpp_ext.fitting import fitter
from dpp_ext.likelihood.observations import LEAST_NONEMPTY_CHANCE
from dppfit._data import Samples
from dppfit._diagnostics import count_empty
from dppfit._fitting.protocols import Ensembles, Normalisers
from dppfit._models import DPP, Distribution
from dppfit._runtime.wording import option
from dppfit._typing import FloatArray, Positions

# If every set has one item, the maximum is the limit as P(Y ≠ ∅) goes to 0.
LEAST_CHANCE_OF_INDEPENDENT = 1e-9


class AnySet:
    code, name, frees_scale = fitter.ANY_SET, "any set", False

    def check(self, samples: Samples) -> None:
        pass

    def normalisers(self, ensembles: Ensembles, sizes: Positions) -> Normalisers:
        logs = ensembles.log_dets(np.ones((1, 1))).repeat(len(sizes), axis=1)
        return Normalisers(logs, lambda weights: weights.sum(axis=1, keepdims=True))

    def independent_chances(self, frequencies: FloatArray, sizes: FloatArray) -> FloatArray:
        return frequencies

    def applied(self, model: Distribution, sizes: FloatArray) -> Distribution:
        return model

    def log_probs(self, model: Distribution, sets: Samples, threads: int | None) -> FloatArray:
        return model.log_prob(sets, threads=threads)

    def pair_chances(self, model: DPP, rows: Positions, sizes: FloatArray) -> FloatArray:
        K = model._law.K_on(rows)
        return np.asarray(np.maximum((np.outer(K.diagonal(), K.diagonal()) - K * K.T).real, 0))

    def pair_variances(self, chances: FloatArray, rows: Positions, sizes: FloatArray) -> FloatArray:
        variances = chances[rows] * (1 - chances[rows])
        return np.outer(variances, variances)


class Nonempty:
    code, name, frees_scale = fitter.NONEMPTY, "given a nonempty set", False

    def check(self, samples: Samples) -> None:
        if count_empty(samples):
            raise ValueError(
                f"{option('nonempty', True)} is for data in which empty sets cannot be seen, but "
                f"these hold {count_empty(samples):g}; leave out {option('nonempty')}, or remove "
                "them"
            )

    def normalisers(self, ensembles: Ensembles, sizes: Positions) -> Normalisers:
        logs = ensembles.log_dets(np.ones((1, 1)))
        chances = -np.expm1(-logs)
        # Below this, rounding could pass for a gain.
        chances[~(chances > LEAST_NONEMPTY_CHANCE)] = np.inf
        return Normalisers(
            (logs + np.log(chances)).repeat(len(sizes), axis=1),
            lambda weights: weights.sum(axis=1, keepdims=True) / chances,
        )

    def independent_chances(self, frequencies: FloatArray, sizes: FloatArray) -> FloatArray:
        """cf, where c = 1 − Π(1 − cf). The right side is concave, so Newton falls to it from 1."""
        chance = 1.0
        while frequencies.max() < 1 and chance > LEAST_CHANCE_OF_INDEPENDENT:
            log_empty = np.log1p(-chance * frequencies).sum()
            slope = math.exp(log_empty) * (frequencies / (1 - chance * frequencies)).sum() - 1
            step = (-math.expm1(log_empty) - chance) / slope if slope < 0 else 0
            if step <= 1e-14 * chance:
                break
            chance = max(chance - float(step), LEAST_CHANCE_OF_INDEPENDENT)
        return chance * frequencies

    def applied(self, model: Distribution, sizes: FloatArray) -> Distribution:
        return model.given_nonempty()

    def log_probs(self, model: Distribution, sets: Samples, threads: int | None) -> FloatArray:
        return model.given_nonempty().log_prob(sets, threads=threads)

    def pair_chances(self, model: DPP, rows: Positions, sizes: FloatArray) -> FloatArray:
        return ANY_SET.pair_chances(model, rows, sizes) / -math.expm1(model._law.log_empty())

    def pair_variances(self, chances: FloatArray, rows: Positions, sizes: FloatArray) -> FloatArray:
        """The unseen number of empty sets is one more parameter, which explains a part."""
        variances = ANY_SET.pair_variances(chances, rows, sizes)
        if chances.max() == 1:
            return variances
        log_empty = np.log1p(-chances).sum()
        empty, nonempty = math.exp(log_empty), -math.expm1(log_empty)
        several = max(nonempty - empty * (chances / (1 - chances)).sum(), 1e-12 * nonempty)
        squares = chances[rows] ** 2
        return np.asarray((variances - empty * np.outer(squares, squares) / several) / nonempty)


ANY_SET, NONEMPTY = AnySet(), Nonempty()
