"""Qualities that depend on covariates."""

import itertools
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from statsmodels.discrete.conditional_models import ConditionalLogit
from statsmodels.discrete.discrete_model import Logit
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import dppfit
from dppfit._cli import main
from dppfit._families.covariates import signs, unlinked
from dppfit._fitting import covariate_rows, covariate_sets
from dppfit.sklearn import DPPEstimator

CONDITIONS = [{}, {"nonempty": True}, {"given_size": True}]
N = 4
SETS = np.array(list(itertools.product([0, 1], repeat=N)))[:, ::-1]
A, B = np.array([0.3, 0.5, -0.2, 0]), np.array([[1, 0], [0.8, -0.5], [-0.7, 0.3], [-1.1, 0.2]])
S = np.array([[1, 0.8, 0.5, 0.4], [0.8, 1, 0.6, 0.5], [0.5, 0.6, 1, 0.7], [0.4, 0.5, 0.7, 1]])


def log_tables(a, b, S, Z, sizes=None, nonempty=False, given_size=False):
    """For each row of Z, the log-probability of every subset."""
    minors = np.linalg.slogdet(np.where(SETS[:, :, None] & SETS[:, None], S, np.eye(N)))[1]
    logs = minors + (a + Z @ b.T) @ SETS.T
    allowed = SETS.sum(axis=1) == sizes[:, None] if given_size else SETS.sum(axis=1) >= nonempty
    logs = np.where(allowed, logs, -np.inf)
    return logs - logsumexp(logs, axis=1, keepdims=True)


def log_probs(a, b, S, Y, Z, **condition):
    tables = log_tables(a, b, S, Z, Y.sum(axis=1), **condition)
    return tables[np.arange(len(Y)), Y @ 2 ** np.arange(N)]


def simulated(n=600, seed=0, S=S, nonempty=False, given_size=False):
    rng = np.random.default_rng(seed)
    Z = rng.standard_normal((n, 2))
    logs = log_tables(A, B, S, Z, nonempty=nonempty)
    return SETS[(logs + rng.gumbel(size=logs.shape)).argmax(axis=1)], np.add(Z, [0.5, 0])


@pytest.mark.parametrize(("n_items", "entries"), [(N, unlinked.ENTRIES_IN_A_CHUNK), (2, 1)])
def test_at_rank_zero_it_is_a_logistic_regression_for_each_item(n_items, entries, monkeypatch):
    monkeypatch.setattr(unlinked, "ENTRIES_IN_A_CHUNK", entries)
    Y, Z = simulated()
    Y, Z = Y[:, :n_items], np.round(Z) * [1e-7, 1e5]
    result = dppfit.fit(Y, covariates=Z, rank=0)
    fits = [Logit(y, np.column_stack([np.ones(len(Z)), Z / [1e-7, 1e5]])).fit(disp=0) for y in Y.T]
    assert result.converged
    assert_allclose(result.coefficients * [1e-7, 1e5], [one.params[1:] for one in fits], rtol=1e-8)
    assert_allclose(result.intercepts, [one.params[0] for one in fits], rtol=1e-8)
    assert_allclose(result.coefficient_errors() * [1e-7, 1e5], [one.bse[1:] for one in fits])
    assert_allclose(result.aic, sum(one.aic for one in fits))


@pytest.mark.filterwarnings("ignore:Dropped")
def test_given_the_size_it_is_conditional_logistic_regression():
    Y, Z = simulated(40)
    result = dppfit.fit(Y, covariates=Z[:, 0], rank=0, given_size=True)
    contrasts = np.vstack([np.eye(N - 1), -np.ones(N - 1)])
    X = np.kron(np.column_stack([np.ones(40), Z[:, 0]]), contrasts)
    expected = ConditionalLogit(Y.ravel(), X, groups=np.arange(40).repeat(N))
    expected = expected.fit(method="newton", disp=0)
    assert_allclose(result.coefficients[:, 0], contrasts @ expected.params[3:], rtol=1e-6)
    assert_allclose(result.coefficient_errors()[:3, 0], expected.bse[3:], rtol=1e-6)
    assert result.n_parameters == 6
    assert_allclose(result.model.expected_size, Y.sum() / 40)


