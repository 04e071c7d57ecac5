"""Every family, condition and option: each answer matches enumeration, or is refused by name."""

import functools
import itertools
import re

import numpy as np
import pytest
from brute_force import marginal_kernel, probabilities, subsets
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import dppfit
from dppfit import DPP, Mixture, Samples, plot

ITEMS = ["tea", "coffee", "milk", "bread", "jam"]
N, N_SETS = len(ITEMS), 1500
SETS = [[ITEMS[i] for i in rows] for rows in subsets(N)]
HOLDS = np.array([[item in one for item in ITEMS] for one in SETS])
SIZES = HOLDS.sum(axis=1)
DOSES = np.array([10.0, 30, 70])

FAMILIES = {
    "plain": {},
    "classes": {"classes": 2},
    "skew": {"symmetric": False},
    "skew classes": {"symmetric": False, "classes": 2},
    "covariates": {"covariates": True},
    "skew covariates": {"symmetric": False, "covariates": True},
    "classes and covariates": {"classes": 2, "covariates": True},
}
CONDITIONS = {"any": {}, "nonempty": {"nonempty": True}, "size": {"given_size": True}}
OPTIONS = {
    "full": {},
    "rank 0": {"rank": 0},
    "rank 1": {"rank": 1},
    "shrinkage": {"shrinkage": 3, "effort": 0.3},
    "blocks": {"blocks": [["milk", "tea"], ["jam", "coffee", "bread"]]},
    "start": {"start": True},
}
CLASHES = [
    {"blocks", "classes"},
    {"blocks", "symmetric"},
    {"blocks", "covariates"},
    {"covariates", "classes"},
    {"covariates", "symmetric"},
]


def true_kernels(family):
    """One for each class or dose. Each has rank 1, so that most options hold it."""
    b, u, v = np.array([[0.9, 0.8, -0.5, 0.6, 0.3], [0, 0.5, 1, 0, -0.6], [0.8, 0, 0, 0.9, 0.4]])
    S = np.diag(1 - b**2) + np.outer(b, b)
    if "symmetric" in FAMILIES[family]:
        S += np.outer(u, v) - np.outer(v, u)
    steps = [-1, 1] if "classes" in FAMILIES[family] else [0]
    steps = DOSES / 40 - 1 if "covariates" in FAMILIES[family] else steps
    qualities = np.exp(np.outer(steps, [0.8, 0.6, -0.1, -0.7, -0.5]) - 0.1)
    return [S * np.outer(q, q) for q in qualities]


def conditioned(table, condition, shares):
    """`shares` are those of the sizes."""
    if condition == "size":
        return table * shares[SIZES] / np.bincount(SIZES, table).clip(1e-300)[SIZES]
    kept = table * (condition == "any" or SIZES > 0)
    return kept / kept.sum()


def logs(table, condition):
    with np.errstate(divide="ignore"):
        return np.log(conditioned(table, condition, np.ones(N + 1)))


@functools.cache
def simulated(family, condition):
    """Each set's number, and that of its table among the true ones, which come last."""
    rng = np.random.default_rng(0)
    tables = np.array([probabilities(marginal_kernel(L)) for L in true_kernels(family)])
    if "covariates" not in FAMILIES[family]:
        tables = tables.mean(axis=0, keepdims=True)
    doses = rng.integers(len(tables), size=N_SETS)
    laws = [conditioned(table, condition, np.array([0, 0.3, 0.4, 0.3, 0, 0])) for table in tables]
    return np.array([rng.choice(2**N, p=laws[dose]) for dose in doses]), doses, tables


@functools.cache
def fitted(family, condition, option):
    masks, doses, _ = simulated(family, condition)
    arguments = FAMILIES[family] | CONDITIONS[condition] | OPTIONS[option]
    if "covariates" in arguments:
        arguments["covariates"] = {"dose": DOSES[doses]}
    if "start" in arguments:
        symmetric = "symmetric" not in arguments
        parts = [DPP(L=L, items=ITEMS, symmetric=symmetric) for L in true_kernels(family)]
        arguments["start"] = Mixture([0.5, 0.5], parts) if family.endswith("classes") else parts[0]
    return dppfit.fit(Samples.from_indicator(HOLDS[masks], ITEMS), **arguments)


def near_projection():
    rng = np.random.default_rng(1)
    return DPP(features=30 * rng.standard_normal((9, 2))).sample(1000, rng=rng)


