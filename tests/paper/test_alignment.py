import itertools

import numpy as np
import pytest
import scipy.linalg
from brute_force import random_kernel
from numpy.testing import assert_allclose, assert_array_equal

import dppfit
from dpp_ext.paper.alignment import best_signs


def symmetric(n_items, rng):
    noise = rng.standard_normal((n_items, n_items))
    return noise + noise.T


def flipped(L, rng):
    signs = rng.choice([-1, 1], len(L))
    return L * np.outer(signs, signs)


def by_enumeration(L, reference):
    signs = np.array(list(itertools.product([1, -1], repeat=len(L))))
    every = L * signs[:, :, None] * signs[:, None, :]
    return np.linalg.norm(every - reference, axis=(1, 2)).min()


@pytest.mark.parametrize("n_items", [1, 2, 3, 6, 11])
def test_unrelated_matrices_agree_with_enumeration(n_items):
    rng = np.random.default_rng(n_items)
    reference = symmetric(n_items, rng)
    stack = np.array([symmetric(n_items, rng) for _ in range(12)])
    expected = [by_enumeration(L, reference) for L in stack]
    assert_allclose(dppfit.distance(stack, reference), expected)
    assert dppfit.distance(stack[0], reference) == pytest.approx(expected[0])
    aligned = dppfit.align(stack, reference)
    assert_allclose(np.linalg.norm(aligned - reference, axis=(1, 2)), expected)
    assert_array_equal(np.abs(aligned), np.abs(stack))


def test_the_hardest_case_of_24_items_is_proved():
    # Every even split is best, and no bound prunes much.
    signs, _, proved = best_signs(-np.ones((1, 24, 24)), np.ones((24, 24)))
    assert proved
    assert signs.sum() == 0


def test_many_items_in_small_hard_groups_agree_with_enumeration():
    rng = np.random.default_rng(0)
    groups = [(symmetric(size, rng), symmetric(size, rng)) for size in [1, 2, 3, 4, 5, 8] * 4]
    L, reference = (scipy.linalg.block_diag(*blocks) for blocks in zip(*groups, strict=True))
    expected = np.linalg.norm([by_enumeration(*group) for group in groups])
    assert dppfit.distance(L, reference) == pytest.approx(expected)


@pytest.mark.parametrize("density", [0.1, 0.2, 1])
def test_reductions_and_bounds_agree_with_the_plain_search(density):
    rng = np.random.default_rng(1)
    for noise in 0.5, 1, 2, 9:
        is_kept = np.triu(rng.random((27, 27)) < density)
        reference = symmetric(27, rng) * (is_kept | is_kept.T)
        L = flipped(reference + noise * symmetric(27, rng), rng)
        _, [expected], proved = best_signs(L[None], reference)
        assert proved
        assert dppfit.distance(L, reference) == pytest.approx(expected)


def test_a_good_estimate_of_a_large_kernel_is_proved():
    rng = np.random.default_rng(2)
    reference = random_kernel(300, rng)
    estimate = reference + 0.03 * symmetric(300, rng)
    assert_array_equal(dppfit.align(flipped(estimate, rng), reference), estimate)


def test_a_long_ring_gives_up_its_weakest_link():
    links = np.random.default_rng(3).uniform(1, 2, 500)
    reference = np.roll(np.diag(links), 1, axis=1)
    L = reference.copy()
    L[0, 1] *= -1
    assert dppfit.distance(L + L.T, reference + reference.T) == pytest.approx(8**0.5 * links.min())


def test_what_cannot_be_proved_is_refused_unless_a_bound_will_do():
    rng = np.random.default_rng(4)
    L, reference = symmetric(200, rng), symmetric(200, rng)
    with pytest.raises(ValueError, match="exact=False"):
        dppfit.distance(L, reference)
    assert dppfit.distance(L, reference, exact=False) < 0.97 * np.linalg.norm(L - reference)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_any_scale(scale):
    rng = np.random.default_rng(5)
    L, reference = symmetric(5, rng), symmetric(5, rng)
    found = dppfit.distance(scale * L, scale * reference)
    assert found / scale == pytest.approx(by_enumeration(L, reference))


@pytest.mark.parametrize("n_items", [2, 30])
def test_nan_in_a_stack_stays_nan(n_items):
    stack = np.array([np.eye(n_items), np.full((n_items, n_items), np.nan)], order="F")
    assert_array_equal(dppfit.distance(stack, np.eye(n_items)), [0, np.nan])


@pytest.mark.parametrize(
    ("L", "message"),
    [
        (np.eye(3), "2 by 2"),
        (np.ones((4, 3, 3)), "stack"),
        ([[1, 2], [0, 1]], "symmetric"),
        ([[1, np.nan], [np.nan, 1]], "finite"),
        ([[[1, np.inf], [np.inf, 1]]], "finite"),
        (dppfit.DPP(L=np.eye(2)), r"\.L or \.K"),
    ],
)
def test_bad_matrices_are_explained(L, message):
    with pytest.raises((ValueError, TypeError), match=message):
        dppfit.align(L, np.eye(2))
