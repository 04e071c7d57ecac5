"""The similarity S that the kernels L = diag(q) S diag(q) of one fit share.

S has a unit diagonal. Since det L_A is det S_A times the product of the odds q², a fit needs one
determinant for each set, whatever the qualities, and one normaliser for each row of odds.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpp_ext.fitting.spectrum import canonical_signs
from dppfit._data import Items, Samples
from dppfit._fitting.fixed import Identity
from dppfit._fitting.penalties import Shrinkage
from dppfit._fitting.problem import Problem
from dppfit._fitting.protocols import Ensembles, Similarity
from dppfit._likelihood.ensembles import FeatureEnsembles
from dppfit._likelihood.low_rank import FeatureSums
from dppfit._likelihood.matrix_ensembles import MatrixEnsembles
from dppfit._likelihood.matrix_sums import MatrixSums
from dppfit._linalg.decompose import unit_diagonal
from dppfit._models import DPP
from dppfit._typing import FloatArray, Positions

# What an item keeps of the diagonal for itself, so that rounding rules out no set; and what it
# keeps if it is in a set that needs Woodbury's identity.
LEAST_DIAGONAL, DIAGONAL_FLOOR = 1e-12, 1e-5
# Under strong repulsion, some observed block is singular between any two patterns of signs, and no
# climb crosses such a wall. There are none while each item keeps this cushion on the diagonal.
CUSHION, CUSHIONED_STEPS = 0.15, 300
# The odds that stand for an eigenvalue 1 of a start's K.
LARGEST_ODDS = 1e6
# The share of each item that a start gives to its links.
STARTING_SHARE = 0.25
# Of such a start: the noise that frees a model's idle columns, and leaves it as likely.
LEAST_NOISE = 0.003
LARGEST_LOG_SCALE = 30
# About the inverse curvatures, times an item's frequency, in its row of B and in its last number.
SCALE_OF_FEATURES, SCALE_OF_OWN = 3, 1


def similarity_for(problem: Problem, samples: Samples, least: float = LEAST_DIAGONAL) -> Similarity:
    """Of the problem's rank and penalty. Each item keeps `least` of the diagonal for itself."""
    rank, link_weight = problem.options.rank, problem.penalty.weights[0] if problem.penalty else 0
    if rank == 0:
        return Identity(samples.n_items)
    if rank is None:
        return FullSimilarity(samples, link_weight, problem.threads, least)
    return LowRankSimilarity(
        samples, min(rank, samples.n_items), link_weight, problem.threads, least
    )


def count_links(n_items: int, rank: int | None) -> int:
    """The free parameters of a similarity."""
    rank = n_items if rank is None else min(rank, n_items)
    return min(n_items * rank - math.comb(rank, 2), math.comb(n_items, 2))