@pytest.mark.parametrize("rank", [None, 0])
@pytest.mark.parametrize("condition", CONDITIONS, ids=str)
def test_it_is_the_maximum_of_an_enumerated_likelihood(condition, rank):
    Y, Z = simulated(1500, **condition)
    result, upper = dppfit.fit(Y, covariates=Z, rank=rank, **condition), np.triu_indices(N, 1)
    found = np.r_[result.coefficients.ravel(), result.intercepts, result.similarity[upper]]
    found = found[: 3 * N] if rank == 0 else found

    def each(x):
        links = np.zeros((N, N))
        links[upper] = x[3 * N :] if rank is None else 0
        a, b = x[2 * N : 3 * N], x[: 2 * N].reshape(N, 2)
        return log_probs(a, b, np.eye(N) + links + links.T, Y, Z, **condition)

    assert result.converged
    assert_allclose(result.log_prob(Y, Z), each(found), atol=1e-9)
    assert_allclose(result.log_likelihood, each(found).mean())
    assert_allclose(approx_fprime(found, lambda x: each(x).mean(), centered=True), 0, atol=1e-3)
    if rank is None:
        assert result.log_likelihood > log_probs(A - B[:, 0] / 2, B, S, Y, Z, **condition).mean()
    covariance = np.linalg.pinv(-approx_hess(found, lambda x: each(x).sum()), 1e-5)
    errors = np.sqrt(covariance.diagonal()[: 2 * N]).reshape(N, 2)
    assert_allclose(result.coefficient_errors(), errors, rtol=5e-3)
    assert_allclose(
        result.to_frame()["high"], (result.coefficients + 1.96 * errors).ravel(), atol=2e-3
    )

    tables = np.exp(
        log_tables(
            result.intercepts, result.coefficients, result.similarity, Z, Y.sum(1), **condition
        )
    )
    for row in result.pairs().itertuples():
        assert_allclose(row.expected, (tables @ (SETS[:, row.first] * SETS[:, row.second])).sum())
        assert row.seen == Y[:, row.first] @ Y[:, row.second]
    assert (result.pairs().loc[0, "first"], result.pairs().loc[0, "second"]) == (0, 1)


@pytest.mark.parametrize("condition", CONDITIONS, ids=str)
def test_every_way_to_the_normalisers_agrees(condition, monkeypatch):
    Y, Z = simulated(150, **condition)
    options = {"covariates": np.round(Z), **condition}
    expected = [dppfit.fit(Y, rank=rank, effort=0.5, **options) for rank in (0, 1, None)]
    monkeypatch.setattr(covariate_rows, "LARGEST_IN_LANES", 0)
    monkeypatch.setattr(unlinked, "MOST_OPERATIONS", 0)
    for rank, other in zip((0, 1, None), expected, strict=True):
        result = dppfit.fit(Y, rank=rank, start=other.model, effort=0.01, **options)
        assert_allclose(result.log_likelihood, other.log_likelihood, atol=1e-5)
        assert_allclose(other.log_prob(Y, np.round(Z)).mean(), other.log_likelihood)
        assert_allclose(result.log_prob(Y, np.round(Z)).mean(), result.log_likelihood)


@pytest.mark.parametrize("n_items", [50, signs.MOST_ITEMS + 1])
def test_strong_repulsion_does_not_trap_the_search(n_items):
    rng = np.random.default_rng(0)
    features, slopes = rng.standard_normal((n_items, 6)), rng.normal(0, 0.4, n_items)
    truths = [
        dppfit.DPP(features=features * q[:, None], diagonal=0.003 * q**2)
        for q in np.exp([-slopes, slopes])
    ]
    parts = [truth.sample(1000, rng=rng) for truth in truths]
    Y = np.vstack([part.to_indicator() for part in parts])
    result = dppfit.fit(Y, covariates=np.arange(2).repeat(1000), rank=6, effort=0.01)
    assert result.log_likelihood > np.mean(list(map(dppfit.DPP.log_prob, truths, parts)))


@pytest.mark.parametrize("rank", [0, 1, None])
@pytest.mark.parametrize("condition", CONDITIONS, ids=str)
def test_rows_in_many_chunks_are_scored_as_by_enumeration(condition, rank, monkeypatch):
    Y, Z = simulated(100, **condition)
    result = dppfit.fit(Y, covariates=Z, rank=rank, effort=0.01, **condition)
    monkeypatch.setattr(covariate_rows, "SECONDS_IN_A_CHUNK", 0)
    monkeypatch.setattr(covariate_rows, "MOST_CHOSEN_IN_LANES", 2)
    expected = log_probs(
        result.intercepts, result.coefficients, result.similarity, Y, Z, **condition
    )
    assert_allclose(result.log_prob(Y, Z), expected, atol=1e-6)


