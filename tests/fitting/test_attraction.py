"""Nonsymmetric fits, against finite differences, enumeration and the kernel that made the data."""

import pickle

import brute_force
import mpmath
import numpy as np
import pytest
from models.test_nonsymmetric import attracting, skew
from numpy.testing import assert_allclose

import dppfit
from dpp_ext.nonsymmetric.blocks import LARGEST_SET
from dppfit import DPP, Likelihood, Mixture, Samples
from dppfit._families.nonsymmetric import similarities
from dppfit._families.nonsymmetric.search import NonsymmetricSearch
from dppfit._fitting.options import FitOptions
from dppfit._fitting.problem import Problem
from dppfit._fitting.scoring import mean_log_likelihood
from dppfit._likelihood.minors import Factored, Square
from dppfit._likelihood.nonsymmetric import MinorSums

CONDITIONS = [{}, {"nonempty": True}, {"given_size": True}]


def planted(n_items, seed=0):
    return DPP(L=attracting(n_items, np.random.default_rng(seed)), symmetric=False)


@pytest.mark.parametrize("n", [3, 8, 9, 30, 140, 210])
def test_the_likelihood_agrees_with_numpy(n):
    rng = np.random.default_rng(n)
    L = attracting(n, rng)
    sets = [
        rng.permutation(n)[:k]
        for k in [*range(8)] * 9 + [20, LARGEST_SET, LARGEST_SET + 1]
        if k <= n
    ]
    value, gradient = -np.linalg.slogdet(L + np.eye(n))[1], -np.linalg.inv(L + np.eye(n)).T
    for block in (np.ix_(A, A) for A in sets):
        value += np.linalg.slogdet(L[block])[1] / len(sets)
        gradient[block] += np.linalg.inv(L[block]).T / len(sets)
    likelihood = pickle.loads(pickle.dumps(Likelihood(Samples.from_sets(sets, n), symmetric=False)))
    assert_allclose([likelihood.value(L), likelihood.value_and_gradient(L)[0]], value)
    assert_allclose(likelihood.gradient(L), gradient, atol=1e-11)


@pytest.mark.parametrize("scale", [1e2, 1e3, 1e4, 1e6, 1e9])
def test_a_large_skew_part_keeps_the_normaliser_and_its_gradient(scale):
    rng = np.random.default_rng(0)
    half = rng.standard_normal((9, 2)) @ rng.standard_normal((2, 9))
    L = scale * (half - half.T) + np.diag(rng.random(9))
    likelihood = Likelihood(Samples.from_sets([[]], 9), symmetric=False)
    value, gradient = likelihood.value_and_gradient(L)
    with mpmath.workdps(50):
        shifted = mpmath.matrix(L.tolist()) + mpmath.eye(9)
        exact, inverse = -mpmath.log(mpmath.det(shifted)), (shifted**-1).tolist()
    assert value == pytest.approx(float(exact), abs=1e-6)
    assert_allclose(gradient, -np.array(inverse, float).T, atol=1e-6)


def test_rounding_does_not_pass_for_a_gain_on_nearly_full_sets():
    data = 1 - np.eye(17, dtype=int)
    value = dppfit.fit(data, rank=1, symmetric=False).log_likelihood
    # No law does better than the data's own frequencies.
    assert dppfit.fit(data, rank=0).log_likelihood <= value <= -np.log(17)


def test_the_likelihood_of_a_skew_kernel_and_its_refusals():
    L = np.array([[0.0, 2], [-2, 0]])
    likelihood = Likelihood([[0, 1], []], symmetric=False)
    value, gradient = likelihood.value_and_gradient(L)
    assert value == pytest.approx(np.log(4 / 25) / 2)
    assert_allclose(gradient, (np.linalg.inv(L) / 2 - np.linalg.inv(L + np.eye(2))).T)
    assert Likelihood([[0], [1]], symmetric=False).value(L) == -np.inf
    with pytest.raises(ValueError, match="negative principal minor"):
        likelihood.value([[1, 2], [3, 1]])
    with pytest.raises(ValueError, match="symmetric=False"):
        likelihood.hessian(L)
    with pytest.raises(ValueError, match="symmetric=False"):
        Likelihood([[0, 1], []]).value(L)