class _UnitRows(ABC):
    """S is BBᵀ off its diagonal, where a row of B and one more number make a unit vector.

    That is the direction of w = exp(v) x / |x|, whose squared length is the item's factor. The
    parameters are each item's x, and then the log scales v of the columns.
    """

    def __init__(self, n_items: int, rank: int, link_weight: float, floors: FloatArray) -> None:
        self._shape, self._link_weight, self._floors = (n_items, rank + 1), link_weight, floors
        self.size = (n_items + 1) * (rank + 1)

    @abstractmethod
    def _in_features(self) -> FloatArray:
        """The gradient in B, with the diagonal of S held at 1."""

    def start(self, rng: np.random.Generator) -> FloatArray:
        rows = rng.standard_normal(self._shape)
        rows *= math.sqrt(STARTING_SHARE / (self._shape[1] - 1))
        rows[:, -1] = math.sqrt(1 - STARTING_SHARE)
        return np.append(rows, np.zeros(self._shape[1]))

    def parameters_of(self, model: DPP, rows: Positions) -> FloatArray:
        if model._has_features:
            B, d = model.features[rows], model.diagonal[rows]
        else:
            B, d = features_and_diagonal(unit_diagonal(ensemble_on(model, rows)))
        lengths = np.sqrt(np.vecdot(B, B) + d)
        B = B / np.where(lengths > 0, lengths, 1)[:, None]
        B = (B @ np.linalg.eigh(B.T @ B)[1][:, ::-1])[:, : self._shape[1] - 1]
        parameters = np.zeros(self._shape)
        parameters[:, : B.shape[1]] = B
        parameters[:, -1] = np.sqrt((1 - np.vecdot(B, B)).clip(0))
        return np.append(parameters, np.zeros(self._shape[1]))

    def unpack(self, parameters: FloatArray) -> tuple[FloatArray, FloatArray]:
        """B and the diagonal d, which are also kept as attributes."""
        rows = parameters.reshape(-1, self._shape[1])
        self._x = rows[:-1]
        self._scales = np.exp(rows[-1].clip(-LARGEST_LOG_SCALE, LARGEST_LOG_SCALE))
        self._units = self._x * self._scales
        self._squares = np.vecdot(self._units, self._units)
        self._units /= np.sqrt(self._squares)[:, None]
        self.B = self._units[:, :-1] * np.sqrt(1 - self._floors)[:, None]
        self.d = self._floors + (1 - self._floors) * self._units[:, -1] ** 2
        return self.B, self.d

    def matrix(self) -> FloatArray:
        S: FloatArray = self.B @ self.B.T
        np.fill_diagonal(S, 1)
        return S

    def factors(self, parameters: FloatArray) -> FloatArray:
        rows = parameters.reshape(-1, self._shape[1])
        squares = rows[:-1] ** 2
        scales = np.exp(2 * rows[-1].clip(-LARGEST_LOG_SCALE, LARGEST_LOG_SCALE))
        return np.asarray(squares @ scales / squares.sum(axis=1))

    def gradient(self, in_log_factors: FloatArray | float = 0) -> FloatArray:
        gradient = np.zeros((self._shape[0] + 1, self._shape[1]))
        # First in exp(v) x, of which the factor is the squared length over that of x.
        in_rows = gradient[:-1]
        np.multiply(self._in_features(), np.sqrt(1 - self._floors)[:, None], out=in_rows[:, :-1])
        in_rows += (2 * in_log_factors - np.vecdot(in_rows, self._units))[:, None] * self._units
        gradient[-1] = np.einsum("ij,ij->j", in_rows, self._units)
        in_rows *= self._scales
        in_rows /= np.sqrt(self._squares)[:, None]
        in_rows -= (2 * in_log_factors / np.vecdot(self._x, self._x))[:, None] * self._x
        return gradient.ravel()

    def precondition(
        self, parameters: FloatArray, odds: FloatArray, frequencies: FloatArray
    ) -> FloatArray:
        """Turns B's columns to the axes of a typical kernel, and scales them by its eigenvalues."""
        B, d = self.unpack(parameters)
        whitened = B * np.sqrt(odds / (1 + odds * d))[:, None]
        strengths, axes = np.linalg.eigh(whitened.T @ whitened)
        strengths = np.append(strengths[::-1].clip(0, LARGEST_ODDS), 0)
        rows = parameters.reshape(-1, self._shape[1])
        x = np.column_stack([self._units[:, :-1] @ axes[:, ::-1], self._units[:, -1]])
        x /= np.sqrt(1 + strengths)
        rows[:-1], rows[-1] = x / np.sqrt(np.vecdot(x, x))[:, None], np.log1p(strengths) / 2
        scales = np.empty(rows.shape)
        scales[:-1, :-1], scales[:-1, -1] = SCALE_OF_FEATURES, SCALE_OF_OWN
        scales[:-1] /= (frequencies + self._link_weight + 1e-12)[:, None]
        # A column's scale has the curvature 4k(1 − k), for its eigenvalue k of K. The items' own
        # steps serve it until k is over a half.
        strengths = np.maximum(strengths, 1)
        scales[-1] = np.minimum((strengths + 1 / strengths - 2) / 4, 1e4)
        return scales.ravel()


class FullSimilarity(_UnitRows):
    def __init__(
        self,
        samples: Samples,
        link_weight: float,
        threads: int | None,
        least: float = LEAST_DIAGONAL,
    ) -> None:
        n_items = samples.n_items
        super().__init__(n_items, n_items, link_weight, np.full(n_items, least))
        self._sums = MatrixSums(samples, threads)

    def seconds(self, n_kernels: int) -> float:
        n_items = self._shape[0]
        return self._sums.seconds + (n_kernels + 4) * n_items**2 * (n_items + 30) * 2e-11

    def evaluate(self, parameters: FloatArray) -> float:
        """The penalty is quartic, as the likelihood is in a weak link."""
        self.unpack(parameters)
        self._S = S = self.matrix()
        value, self._in_S = self._sums.value_and_gradient(S)
        if self._link_weight:
            cubes = S * S * S
            value -= self._link_weight * (float(np.vdot(cubes, S)) - len(S)) / 2
            self._in_S -= 2 * self._link_weight * cubes
        return value

    def ensembles(self, odds: FloatArray) -> Ensembles:
        return MatrixEnsembles(self._S, odds)

    def subtract(self, ensembles: MatrixEnsembles, weights: NDArray[Any]) -> FloatArray:
        in_S, in_odds = ensembles.gradient(weights)
        self.subtract_matrix(in_S)
        return in_odds

    def subtract_matrix(self, in_S: FloatArray) -> None:
        self._in_S -= in_S

    def _in_features(self) -> FloatArray:
        np.fill_diagonal(self._in_S, 0)
        return np.asarray(2 * self._in_S @ self.B)

    def model(self, parameters: FloatArray, rows: Positions, items: Items) -> DPP:
        B, d = self.unpack(parameters)
        if len(rows) < len(items) / 2:
            return _from_features(B, d, rows, items)
        return dense_model(canonical_signs(self.matrix()), rows, items)