def test_a_needless_covariate_never_fits_worse_than_none():
    rng = np.random.default_rng(107)
    features = rng.standard_normal((8, 4)) * 0.75**0.5
    data = dppfit.DPP(L=features @ features.T + 0.01 * np.eye(8)).sample(20_000, rng=rng)
    result = dppfit.fit(data, covariates=rng.integers(3, size=20_000), rank=3)
    assert result.log_likelihood > dppfit.fit(data, rank=3).log_likelihood


def site_frames(n=400):
    Y, Z = simulated(n)
    index = [f"site {i}" for i in range(n)]
    soil = np.where(Z[:, 1] > 0.5, "peat", np.where(Z[:, 1] < -0.5, "sand", "clay"))
    sites = pd.DataFrame({"wet": 300 + 100 * Z[:, 0], "soil": soil}, index)
    return pd.DataFrame(Y, index, list("abcd")), sites


def test_frames_are_matched_by_label():
    present, sites = site_frames()
    result = dppfit.fit(present, covariates=sites.sample(frac=1, random_state=0))
    coded = 1.0 * pd.get_dummies(sites, drop_first=True).to_numpy(float)
    assert result.covariate_names == ["wet", "soil[peat]", "soil[sand]"]
    assert_allclose(
        result.coefficients, dppfit.fit(present, covariates=coded).coefficients, atol=1e-4
    )
    q = np.exp((result.intercepts + result.coefficients @ [250, 0, 1]) / 2)
    named = {"soil": "sand", "wet": 250}
    encoded = pd.Series([250, 0, 1], result.covariate_names)
    for z in encoded, named, pd.Series(named), pd.DataFrame([named]), [250, "sand"], [250, 0, 1]:
        assert_allclose(result.model_at(z).L, result.similarity * np.outer(q, q))
    assert_allclose(result.model.L, result.model_at(coded.mean(axis=0)).L)
    assert result.model_at(named).items == list("abcd")
    score = dppfit.evaluate(result, present[::-1][list("dcba")], covariates=sites[["soil", "wet"]])
    assert_allclose(score.log_likelihood, result.log_likelihood)
    assert score.gain > 0.3 and score.mean_percentile_rank > 70
    assert "soil[peat]" in result.summary() and "with covariates and similarity" in result.summary()


def test_percentile_ranks_are_those_of_each_rows_own_model():
    Y, Z = simulated(60)
    result = dppfit.fit(Y, covariates=Z, effort=0.01)
    ranks = [
        dppfit.evaluate(result.model_at(z), y[None]).mean_percentile_rank
        for y, z in zip(Y, Z, strict=True)
    ]
    assert_allclose(
        dppfit.evaluate(result, Y, covariates=Z).mean_percentile_rank, np.nanmean(ranks)
    )


def test_counted_sets_have_a_row_each_or_one_for_each_time():
    Y, Z = simulated(80)
    counts = np.random.default_rng(0).integers(0, 4, 80)
    counted = dppfit.Samples.from_sets(map(np.flatnonzero, Y), N, counts)
    expected = dppfit.fit(Y.repeat(counts, 0), covariates=Z.repeat(counts, 0), rank=0)
    for rows in Z, Z.repeat(counts, 0):
        result = dppfit.fit(counted, covariates=rows, rank=0)
        assert_allclose(result.coefficients, expected.coefficients)
        assert_allclose(result.coefficient_errors(), expected.coefficient_errors())
        assert_allclose(result.log_prob(counted, rows).mean(), expected.log_likelihood)
    estimator = DPPEstimator(rank=0).fit(Y, sample_weight=counts, covariates=Z)
    assert_allclose(estimator.score(Y, None, counts, Z), expected.log_likelihood)
    assert_allclose(estimator.score_samples(Y, Z), expected.log_prob(Y, Z))


@pytest.mark.parametrize("rank", [0, None])
@pytest.mark.parametrize("condition", CONDITIONS, ids=str)
def test_separation_is_named_and_shrinkage_ends_it(condition, rank):
    present, sites = site_frames(300)
    present = present[present.any(axis=1)].assign(rare=1 * (sites["wet"] > 480), unseen=0)
    options = {"covariates": sites, "rank": rank, **condition}
    with pytest.warns(dppfit.ConvergenceWarning, match="of item \"rare\" by column 'wet'\\. "):
        result = dppfit.fit(present, **options)
    errors = result.coefficient_errors()
    assert not result.converged and "separation" in result.summary()
    assert errors[:4].max() < 1 and errors[4, 0] == np.inf and np.isnan(errors[5]).all()
    assert result.model.marginals[5] == 0
    assert_allclose(result.log_prob(present, sites).mean(), result.log_likelihood)

    shrunk = dppfit.fit(present, shrinkage=1, **options)
    assert shrunk.converged and np.abs(shrunk.coefficients[:, 0]).max() < 0.1
    assert shrunk.model.marginals.min() > 0 and "No standard errors" in shrunk.summary()
    with pytest.raises(ValueError, match="shrinkage"):
        shrunk.coefficient_errors()


