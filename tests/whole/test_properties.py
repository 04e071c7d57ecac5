"""Invariants, on kernels and data that Hypothesis makes up."""

from fractions import Fraction

import brute_force
import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose

import dppfit
from dppfit import DPP, Likelihood, Samples

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 2**32 - 1)


@st.composite
def kernels(draw, ridges=(0, 1e-3, 1), largest=7):
    """Small whole entries make ties, zero rows and exact singularity common."""
    shape = draw(st.integers(1, largest)), draw(st.integers(1, largest))
    B = draw(arrays(float, shape, elements=st.integers(-3, 3)))
    return draw(st.sampled_from([0.01, 1, 30])) * (
        B @ B.T + draw(st.sampled_from(ridges)) * np.eye(len(B))
    )


def draw_counts(L, n, rng):
    table = DPP(L=L).probabilities()
    table[table < 1e-12] = 0
    return Samples.from_table(rng.multinomial(n, table / table.sum()))


@quick
@given(kernels())
def test_probabilities_sum_to_one_and_match_log_prob(L):
    model = DPP(L=L)
    table = model.probabilities()
    assert table.min() >= 0
    assert table.sum() == pytest.approx(1)
    assert_allclose(np.exp(model.log_prob(brute_force.subsets(len(L)))), table, atol=1e-10)


@quick
@given(kernels(ridges=(1e-3, 1)), seeds, st.sampled_from(["tree", "lanes"]))
def test_permuting_items_and_flipping_signs_changes_nothing(L, seed, engine):
    rng = np.random.default_rng(seed)
    X = draw_counts(L, 50, rng).to_indicator()
    order, signs = rng.permutation(len(L)), rng.choice([-1, 1], len(L))

    def move(matrix):
        return (matrix * np.outer(signs, signs))[np.ix_(order, order)]

    value, gradient = Likelihood(X, engine=engine).value_and_gradient(L)
    moved = Likelihood(X[:, order], engine=engine).value_and_gradient(move(L))
    assert moved[0] == pytest.approx(value, abs=1e-8)
    assert_allclose(moved[1], move(gradient), atol=1e-7 * (1 + abs(gradient).max()))


@quick
@given(kernels(), seeds)
def test_the_engines_agree(L, seed):
    samples = draw_counts(L, 50, np.random.default_rng(seed))
    tree, lanes = (Likelihood(samples, engine=engine) for engine in ("tree", "lanes"))
    assert tree.value(L) == pytest.approx(lanes.value(L), abs=1e-8)
    hessian = lanes.hessian(L)
    assert_allclose(tree.hessian(L), hessian, atol=1e-7 * (1 + abs(hessian).max()))


@quick
@given(kernels(largest=6), seeds, st.sampled_from([1, 5, 100, 10_000]))
def test_a_fit_is_valid_and_at_least_as_likely_as_the_truth(L, seed, n):
    samples = draw_counts(L, n, np.random.default_rng(seed))
    result = dppfit.fit(samples)
    assert result.converged
    assert result.log_likelihood >= Likelihood(samples).value(L) - 1e-9
    assert result.log_likelihood == pytest.approx(
        DPP(K=result.K).log_prob(samples).mean(), abs=1e-7
    )


@quick
@given(arrays(int, (6, 6), elements=st.integers(-2, 2)))
def test_minors_of_whole_matrices_are_exact(noise):
    A = np.triu(noise) + np.triu(noise, 1).T
    assert_allclose(dppfit.principal_minors(A), brute_force.minors(A).round(), atol=1e-9)


@pytest.mark.parametrize("engine", ["tree", "lanes"])
@pytest.mark.parametrize("scale", [1e-150, 1, 1e150])
@pytest.mark.parametrize("condition", [1e2, 1e8, 1e14])
def test_the_likelihood_matches_exact_arithmetic_as_far_as_conditioning_allows(
    condition, scale, engine
):
    rng = np.random.default_rng(0)
    vectors = np.linalg.qr(rng.standard_normal((5, 5)))[0]
    L = scale * (vectors * np.geomspace(1, 1 / condition, 5) @ vectors.T)
    L = (L + L.T) / 2
    weights = 10.0 ** rng.uniform(-12, 15, 32)
    shares = [Fraction(weight) / sum(map(Fraction, weights)) for weight in weights]
    with mpmath.workdps(60):
        exact = -mpmath.log(mpmath.det(mpmath.matrix(L.tolist()) + mpmath.eye(5)))
        for share, rows in zip(shares[1:], brute_force.subsets(5)[1:], strict=True):
            minor = mpmath.det(mpmath.matrix(L[np.ix_(rows, rows)].tolist()))
            exact += mpmath.log(minor) * share.numerator / share.denominator
    found = Likelihood(Samples.from_table(weights), engine=engine).value(L)
    assert found == pytest.approx(float(exact), rel=1e-14, abs=1e-15 * condition)