@pytest.mark.parametrize(
    ("smaller", "larger"),
    [
        ({"rank": 2}, {"rank": 3}),
        ({"classes": 2, "rank": 2}, {"rank": 3}),
        ({"classes": 2, "rank": 2}, {"classes": 3}),
        ({"symmetric": False, "rank": 2}, {"rank": 3}),
        ({"covariates": np.cos(np.arange(1000))[:, None], "rank": 2}, {"rank": 3}),
    ],
)
def test_a_search_does_not_end_below_its_start(smaller, larger):
    data = near_projection()
    first = dppfit.fit(data, effort=2, **smaller)
    second = dppfit.fit(data, start=first.model, effort=0.1, **smaller | larger)
    assert len(data) * (second.log_likelihood - first.log_likelihood) > -0.02


def table_of(model):
    if isinstance(model, Mixture):
        return model.weights @ [table_of(part) for part in model.components]
    return probabilities(model.K)


def unless_refused(question, names):
    """The answer, or None after an error that names one of these options."""
    try:
        return question()
    except (ValueError, TypeError) as error:
        assert any(name in str(error) for name in names), error
        return None


def check_law(law, table):
    assert_allclose(law.probabilities(), table, atol=1e-8)
    assert_allclose(np.exp(law.log_prob(SETS)), table, atol=1e-8)
    assert_allclose(law.marginals, table @ HOLDS, atol=1e-8)
    assert_allclose(law.size_distribution(), np.bincount(SIZES, table), atol=1e-8)
    both = table @ (HOLDS[:, 0] & HOLDS[:, 3])
    assert law.inclusion_probability(["bread", "tea"]) == pytest.approx(both, abs=1e-8)
    kept = table * (HOLDS[:, 2] & ~HOLDS[:, 1])
    assert_allclose(law.given(["milk"], ["coffee"]).probabilities(), kept / kept.sum(), atol=1e-7)
    best = law.complete_many([["milk"], ["jam", "tea"]], k=2)
    for mask, items, chances in zip([4, 17], best.items, best.probabilities, strict=True):
        odds = table[mask | 1 << np.arange(N)] * ~HOLDS[mask]
        assert_allclose(chances, -np.sort(-odds)[:2] / odds.sum(), atol=1e-7)
        assert_allclose(chances, odds[[ITEMS.index(item) for item in items]] / odds.sum(), 1e-6)
    counts = np.bincount(law.sample(4000, rng=0).to_indicator() @ 2 ** np.arange(N), None, 2**N)
    assert (abs(counts - 4000 * table) < 5 * np.sqrt(4000 * table) + 3 * (table > 1e-9) + 0.1).all()


def percentile_rank(tables, masks, doses):
    means = []
    for mask, dose in zip(masks, doses, strict=True):
        inside, outside = np.flatnonzero(HOLDS[mask]), np.flatnonzero(~HOLDS[mask])
        if len(inside) > 1 and len(outside):
            rivals = tables[dose][(mask - 2**inside)[:, None] + 2**outside]
            means.append(100 * (rivals < tables[dose][mask]).mean())
    return np.mean(means)