@pytest.mark.parametrize("rank", [3, 8, 11])
def test_sums_in_factors_agree_with_the_whole_matrix(rank):
    rng = np.random.default_rng(rank)
    samples = Samples.from_sets(
        [rng.permutation(140)[:k] for k in [*range(7)] * 9 + [30, 135]], 140
    )
    factored = Factored(rng.standard_normal((140, rank)), attracting(rank, rng), rng.random(140))
    value, (in_left, in_right, in_d) = MinorSums(samples, rank).value_and_gradient(factored)
    expected, (in_M,) = MinorSums(samples).value_and_gradient(
        Square(factored.block(np.arange(140)))
    )
    left, right, _ = factored.arrays
    assert value == pytest.approx(expected)
    for found, wanted in (
        (in_left, in_M @ right),
        (in_right, in_M.T @ left),
        (in_d, in_M.diagonal()),
    ):
        assert_allclose(found, wanted, atol=1e-9)


@pytest.mark.parametrize("condition", CONDITIONS)
@pytest.mark.parametrize(
    ("n_items", "options"),
    [
        (4, {}),
        (9, {"shrinkage": 3.0, "classes": 2}),
        (9, {"rank": 1, "shrinkage": 3.0}),
        (10, {"rank": 1}),
        (20, {"rank": 2, "shrinkage": 3.0, "classes": 3}),
    ],
)
def test_the_objective_has_its_gradient_and_its_models_likelihood(
    n_items, options, condition, monkeypatch
):
    monkeypatch.setattr(similarities, "MOST_WATCHED_ITEMS", 15)
    rng = np.random.default_rng(0)
    samples = planted(n_items).given_nonempty().sample(500, rng=rng)
    problem = Problem(samples, FitOptions(symmetric=False, **options, **condition))
    search = NonsymmetricSearch(problem, options.get("classes", 1))
    x = search._afresh(rng)
    value = search.evaluate(gradient := x.copy())
    for step in 1e-5 * rng.standard_normal((3, len(x))):
        rise = search.evaluate(x + step) - search.evaluate(x - step)
        assert rise / 2 == pytest.approx(gradient @ step, rel=1e-4, abs=1e-11)
    model = search.model(x)
    if "shrinkage" not in options:
        assert mean_log_likelihood(model, samples, problem.condition) == pytest.approx(value)
    # Neither new coordinates nor a round trip through the model changes the similarity.
    rows, before = np.arange(n_items), search.similarity.matrix()
    search.precondition(x)
    search.similarity.evaluate(search.similarity.parameters_of(search.model(x).components[0], rows))
    assert_allclose((S := search.similarity.matrix()) * S.T, before * before.T, atol=1e-6)


def kernels():
    rng = np.random.default_rng(3)
    B, ring = rng.standard_normal((7, 3)), np.roll(np.eye(6), 1, axis=1)
    return {
        "two": attracting(2, rng),
        "eight": attracting(8, rng),
        "diagonal and skew": np.diag(rng.random(7)) + skew(7, rng),
        "singular": B @ attracting(3, rng) @ B.T,
        "ring": np.eye(6) + 1.5 * ring - ring.T,
        "never semidefinite": np.eye(3) + 3 * np.roll(np.eye(3), 1, axis=1),
        "symmetric": brute_force.random_kernel(5, rng),
    }


@pytest.mark.parametrize("name", kernels())
def test_an_exact_table_gives_back_its_law(name):
    truth = DPP(L=kernels()[name], symmetric=False)
    result = dppfit.fit(Samples.from_table(truth.probabilities()), symmetric=False)
    assert result.converged
    assert truth.kl_divergence(result.model) < 1e-8


def test_a_table_in_which_no_item_comes_alone_gives_back_its_law():
    truth = DPP(L=skew(4, np.random.default_rng(15)) / 3, symmetric=False)
    result = dppfit.fit(Samples.from_table(truth.probabilities()), symmetric=False, effort=0.1)
    assert truth.kl_divergence(result.model) < 1e-5


@pytest.mark.parametrize("condition", CONDITIONS[1:])
def test_an_exact_table_gives_back_its_law_under_a_condition(condition):
    truth = planted(6).given_nonempty()
    result = dppfit.fit(Samples.from_table(truth.probabilities()), symmetric=False, **condition)
    assert truth.kl_divergence(result.distribution) < 1e-6


