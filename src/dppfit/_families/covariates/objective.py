"""The `Objective` of a fit with covariates: the items' coefficients, and then the similarity."""

from __future__ import annotations

import copy
import math

import numpy as np

from dppfit._data import Samples
from dppfit._families.covariates.design import Design, weighted_products
from dppfit._families.covariates.signs import MOST_ITEMS, Moments
from dppfit._families.plain import plain_rival
from dppfit._fitting.covariate_rows import Chunk
from dppfit._fitting.driver import Budget, Climber
from dppfit._fitting.options import rows_in
from dppfit._fitting.protocols import Preconditioner
from dppfit._fitting.similarity import (
    CUSHION,
    CUSHIONED_STEPS,
    LEAST_NOISE,
    features_and_diagonal,
    odds_of,
    similarity_for,
)
from dppfit._kernels.covariates import CovariateKernel
from dppfit._kernels.features import FeatureKernel
from dppfit._models import DPP, CovariateDPP
from dppfit._runtime.lazy import lazy
from dppfit._typing import BoolArray, FloatArray, Positions

# In observations: the least curvature that a preconditioner gives a coefficient.
LEAST_CURVATURE = 0.1
# The likelihood may rise towards a singular S with infinite odds, where K has an eigenvalue 1. This
# weight on each item's odds, over those with no similarity, stops a climb a few thousandths of a
# nat short of that. It is in nats in all.
RIDGE = 1e-6
BARRIER = 1e-3
# Towards a singular S, a climb may creep for thousands of steps, with slopes that never settle.
BUDGET = Budget(seconds=3, large_unknowns=0, share_of_noise=math.inf)