@pytest.mark.parametrize(
    ("family", "condition", "option"), list(itertools.product(FAMILIES, CONDITIONS, OPTIONS))
)
def test_every_question_of_every_fit(family, condition, option, tmp_path):
    names = {*FAMILIES[family], *OPTIONS[option]}
    if clashes := [clash for clash in CLASHES if clash <= names]:
        with pytest.raises(ValueError, match="cannot be combined") as caught:
            fitted(family, condition, option)
        assert any(all(name in str(caught.value) for name in clash) for clash in clashes)
        return
    result, (masks, doses, truths) = fitted(family, condition, option), simulated(family, condition)
    data, has_doses = Samples.from_indicator(HOLDS[masks], ITEMS), "covariates" in names
    models = [result.model_at([dose]) for dose in DOSES] if has_doses else [result.model]
    tables, shares = list(map(table_of, models)), np.bincount(SIZES[masks], None, N + 1) / N_SETS
    names -= {"start", "effort"}

    value = np.array([logs(table, condition) for table in tables])[doses, masks].mean()
    assert result.converged
    assert result.log_likelihood == pytest.approx(value, abs=1e-8)
    assert result.aic == pytest.approx(2 * result.n_parameters - 2 * N_SETS * value)
    assert result.bic == pytest.approx(np.log(N_SETS) * result.n_parameters - 2 * N_SETS * value)
    if option in ("full", "rank 1", "start"):
        assert value >= np.array([logs(one, condition) for one in truths])[doses, masks].mean()
        assert value >= fitted(family, condition, "rank 0").log_likelihood - 1e-6
    # Skew kernels have many maxima that differ by less than the noise.
    slack = 1.5 / N_SETS if "symmetric" in names else 1e-5
    assert value <= fitted(family, condition, "full").log_likelihood + slack
    if option != "shrinkage":
        inner = {
            key: one for key, one in (CONDITIONS[condition] | OPTIONS[option]).items()
            if key != "start"
        }  # fmt: skip
        assert value >= dppfit.fit(data, **inner).log_likelihood - 1e-6
    if condition == "size":
        assert result.model.expected_size == pytest.approx(SIZES[masks].mean(), abs=1e-6)

    law = conditioned(table_of(result.model), condition, shares)
    result.distribution.save(tmp_path / "law")
    loaded = dppfit.load(tmp_path / "law")
    check_law(result.distribution, law)
    assert_allclose(loaded.probabilities(), law, atol=1e-8)

    covariates = {"dose": DOSES[doses]} if has_doses else None
    score = dppfit.evaluate(result, data, covariates=covariates)
    assert score.log_likelihood == pytest.approx(value, abs=1e-8)
    assert score.gain == pytest.approx(value - score.independent_log_likelihood, abs=1e-8)
    assert score.mean_percentile_rank == pytest.approx(percentile_rank(tables, masks, doses))
    assert dppfit.evaluate(loaded, data, covariates=covariates).log_likelihood == pytest.approx(
        value, abs=1e-8
    )

    pairs = result.pairs()
    first, second = ([ITEMS.index(item) for item in pairs[side]] for side in ("first", "second"))
    both, expected = HOLDS[:, first] & HOLDS[:, second], 0
    for dose, table in enumerate(tables):
        counts = np.bincount(SIZES[masks[doses == dose]], None, N + 1)
        expected += counts.sum() * conditioned(table, condition, counts / counts.sum()) @ both
    assert len(pairs) == N * (N - 1) // 2 and pairs.notna().all(axis=None)
    assert_allclose(pairs["seen"], both[masks].sum(axis=0))
    assert_allclose(pairs["expected"], expected, rtol=1e-5)
    assert ((pairs["pvalue"] >= 0) & (pairs["pvalue"] <= pairs["adjusted_pvalue"])).all()

    assert not re.search(r"\bnan\b", f"{result.summary()} {score}", re.IGNORECASE)
    assert np.isfinite(result.to_frame(None)["estimate"]).all()
    assert_allclose(result.similarity.diagonal(), 1)
    if (K := unless_refused(lambda: result.K, names)) is not None:
        assert_allclose(K, result.model.K, atol=1e-9)
    if (errors := unless_refused(lambda: result.std_errors("K"), names)) is not None:
        assert (errors.diagonal() > 0).all() or condition == "size"
    ends = unless_refused(lambda: result.conf_int(kernel="K", entries=[("tea", "tea")]), names)
    assert ends is None or ends[0] <= K[0, 0] <= ends[1]
    if has_doses and (errors := unless_refused(result.coefficient_errors, names)) is not None:
        assert errors.shape == result.coefficients.shape == (N, 1) and (errors > 0).all()
    if option == "full":
        for draw in plot.kernel, plot.repulsions, plot.sizes, plot.pairs:
            unless_refused(functools.partial(draw, result, ax=Figure().subplots()), names)

    # Each replicate is a new fit, so only quick fits and refusals are tried.
    is_quick = family == "plain" or (option == "rank 0" and "classes" not in names)
    if not (is_quick or option == "shrinkage"):
        return
    null = dppfit.fit(data, rank=0, **CONDITIONS[condition])
    if test := unless_refused(lambda: dppfit.compare(null, result, replicates=19), names):
        gain = value - null.log_likelihood
        assert test.statistic == pytest.approx(2 * N_SETS * gain, abs=1e-3)
        assert 0 <= test.pvalue <= 1
    if option != "shrinkage":
        test = unless_refused(lambda: result.goodness_of_fit(replicates=19), names)
        assert test is None or (0 <= test.pvalue <= 1 and np.isfinite(test.statistic))