class LowRankSimilarity(_UnitRows):
    def __init__(
        self,
        samples: Samples,
        rank: int,
        link_weight: float,
        threads: int | None,
        least: float = LEAST_DIAGONAL,
    ) -> None:
        self._sums = FeatureSums(samples, rank, threads)
        floors = np.where(self._sums.in_large_set, max(DIAGONAL_FLOOR, least), least)
        super().__init__(samples.n_items, rank, link_weight, floors)

    def seconds(self, n_kernels: int) -> float:
        return self._sums.seconds + n_kernels * self.size * (self._shape[1] + 20) * 1e-10

    def evaluate(self, parameters: FloatArray) -> float:
        B, d = self.unpack(parameters)
        value, self._in_B, self._in_d = self._sums.value_and_gradient(B, d)
        if self._link_weight:
            penalty = Shrinkage(self._link_weight, 0, 0)
            term, in_shared, in_own = penalty.term(np.vecdot(B, B), d, B.shape[1])
            value, self._in_d = value + term, self._in_d + in_own - in_shared
        return value

    def ensembles(self, odds: FloatArray) -> Ensembles:
        return FeatureEnsembles(self.B, self.d, odds)

    def subtract(self, ensembles: FeatureEnsembles, weights: NDArray[Any]) -> FloatArray:
        in_B, in_d, in_odds = ensembles.gradient(weights)
        self.subtract_features(in_B, in_d)
        return in_odds

    def subtract_matrix(self, in_S: FloatArray) -> None:
        self.subtract_features(2 * in_S @ self.B, in_S.diagonal())

    def subtract_features(self, in_B: FloatArray, in_d: FloatArray) -> None:
        self._in_B -= in_B
        self._in_d -= in_d

    def charge_links(self, rows: Positions) -> float:
        """The exact quartic penalty on the links among these rows. Its gradient is taken off."""
        B = self.B[rows]
        links = B @ B.T
        np.fill_diagonal(links, 0)
        cubes = self._link_weight * links * links * links
        self._in_B[rows] -= 4 * cubes @ B
        return float(np.vdot(cubes, links)) / 2

    def _in_features(self) -> FloatArray:
        return np.asarray(self._in_B - 2 * self._in_d[:, None] * self.B)

    def model(self, parameters: FloatArray, rows: Positions, items: Items) -> DPP:
        return _from_features(*self.unpack(parameters), rows, items)


def dense_model(S: FloatArray, rows: Positions, items: Items, symmetric: bool = True) -> DPP:
    """The DPP whose L is S on these rows of the items, and the identity on the others."""
    L = np.eye(len(items))
    L[np.ix_(rows, rows)] = S
    return DPP(L=L, symmetric=symmetric, items=items)


def factored_model(
    B: FloatArray, d: FloatArray, rows: Positions, items: Items, core: FloatArray | None = None
) -> DPP:
    """The same for S = BCBᵀ + diag(d), which is symmetric unless the `core` C is given."""
    features, diagonal = np.zeros((len(items), B.shape[1])), np.ones(len(items))
    features[rows], diagonal[rows] = B, d
    return DPP(features=features, core=core, diagonal=diagonal, symmetric=core is None, items=items)


def _from_features(B: FloatArray, d: FloatArray, rows: Positions, items: Items) -> DPP:
    """With each column's largest entry positive, and then each row's."""
    B = B * np.where(B.max(axis=0) < -B.min(axis=0), -1, 1)
    B *= np.where(B.max(axis=1) < -B.min(axis=1), -1, 1)[:, None]
    return factored_model(B, d, rows, items)


def features_and_diagonal(S: FloatArray) -> tuple[FloatArray, FloatArray]:
    """B and d in S = BBᵀ + diag(d), where every entry of d is S's least eigenvalue."""
    values, vectors = np.linalg.eigh(S)
    least = max(values[0], 0)
    return vectors * np.sqrt((values - least).clip(0)), np.full(len(S), least)


def ensemble_on(model: DPP, rows: Positions) -> FloatArray:
    """A block of the model's L, or of one near it if there is none."""
    if model._law.has_ensemble():
        return model._law.L_on(rows)
    K = model._law.K_on(rows) * (1 - 1 / LARGEST_ODDS)
    return np.asarray(np.linalg.solve(np.eye(len(K)) - K, K), np.float64)


def odds_of(model: DPP, rows: Positions) -> FloatArray:
    """q² on these rows: the diagonal of `ensemble_on`."""
    if (factors := model._law.as_factors()) is None:
        return ensemble_on(model, rows).diagonal().copy()
    B, core, d = factors
    return np.asarray(np.vecdot(B[rows] @ ((core + core.T) / 2), B[rows]) + d[rows])