@pytest.mark.parametrize(
    "options", [*CONDITIONS, {"rank": 1}, {"rank": 0}, {"shrinkage": 5}, {"classes": 2}]
)
@pytest.mark.parametrize("attracts", [False, True])
def test_it_fits_no_worse_than_the_symmetric_fit(options, attracts):
    L = attracting(4, np.random.default_rng(1))
    samples = DPP(L=L if attracts else L + L.T, symmetric=False).given_nonempty().sample(300, rng=0)
    ours, theirs = (dppfit.fit(samples, symmetric=s, effort=0.2, **options) for s in (False, True))
    assert ours.log_likelihood >= theirs.log_likelihood - 1e-12
    scored = mean_log_likelihood(ours.model, samples, ours._options.condition)
    assert scored == pytest.approx(ours.log_likelihood)


def test_a_low_rank_fit_passes_the_truth_and_cross_validation_predicts():
    rng = np.random.default_rng(0)
    B, core = rng.standard_normal((20, 2)) / 4, [[0.3, 2], [-2, 0.3]]
    truth = DPP(features=B, core=core, diagonal=0.05, symmetric=False)
    train, test = truth.sample(1500, rng=1), truth.sample(2000, rng=2)
    result = dppfit.fit(train, symmetric=False, rank=2, effort=0.01)
    assert result.log_likelihood > truth.log_prob(train).mean()
    assert result.model.features.shape == (20, 6) and len(result.to_frame()) == 20 * 7
    shrunk = dppfit.fit(train, symmetric=False, rank=2, shrinkage="cv", effort=0.1)
    assert shrunk.model.log_prob(test).mean() > truth.log_prob(test).mean() - 0.06
    assert dppfit.evaluate(shrunk, test).gain > 0.05


@pytest.mark.parametrize("options", [*CONDITIONS, {"rank": 1, "given_size": True}, {"classes": 2}])
def test_reports_agree_with_enumeration(options, tmp_path):
    samples = planted(4).given_nonempty().sample(2000, rng=0)
    result = dppfit.fit(samples, symmetric=False, effort=0.2, **options)
    table, pairs = result.distribution.probabilities(), result.pairs()
    masks = (2 ** pairs["first"] + 2 ** pairs["second"]).tolist()
    both = [table[np.arange(16) & mask == mask].sum() for mask in masks]
    assert_allclose(pairs["expected"], 2000 * np.array(both), rtol=1e-6)
    assert "symmetric=False" in str(result.summary())
    assert result.to_frame()["low"].isna().all()
    result.distribution.save(tmp_path / "model")
    assert_allclose(dppfit.load(tmp_path / "model").probabilities(), table)
    assert isinstance(result.model, Mixture) == ("classes" in options)


def test_the_other_interfaces(tmp_path, capsys):
    from dppfit._cli.program import main
    from dppfit.sklearn import DPPEstimator

    truth = DPP(L=[[1, 2, 0], [-2, 1, 0.5], [0, 0.5, 1]], symmetric=False)
    samples = truth.sample(3000, rng=0)
    result = dppfit.fit(samples, symmetric=False)
    first = result.pairs().sort_values("correlation").iloc[-1]
    X = samples.to_indicator()
    assert first["correlation"] == pytest.approx(np.corrcoef(X.T)[0, 1], abs=0.02)
    assert "attractions" in str(result.summary()) and len(result.to_frame()) == 9
    assert result.n_parameters == 7 and result.goodness_of_fit(replicates=39).pvalue > 0.05
    assert dppfit.compare(dppfit.fit(samples), result, replicates=19).statistic > 100
    assert DPPEstimator(symmetric=False).fit(X).score(X) == pytest.approx(result.log_likelihood)
    batch = dppfit.fit_many([samples.to_table()] * 2, symmetric=False)
    assert_allclose(batch.L[1], result.L)
    for start in result.model, result.L:
        again = dppfit.fit(samples, "newton", start=start, symmetric=False)
        assert again.log_likelihood == pytest.approx(result.log_likelihood, abs=1e-5)
    samples.write(tmp_path / "sets.txt")
    main(["fit", str(tmp_path / "sets.txt"), "--no-symmetric", "-o", str(tmp_path / "model")])
    assert "attractions" in capsys.readouterr().out
    assert_allclose(dppfit.load(tmp_path / "model").marginals, result.model.marginals, atol=1e-4)

    for refused in [
        result.conf_int,
        result.std_errors,
        batch.std_errors,
        lambda: dppfit.distance(result.L, truth.L),
        lambda: dppfit.simulate(truth, [100], 2),
        lambda: dppfit.fit(samples, start=result.model),
        lambda: dppfit.fit(samples, start=result.L),
        lambda: dppfit.fit(samples, "moments", symmetric=False),
        lambda: dppfit.fit(samples, blocks=[[0, 1], [2]], symmetric=False),
        lambda: dppfit.fit(samples, covariates=X[:, :1], symmetric=False),
    ]:
        with pytest.raises(ValueError, match="symmetric"):
            refused()