@pytest.mark.parametrize("condition", CONDITIONS, ids=str)
def test_separation_by_a_level_of_two_sets_is_named(condition):
    Y, Z = simulated(3000, **condition)
    Y[:2] = [[1, 1, 0, 1], [1, 0, 1, 0]]
    sites = pd.DataFrame({"x": Z[:, 0], "rare": np.arange(3000) < 2})
    with pytest.warns(dppfit.ConvergenceWarning, match="item \"0\" by column 'rare'"):
        result = dppfit.fit(Y, covariates=sites, rank=0, **condition)
    assert result.coefficient_errors()[0, 1] == np.inf


def test_an_item_in_every_set_is_no_separation():
    Y, Z = simulated(200)
    result = dppfit.fit(np.column_stack([Y, np.ones(200, int)]), covariates=Z, rank=0)
    assert result.converged and "Every set holds 1 item" in result.message
    assert np.isinf(result.coefficient_errors()[N]).all()
    assert_allclose(result.model_at([3, -3]).marginals[N], 1)


def test_cross_validation_keeps_each_set_with_its_covariates():
    (Y, Z), (test, test_Z) = simulated(80), simulated(3000, 1)
    noise = np.random.default_rng(2).standard_normal((3080, 6))
    Z, test_Z = np.hstack([Z, noise[:80]]), np.hstack([test_Z, noise[80:]])
    plain, shrunk = (
        dppfit.evaluate(dppfit.fit(Y, covariates=Z, shrinkage=s), test, covariates=test_Z).gain
        for s in (0.01, "cv")
    )
    assert shrunk > max(plain, 0.1)


@pytest.mark.parametrize("condition", CONDITIONS, ids=str)
def test_pairs_find_no_repulsion_that_the_covariates_explain(condition):
    scores = []
    for seed in range(25):
        Y, Z = simulated(300, seed, np.eye(N), **condition)
        scores += dppfit.fit(Y, covariates=Z, rank=0, **condition).pairs()["pvalue"].tolist()
    assert np.mean(np.less(scores, 0.05)) < 0.09 and 0.4 < np.mean(scores) < 0.6
    assert dppfit.fit(Y, **condition).pairs().loc[0, "pvalue"] < 0.02


def test_compare_tests_a_covariate():
    Y, Z = simulated(60)
    none, one = dppfit.fit(Y, rank=0), dppfit.fit(Y, covariates=Z[:, 0], rank=0)
    idle = dppfit.fit(Y, covariates=np.column_stack([np.arange(60) % 2, Z[:, 0]]), rank=0)
    assert (
        dppfit.compare(none, one).pvalue
        < 0.01
        < dppfit.compare(one, idle, replicates=19).pvalue - 0.05
    )
    with pytest.raises(ValueError, match="swap"):
        dppfit.compare(idle, one)


@pytest.mark.parametrize("seconds", [0, 1], ids=["by models", "in stacks"])
@pytest.mark.parametrize("rank", [0, None])
@pytest.mark.parametrize("condition", CONDITIONS, ids=str)
def test_draws_follow_their_own_rows(condition, rank, seconds, monkeypatch):
    monkeypatch.setattr(covariate_sets, "SECONDS_FOR_A_MODEL", seconds)
    Y, Z = simulated(200, **condition)
    result = dppfit.fit(Y, covariates=Z, rank=rank, effort=0.01, **condition)
    rows = np.array([[2, 0], [-1, 1]])
    sizes = np.array([1, 2]) if condition.get("given_size") else None
    drawn = result.sample(
        np.tile(rows, (4000, 1)), sizes=None if sizes is None else [1, 2] * 4000, rng=0
    )
    logs = log_tables(
        result.intercepts, result.coefficients, result.similarity, rows, sizes, **condition
    )
    for place in 0, 1:
        assert_allclose(drawn[place::2].to_table() / 4000, np.exp(logs[place]), atol=0.025)


