import numpy as np
import pytest
from brute_force import probabilities, random_kernel

import dppfit
from dppfit import DPP, Samples

TRUTH = DPP(L=random_kernel(4, np.random.default_rng(0)))


def masks(samples):
    return samples.to_indicator() @ 2 ** np.arange(samples.n_items)


def test_scores_match_enumeration():
    train, test = TRUTH.sample(500, rng=0), TRUTH.sample(300, rng=1)
    result = dppfit.fit(train)
    ours = np.log(probabilities(result.K))[masks(test)]
    theirs = np.log(probabilities(np.diag(train.to_indicator().mean(0))))[masks(test)]
    score = dppfit.evaluate(result, test)
    assert score.log_likelihood == pytest.approx(ours.mean())
    assert score.independent_log_likelihood == pytest.approx(theirs.mean())
    assert score.gain == pytest.approx((ours - theirs).mean())
    assert score.gain_error == pytest.approx((ours - theirs).std(ddof=1) / np.sqrt(300))
    assert (score.n_samples, score.n_impossible, score.given_nonempty) == (300, 0, None)


@pytest.mark.parametrize("nonempty", [False, True])
def test_a_maximum_remembers_its_independent_baseline(nonempty):
    source = TRUTH.given_nonempty() if nonempty else TRUTH
    result = dppfit.fit(source.sample(2000, rng=0), nonempty=nonempty)
    test = source.sample(300, rng=1)
    of_result = dppfit.evaluate(result, test)
    of_model = dppfit.evaluate(result.model, test, nonempty=nonempty)
    assert of_result.nonempty == nonempty
    assert of_model.gain == pytest.approx(of_result.gain, abs=1e-6)


def test_without_empty_sets_the_fair_gain_is_given_too():
    independent = DPP(L=np.diag([0.1, 0.2, 0.3])).given_nonempty()
    result = dppfit.fit(independent.sample(5000, rng=0))
    score = dppfit.evaluate(result, independent.sample(5000, rng=1))
    assert score.gain > 0.3
    assert abs(score.given_nonempty.gain) < 0.01
    assert "given a nonempty set" in repr(score)


def test_impossible_sets_are_explained():
    K = np.zeros((5, 5))
    K[0, 0], K[1:3, 1:3], K[4, 4] = 1, 0.25, 0.5
    sets = [[0], [0, 1], [0, 3], [], [1], [0, 1, 2, 4], [0, 1, 2]]
    score = dppfit.evaluate(DPP(K=K), Samples.from_sets(sets, counts=[1, 1, 2, 3, 4, 5, 6]))
    assert score.log_likelihood == -np.inf
    assert score.n_compared == 2
    assert score.gain == pytest.approx((np.log(0.5 / 0.75**2) + np.log(1 / 0.75)) / 2)
    reasons = ["item that it never", "empty", "always draws", "rank, 3", "combination"]
    assert list(score.impossible.values()) == [2, 3, 4, 5, 6]
    assert all(word in reason for word, reason in zip(reasons, score.impossible, strict=True))


def test_fractional_weights_are_scored():
    score = dppfit.evaluate(TRUTH, Samples.from_table(TRUTH.probabilities() / 2))
    assert score.log_likelihood == pytest.approx(-TRUTH.entropy())
    assert "0.5 sets" in repr(score)


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match="the result of fit or a distribution"):
        dppfit.evaluate(TRUTH.L, [[0]])
    with pytest.raises(TypeError, match="nonempty must be"):
        dppfit.evaluate(TRUTH, [[0]], nonempty="yes")
    with pytest.raises(ValueError, match="unknown item 9"):
        dppfit.evaluate(TRUTH, [[9]])
    with pytest.raises(ValueError, match="no "):
        dppfit.evaluate(TRUTH, [])


@pytest.mark.parametrize("condition", [{}, {"nonempty": True}, {"given_size": True}])
def test_a_distribution_is_scored_under_its_own_condition(condition):
    data = TRUTH.given_nonempty().sample(500, rng=0)
    result = dppfit.fit(data, **condition)
    saved, fitted = (dppfit.evaluate(one, data) for one in (result.distribution, result))
    assert saved.log_likelihood == pytest.approx(result.log_likelihood)
    assert saved.gain == pytest.approx(fitted.gain, abs=1e-3)