class CovariateObjective:
    def __init__(self, design: Design, unlinked: FloatArray, is_bounded: BoolArray) -> None:
        """`unlinked` has the coefficients with no similarity; some items' may be infinite."""
        self.design, self._unlinked, self._is_bounded = design, unlinked, is_bounded
        problem = design.problem
        self._ridge = RIDGE / problem.samples.n_samples * is_bounded
        samples = problem.seen_samples
        if problem.condition.frees_scale and problem.options.rank != 0:
            samples = _with_barrier(samples)
        self._samples, rank = samples, problem.options.rank
        self.similarity = similarity_for(problem, samples)
        self.sums = design.sums(design.n_items if rank is None else min(rank, design.n_items))
        self.seconds = self.sums.seconds + self.similarity.seconds(0) + 3e-5

    @lazy
    def _moments(self) -> Moments:
        return Moments(self.design, self._unlinked)

    def split(self, flat: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Views."""
        size = self._unlinked.size
        return flat[:size].reshape(self._unlinked.shape), flat[size:]

    def unpack(self, flat: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The coefficients, whose intercepts the parameters hold less the similarity's factors."""
        own, links = self.split(flat)
        coefficients = own.copy()
        coefficients[:, 0] += np.log(self.similarity.factors(links))
        return coefficients, links

    def start(self, rng: np.random.Generator, attempt: int, best: FloatArray | None) -> FloatArray:
        problem, links = self.design.problem, self.similarity.start(rng)
        given, rows = problem.options.start_model, np.arange(self.design.n_items)
        if not len(links):
            return self._unlinked.flatten()
        if best is None and given is not None:
            return self._from_given(given, links)
        if best is not None and attempt % 2 == 0:
            # Every other start is the best one, with a fifth of its items redrawn.
            moved, is_redrawn = best.copy(), np.append(rng.random(len(rows)) < 0.2, False)
            own = self.split(moved)[1].reshape(len(is_redrawn), -1)
            own[is_redrawn] = links.reshape(own.shape)[is_redrawn]
            return moved
        if best is not None and attempt == 3:
            rival = plain_rival(problem, self.evaluate(best.copy()), len(links))
            return self._at(rival, rows, links)
        if len(rows) <= MOST_ITEMS and attempt % 4 < 3:
            links = 0.2 * links + self.similarity.parameters_of(self._moments.similarity(rng), rows)
        parameters = np.append(self._unlinked, links)
        return self._cushioned(parameters) if problem.searches and attempt % 4 != 1 else parameters

    def _from_given(self, given: DPP, noise: FloatArray) -> FloatArray:
        """With the model's own coefficients, if they are likelier than those with no similarity."""
        problem = self.design.problem
        rows = rows_in(given, problem.samples._items)[problem.seen]
        # The likelihood is flat where there are no links, as heavy shrinkage leaves it.
        links = (0.3 if problem.penalty else 0.03) * noise + self._links_of(given, rows)
        starts = [np.append(self._unlinked, links)]
        if not problem.penalty:
            starts.append(self._at(given, rows, noise))
        return max(starts, key=lambda start: self.evaluate(start.copy()))

    def _at(self, model: DPP, rows: Positions, noise: FloatArray) -> FloatArray:
        """So near the model that a climb does not end below it."""
        design, coefficients = self.design, np.zeros(self._unlinked.shape)
        if isinstance(model, CovariateDPP) and model._law.encoding.names == design.encoding.names:
            coefficients[:, 0] = model._law.log_odds(design.centre)[rows].clip(-700)
            slopes = model._law.slopes[rows].T
            coefficients[:, 1:] = np.linalg.solve(design.whitened.transform, slopes).T
        else:
            coefficients[:, 0] = np.log(odds_of(model, rows).clip(1e-300))
        return np.append(coefficients, LEAST_NOISE * noise + self._links_of(model, rows))

    def _links_of(self, model: DPP, rows: Positions) -> FloatArray:
        if isinstance(model, CovariateDPP):
            model = DPP._from_kernel(model._law.similarity, model._items)
        return self.similarity.parameters_of(model, rows)

    def _cushioned(self, parameters: FloatArray) -> FloatArray:
        problem, soft = self.design.problem, copy.copy(self)
        soft.similarity = similarity_for(problem, self._samples, CUSHION)
        Climber(soft, problem.briefly(CUSHIONED_STEPS), BUDGET).climb(parameters)
        (coefficients, links), rows = soft.unpack(parameters), np.arange(self.design.n_items)
        S = soft.similarity.model(links, rows, self._samples._items)
        return np.append(coefficients, self.similarity.parameters_of(S, rows))

    def evaluate(self, flat: FloatArray) -> float:
        coefficients, links = self.unpack(flat)
        value = self.similarity.evaluate(links)
        if not math.isfinite(value):
            return -math.inf
        rest, gradient = self.design.likelihood(coefficients, self.sums, self.similarity)
        if not math.isfinite(rest):
            return -math.inf
        terms, slopes, _ = self.design.prior(coefficients)
        gradient += slopes
        ridge = self._ridge * np.exp((coefficients[:, 0] - self._unlinked[:, 0]).clip(max=100))
        gradient[:, 0] -= ridge
        flat[: gradient.size], links[:] = gradient.ravel(), self.similarity.gradient(gradient[:, 0])
        return value + rest + float((terms - ridge).sum())

    def precondition(self, parameters: FloatArray) -> Preconditioner:
        """Exact within each item's own coefficients."""
        design, (coefficients, links) = self.design, self.unpack(parameters)
        width, problem = coefficients.shape[1], design.problem
        self.similarity.evaluate(links)
        curvatures = design.prior(coefficients)[2] + LEAST_CURVATURE / problem.samples.n_samples
        blocks = curvatures[:, :, None] * np.eye(width)

        def add(chunk: Chunk) -> None:
            Z, weights = design.Z[chunk.rows], design.rows.weights[chunk.rows, None]
            marginals = np.nan_to_num(chunk.find(Z @ coefficients.T)[1] / weights).clip(0, 1)
            variances = weights * marginals * (1 - marginals)
            blocks[:] += weighted_products(variances.T, Z)

        self.sums.in_turn(self.similarity, add)
        inverses, frequencies = np.linalg.inv(blocks), problem.frequencies[problem.seen]
        odds = np.exp(coefficients[:, 0].clip(-30, 14))
        if not self._is_bounded.all():
            odds = np.where(self._is_bounded, odds, frequencies / np.maximum(1 - frequencies, 0.01))
        of_links = self.similarity.precondition(links, odds, frequencies + 1e-12)
        log_factors = np.log(self.similarity.factors(links))
        self.split(parameters)[0][:, 0] = coefficients[:, 0] - log_factors

        def apply(flat: FloatArray) -> None:
            in_coefficients, in_links = self.split(flat)
            in_coefficients[:] = np.vecdot(inverses, in_coefficients[:, None])
            in_links *= of_links

        return Preconditioner(np.append(inverses.diagonal(axis1=1, axis2=2), of_links), apply)

    def model(self, parameters: FloatArray) -> CovariateDPP:
        design, (coefficients, links) = self.design, self.unpack(parameters)
        problem, items = design.problem, design.problem.samples._items
        levels, slopes = np.full(len(items), -np.inf), np.zeros((len(items), len(design.centre)))
        if problem.penalty and design.n_items < len(items):
            # An unseen item is rare, so its chance is also its odds.
            levels = np.log(problem.independent_chances)
        if problem.condition.frees_scale and self._is_bounded.any() and not problem.penalty:
            coefficients = coefficients - coefficients[self._is_bounded].mean(axis=0)
        levels[problem.seen] = coefficients[:, 0]
        slopes[problem.seen] = coefficients[:, 1:] @ design.whitened.transform.T
        S = self.similarity.model(links, problem.seen, items)
        similarity = FeatureKernel(*(S._law.as_features() or features_and_diagonal(S.L)))
        law = CovariateKernel(similarity, levels, slopes, design.centre, design.encoding)
        model = DPP._from_kernel(law, items)
        assert isinstance(model, CovariateDPP)
        return model


def _with_barrier(samples: Samples) -> Samples:
    """With a trace of the set of all items, whose log det S keeps S from being singular.

    Given the size, a large set's likelihood tends there to 0 / 0, which is lost in rounding.
    """
    indptr, indices, weights = samples._distinct()
    members = np.append(indices, np.arange(samples.n_items, dtype=np.int32))
    sets = np.append(indptr, len(members)), members, np.append(weights, BARRIER)
    return Samples._from_packed(sets, samples._items)
