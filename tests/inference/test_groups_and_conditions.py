"""Errors and intervals for families with independent groups, and under each condition."""

import brute_force
import numpy as np
import pytest
from scipy.optimize import minimize

import dppfit
from dppfit import DPP, Samples

BLOCKS = [[3, 0, 1], [2, 4]]
L = np.zeros((5, 5))
L[np.ix_(BLOCKS[0], BLOCKS[0])] = np.array([[2, 1, 0.8], [1, 2, 0.9], [0.8, 0.9, 1.5]]) / 3
L[np.ix_(BLOCKS[1], BLOCKS[1])] = [[0.5, 0.4], [0.4, 1]]
SIZES = np.bitwise_count(np.arange(32))
FAMILIES = {"blocks": ({"blocks": BLOCKS}, L), "rank": ({"rank": 0}, np.diag(L.diagonal()))}


def chances(kernel, nonempty=False):
    table = brute_force.probabilities(kernel @ np.linalg.inv(np.eye(len(kernel)) + kernel))
    table[0] *= not nonempty
    return table / table.sum()


def fisher_errors(kernel, n_samples, nonempty):
    """From the derivatives of the table in the entries that are not zero."""
    free = np.argwhere(np.triu(kernel))
    steps = np.zeros((len(free), *kernel.shape))
    steps[range(len(free)), *free.T] = steps[range(len(free)), *free.T[::-1]] = 1e-6
    slopes = np.array(
        [chances(kernel + s, nonempty) - chances(kernel - s, nonempty) for s in steps]
    )
    information = slopes / 4e-12 / chances(kernel, nonempty).clip(1e-300) @ slopes.T
    errors = np.full(kernel.shape, np.nan)
    errors[*free.T] = errors[*free.T[::-1]] = np.linalg.inv(information).diagonal() ** 0.5
    return errors / np.sqrt(n_samples)


@pytest.mark.parametrize("condition", [{}, {"nonempty": True}, {"given_size": True}], ids=str)
@pytest.mark.parametrize("family", FAMILIES)
def test_errors_and_intervals_are_those_of_the_free_entries(family, condition):
    options, kernel = FAMILIES[family]
    data = Samples.from_table(1e6 * chances(kernel, "nonempty" in condition))
    result = dppfit.fit(data, **options, **condition)
    errors = result.std_errors()
    assert (np.isnan(errors) == (kernel == 0)).all()
    if "given_size" not in condition:
        assert np.allclose(errors, fisher_errors(kernel, 1e6, bool(condition)), 2e-3, 0, True)
    variances = errors[np.triu_indices(5)] ** 2
    assert np.allclose(result.covariance().diagonal(), variances, equal_nan=True)
    low, high = result.conf_int()
    assert np.allclose((high - low) / 4, errors, 0.03, 0, equal_nan=True)
    chosen = result.conf_int(entries=[(4, 4), (0, 2), (3, 1), (4, 4)])
    assert np.array_equal(chosen, np.array([low, high])[:, [4, 0, 3, 4], [4, 2, 1, 4]], True)


def test_tied_groups_with_equal_eigenvalues_are_not_mixed():
    kernel = np.zeros((4, 4))
    kernel[::2, ::2] = kernel[1::2, 1::2] = [[0.5, 0.4], [0.4, 1]]
    data = Samples.from_table(1e6 * chances(kernel, True))
    errors = dppfit.fit(data, blocks=[[0, 2], [1, 3]], nonempty=True).std_errors()
    assert np.allclose(errors, fisher_errors(kernel, 1e6, True), 2e-3, 0, True)


def test_links_between_tied_groups_stay_at_zero_though_the_data_repel():
    table = 3000 * chances(np.array([[1, 0.9, 0], [0.9, 1, 0], [0, 0, 1]]), True)
    result = dppfit.fit(Samples.from_table(table), rank=0, nonempty=True)

    def loss(log_odds):
        return -table[1:] @ np.log(chances(np.diag(np.exp(log_odds)), True)[1:])

    for end in np.log(np.ravel(result.conf_int(entries=[(2, 2)]))):
        least = minimize(lambda others, end=end: loss([*others, end]), [-1, -1]).fun
        assert least + 3000 * result.log_likelihood == pytest.approx(2, abs=0.05)


def test_errors_given_the_size_match_the_spread_of_the_estimates():
    model = DPP(L=np.full((6, 6), 0.7) + np.diag(np.linspace(0.1, 0.4, 6)))
    study = dppfit.simulate(model, 10**6, 100, kernel="K", effort=0.1, rng=0, given_size=True)
    errors = dppfit.fit(study.data(0, 0), given_size=True).std_errors("K")
    # 100 replicates measure a spread to 7%.
    assert np.allclose(errors, study.estimates[0].std(axis=0), rtol=0.2)
    assert study.interval_coverage(replicates=20).mean() > 0.9


def test_sets_of_one_size_may_leave_the_kernel_undetermined():
    model = DPP(L=brute_force.random_kernel(5, np.random.default_rng(0))).rescale(2)
    table = model.probabilities() * (SIZES == 2)
    result = dppfit.fit(Samples.from_table(1e5 * table / table.sum()), given_size=True)
    assert np.isnan(result.std_errors("K")).all()
    low, high = result.conf_int(kernel="K")
    truth = dppfit.align(model.K, result.K)
    assert ((low < truth) & (truth < high)).all()


def test_many_independent_items_have_binomial_errors():
    present = np.random.default_rng(0).random((500, 300)) < 0.2
    errors = dppfit.fit(present, rank=0).std_errors("K")
    assert np.allclose(errors.diagonal(), present.std(axis=0) / np.sqrt(500))
    assert np.isfinite(errors).sum() == 300


def test_many_tied_items_are_refused():
    result = dppfit.fit([{item, item + 1} for item in range(200)], rank=0, nonempty=True)
    for call in result.std_errors, result.conf_int:
        with pytest.raises(ValueError, match="limited to 150 items"):
            call()
    assert result.to_frame()["low"].isna().all()


def test_intervals_for_sets_of_one_size_reach_distant_maxima():
    factor = np.random.default_rng(43).standard_normal((7, 7))
    truth = dppfit.DPP(L=factor @ factor.T / 7 + 0.3 * np.eye(7)).rescale(3)
    chances, holds = truth.given_size(3).probabilities(), []
    for seed in range(4):
        table = np.random.default_rng(seed).multinomial(100_000, chances / chances.sum())
        result = dppfit.fit(dppfit.Samples.from_table(table), given_size=True)
        (low, high), true = result.conf_int(kernel="K"), dppfit.align(truth.K, result.K)
        holds.append((low <= true) & (true <= high))
    assert np.mean(holds) > 0.96