def test_bad_input_is_refused_by_name():
    present, sites = site_frames(60)
    for arguments, message in [
        ({"covariates": sites.assign(one=1.1)}, "column 'one' of covariates is constant"),
        ({"covariates": sites.assign(dry=1000 - sites["wet"])}, "'dry'.*collinear.*'wet'"),
        ({"covariates": sites.assign(gap=sites["wet"].shift())}, "'gap'.*missing value, in row 0"),
        ({"covariates": sites[1:]}, "no row for 'site 0'"),
        ({"covariates": np.ones((59, 1))}, "59 rows for 60 sets"),
        ({"classes": 2}, "covariates cannot be combined with classes"),
        ({"blocks": [["a", "b"], ["c", "d"]]}, "covariates cannot be combined with blocks"),
        ({"method": "moments"}, "covariates does not apply"),
    ]:
        with pytest.raises(ValueError, match=message):
            dppfit.fit(present, **{"covariates": sites} | arguments)
    result = dppfit.fit(present, covariates=sites[["wet"]], rank=0)
    for call in (
        lambda: dppfit.evaluate(result, present),
        lambda: dppfit.evaluate(dppfit.fit(present), present, covariates=sites),
        lambda: dppfit.plot.sizes(result, present),
        result.goodness_of_fit,
        result.std_errors,
    ):
        with pytest.raises(ValueError, match="covariates"):
            call()
    with pytest.raises(TypeError, match="covariates belong to one data set"):
        dppfit.fit_many([present], covariates=sites)


@pytest.mark.parametrize("is_long", [False, True])
def test_the_command_line_matches_rows_by_id(is_long, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    present, sites = site_frames(200)
    present = present[present.any(axis=1)]
    expected = dppfit.fit(present, covariates=sites, rank=0).log_likelihood
    sets, flags = present.astype(int).rename_axis("site"), []
    if is_long:
        cells = sets.rename_axis(columns="species").stack()
        sets = cells[cells > 0].sample(frac=1, random_state=0)
        flags = ["--set-column", "site", "--item-column", "species"]
    sets.to_csv("sets.csv")
    sites.sample(frac=1, random_state=1).to_csv("sites.csv", index_label="site")
    flags += ["sets.csv", "--covariates", "sites.csv", "--json"]
    for command in ["fit", "--rank", "0", "-o", "m.npz"], ["score", "m.npz"]:
        assert main([*command, *flags]) == 0
        assert_allclose(json.loads(capsys.readouterr().out)["log_likelihood"], expected)
    assert main(["fit", "--no-symmetric", *flags]) == 2
    assert "cannot be combined with --no-symmetric" in capsys.readouterr().err
    sites.drop(present.index[3]).to_csv("sites.csv", index_label="site")
    assert main(["fit", *flags]) == 2
    assert f"no row for {present.index[3]!r}" in capsys.readouterr().err


def test_saving_and_the_command_line(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    present, sites = site_frames(200)
    present = present[present.any(axis=1)]
    present.to_csv("sets.csv", index=False)
    sites.loc[present.index].to_csv("sites.csv", index_label="site")
    result = dppfit.fit(present, covariates=sites, nonempty=True)
    assert_array_equal(
        pickle.loads(pickle.dumps(result)).model_at([1, "clay"]).L, result.model_at([1, "clay"]).L
    )

    def run(*words):
        assert main([*words, "--covariates", "sites.csv", "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    assert main(["fit", "sets.csv", "--covariates", "sites.csv"]) == 2
    assert "--covariate-columns wet,soil" in capsys.readouterr().err
    found = run("fit", "sets.csv", "--nonempty", "--covariate-columns", "wet,soil", "-o", "m.npz")
    assert_allclose(found["coefficient_errors"], result.coefficient_errors(), rtol=1e-3)
    assert_allclose(dppfit.DPP.load("m.npz").coefficients, found["coefficients"])
    score = dppfit.evaluate(dppfit.load("m.npz"), present, covariates=sites)
    assert_allclose(score.log_likelihood, result.log_likelihood)
    assert_allclose(run("score", "m.npz", "sets.csv")["log_likelihood"], score.log_likelihood)
    assert_allclose(
        run("score", "m.npz", "sets.csv", "--each"), result.log_prob(present, sites), atol=1e-3
    )
    drawn = run("sample", "m.npz")
    assert len(drawn) == len(present) and all(drawn)
    assert main(["score", "m.npz", "sets.csv"]) == 2
    assert "--covariates" in capsys.readouterr().err
