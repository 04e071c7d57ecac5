"""The global search, and the options of `fit`."""

import itertools
import pickle

import brute_force
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dppfit
from dppfit import DPP, Samples


def random_case(n_items, n_sets, rng):
    L = brute_force.random_kernel(n_items, rng, rng.uniform(0.05, 0.5))
    return L, Samples.from_table(rng.multinomial(n_sets, DPP(L=L).probabilities()))


@pytest.mark.parametrize("n_items", [3, 5, 7, 9])
@pytest.mark.parametrize("n_sets", [1000, 30_000])
def test_the_search_does_as_well_as_a_climb_from_the_truth(n_items, n_sets):
    rng = np.random.default_rng(n_items)
    for _ in range(8):
        L, samples = random_case(n_items, n_sets, rng)
        local = dppfit.fit(samples, "newton", start=L)
        assert dppfit.fit(samples).log_likelihood > local.log_likelihood - 0.01 / n_sets


def test_the_search_does_as_well_as_climbs_from_every_pattern_of_signs():
    rng = np.random.default_rng(0)
    for _ in range(10):
        _, samples = random_case(4, 2000, rng)
        best = -np.inf
        for signs in itertools.product([1, -1], repeat=3):
            start = np.ones((4, 4))
            start[[1, 1, 2], [2, 3, 3]] = start[[2, 3, 3], [1, 1, 2]] = signs
            local = dppfit.fit(samples, "newton", start=0.3 * start + 0.7 * np.eye(4))
            best = max(best, local.log_likelihood)
        assert dppfit.fit(samples).log_likelihood > best - 0.01 / 2000


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("n_items", [4, 6])
def test_nonempty_recovers_the_kernel_from_truncated_probabilities(n_items, seed):
    L = brute_force.random_kernel(n_items, np.random.default_rng(seed)) / 2
    table = brute_force.minors(L)
    table[0] = 0
    result = dppfit.fit(Samples.from_table(table), nonempty=True)
    assert dppfit.distance(result.L, L) < 1e-5
    table /= table.sum()
    assert result.log_likelihood == pytest.approx(table[1:] @ np.log(table[1:]))


def test_nonempty_with_many_items_reports_the_conditional_likelihood():
    truth = DPP(L=brute_force.random_kernel(28, np.random.default_rng(0))).rescale(1.5)
    samples = truth.given_nonempty().sample(3000, rng=0)
    result = dppfit.fit(samples, "newton", start=truth, nonempty=True)
    assert result.converged
    conditional = result.model.given_nonempty().log_prob(samples).mean()
    assert result.log_likelihood == pytest.approx(conditional)
    assert result.log_likelihood > truth.given_nonempty().log_prob(samples).mean()


def test_equal_data_give_equal_kernels_in_any_form_and_order():
    samples = DPP(L=brute_force.random_kernel(5, np.random.default_rng(0))).sample(3000, rng=0)
    K = dppfit.fit(samples).K
    for form in (
        samples.to_sets()[::-1],
        samples.to_indicator(),
        Samples.from_table(samples.to_table()),
    ):
        assert_array_equal(dppfit.fit(form).K, K)
    assert_allclose(dppfit.fit(samples, rng=5).K, K, atol=1e-7)


def test_the_strongest_links_are_positive():
    L = np.array([[2, -1, 0.1], [-1, 2, -0.9], [0.1, -0.9, 2]])
    result = dppfit.fit(Samples.from_table(brute_force.minors(L)))
    assert_allclose(result.L, abs(L), atol=1e-6)


def test_the_result_says_what_was_searched():
    _, samples = random_case(6, 1000, np.random.default_rng(0))
    result, longer = dppfit.fit(samples), dppfit.fit(samples, effort=5)
    assert 1 <= result.n_recurrences <= result.n_local_fits < longer.n_local_fits
    assert f"best of {result.n_local_fits} local fits" in result.message
    assert len(result.trace) == result.n_local_fits
    assert_array_equal(pickle.loads(pickle.dumps(result)).K, result.K)


def test_progress_is_shown_only_when_asked_for(capsys):
    dppfit.fit([{0}, {1}, {0, 1}])
    assert capsys.readouterr().err == ""
    dppfit.fit([{0}, {1}, {0, 1}], progress=True)
    assert "Fitting" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "em"}, "method must be one of"),
        ({"start": np.eye(3)}, "2 by 2"),
        ({"start": [[1, 2], [2, 1]]}, "semidefinite"),
        ({"method": "sgd"}, "needs start"),
        ({"method": "newton", "rank": 1}, "rank does not apply"),
        ({"blocks": "auto"}, "only to 'closed-form'"),
        ({"shrinkage": -1}, "negative"),
        ({"shrinkage": "auto"}, "'cv'"),
        ({"max_iter": 0}, "at least 1"),
        ({"effort": np.inf}, "finite"),
        ({"nonempty": True}, "empty sets cannot be seen"),
        ({"threads": 0}, "at least 1"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        dppfit.fit([{0}, {1}, set()], **options)


def test_a_full_fit_that_is_too_large_names_rank():
    with pytest.raises(ValueError, match="pass rank"):
        dppfit.fit([{0, 50_000}])


@pytest.mark.parametrize("n_items", [18, 26])
def test_a_fit_shared_among_threads_is_the_same_and_right(n_items):
    truth = DPP(L=brute_force.random_kernel(n_items, np.random.default_rng(0)))
    samples = truth.sample(8000, rng=0)
    options = {"start": truth, "shrinkage": 1e-9, "max_iter": 8}
    with pytest.warns(dppfit.ConvergenceWarning):
        one, three = (dppfit.fit(samples, "newton", threads=t, **options) for t in (1, 3))
    assert_array_equal(one.K, three.K)
    assert one.trace[-1] == pytest.approx(one.log_likelihood, abs=0.02)
    assert one.log_likelihood > truth.log_prob(samples).mean() + 0.005