def test_plots_do_not_take_attraction_for_repulsion():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    truth = DPP(L=[[1, 2, 0], [-2, 1, 0.8], [0, 0.8, 1]], symmetric=False)
    labels = [text.get_text() for text in dppfit.plot.repulsions(truth).get_yticklabels()]
    assert "1  –  2" in labels and "0  –  1" not in labels
    result = dppfit.fit(truth.sample(500, rng=0), symmetric=False)
    for draw in dppfit.plot.kernel, dppfit.plot.sizes, dppfit.plot.pairs, dppfit.plot.convergence:
        assert draw(result).get_title()
    pyplot.close("all")


def test_a_cycle_is_recovered_without_its_empty_sets():
    L = 0.7 * np.eye(4) + np.diag([1.46, 0.9, 0.56], 1) - np.diag([0.52, 1.72, 1.87], -1)
    L[0, -1], L[-1, 0] = 0.4, -0.4
    truth = dppfit.DPP(L=L, symmetric=False).given_nonempty()
    data = dppfit.Samples.from_table(1e6 * truth.probabilities())
    result = dppfit.fit(data, symmetric=False, nonempty=True)
    assert truth.kl_divergence(result.distribution) < 1e-5


def test_classes_with_strong_links_reach_the_truth():
    rng = np.random.default_rng(111)
    B, (U, V) = rng.normal(size=(9, 2)), 0.5 * rng.normal(size=(2, 9, 2))
    B *= 0.97 / np.linalg.norm(B, axis=1)[:, None]
    S = B @ B.T + 0.06 * np.eye(9) + U @ V.T - V @ U.T
    qualities = np.exp(0.7 * rng.normal(size=(3, 9)))
    parts = [dppfit.DPP(L=S * np.outer(q, q), symmetric=False) for q in qualities]
    truth = dppfit.Mixture(np.ones(3) / 3, parts)
    data = truth.sample(4000, rng=rng)
    result = dppfit.fit(data, symmetric=False, classes=3, rank=2)
    assert result.log_likelihood > truth.log_prob(data).mean()


def test_strong_links_among_more_items_than_a_table_holds_reach_the_truth():
    rng = np.random.default_rng(204)
    B, (U, V) = rng.normal(size=(18, 2)), 0.5 * rng.normal(size=(2, 18, 2))
    B *= 0.97 / np.linalg.norm(B, axis=1)[:, None]
    S, q = B @ B.T + 0.06 * np.eye(18) + U @ V.T - V @ U.T, np.exp(0.7 * rng.normal(size=18) - 0.6)
    truth = dppfit.Mixture([1], [dppfit.DPP(L=S * np.outer(q, q), symmetric=False)])
    data = truth.sample(4000, rng=rng)
    result = dppfit.fit(data, symmetric=False, rank=2)
    assert result.log_likelihood > truth.log_prob(data).mean()


def test_classes_survive_a_step_at_which_eigenvectors_coincide():
    sets = dppfit.Samples.from_sets([[0, 2], [2], [1, 2, 4], [1, 2]], 5)
    options = {"rank": 1, "shrinkage": 1, "given_size": True, "effort": 0.2}
    result = dppfit.fit(sets, classes=2, symmetric=False, **options)
    assert result.log_likelihood > -np.log([10, 5, 10, 10]).mean()
