"""Mixtures, against weighted sums of their components' tables."""

import pickle

import brute_force
import numpy as np
import pytest
from models.checks import SUBSETS, assert_answers_everything, assert_has_law
from models.zoo import CONDITIONS, MODELS, SIZES, N, features
from numpy.testing import assert_allclose
from sampling.test_methods import assert_every_method_follows

import dppfit
from dppfit import DPP, Mixture

WEIGHTS = np.array([0.5, 0.2, 0.3])
WITH_NONE = {"none": (lambda model: model, lambda table: table), **CONDITIONS}
SIMILARITIES = {
    "dense": lambda: DPP(L=brute_force.random_kernel(N, np.random.default_rng(3))),
    "low rank": lambda: DPP(features=features(3)),
    "low rank and a diagonal": lambda: DPP(features=features(2), diagonal=0.5),
    "identity": lambda: DPP(features=np.empty((N, 0)), diagonal=1),
}


def joint_table(tables, on_table):
    tables = np.array([on_table(np.where(table > 1e-14, table, 0)) for table in tables])
    return WEIGHTS * (tables.T / tables.sum(axis=1))


def unrelated(condition):
    on_model, on_table = WITH_NONE[condition]
    models, kernels = zip(
        *(MODELS[name]() for name in ("features", "blocks", "conditional")), strict=True
    )
    mixture = Mixture(10 * WEIGHTS, map(on_model, models))
    return mixture, joint_table(map(brute_force.probabilities, kernels), on_table)


def sharing(name):
    similarity, log_odds = SIMILARITIES[name](), np.random.default_rng(4).standard_normal((3, N))
    log_odds[1, 2] = -np.inf
    kernels = [similarity.L * np.outer(q, q) for q in np.exp(log_odds / 2)]
    mixture = Mixture._sharing(WEIGHTS, similarity, log_odds)
    tables = [brute_force.probabilities(brute_force.marginal_kernel(L)) for L in kernels]
    return mixture, joint_table(tables, lambda table: table)


@pytest.fixture(params=[*WITH_NONE, *SIMILARITIES])
def case(request):
    return (sharing if request.param in SIMILARITIES else unrelated)(request.param)


def test_a_mixture_answers_every_question(case):
    mixture, joint = case
    table = joint.sum(axis=1)
    assert_answers_everything(mixture, table)
    assert_every_method_follows(mixture, table, 20_000)
    assert_allclose(mixture.weights, WEIGHTS)
    assert not hasattr(mixture, "K") and not hasattr(mixture, "L")
    tables = [part.probabilities() for part in mixture.components]
    assert_allclose(np.transpose(tables) * WEIGHTS, joint, atol=1e-12)
    possible = np.flatnonzero(table)
    found = mixture.class_probabilities([SUBSETS[mask] for mask in possible])
    assert_allclose(found, joint[possible] / table[possible, None], atol=1e-9)


def test_a_saved_mixture_is_the_same(case, tmp_path):
    mixture, joint = case
    mixture.save(tmp_path / "mixture")
    for twin in dppfit.load(tmp_path / "mixture"), pickle.loads(pickle.dumps(mixture)):
        assert type(twin) is Mixture and type(twin._law) is type(mixture._law)
        assert_allclose(np.exp(twin.log_prob(SUBSETS)), joint.sum(axis=1), atol=1e-12)
    with pytest.raises(ValueError, match=r"dppfit\.load"):
        DPP.load(tmp_path / "mixture")


@pytest.mark.parametrize("build", [lambda: unrelated("none"), lambda: sharing("dense")])
@pytest.mark.parametrize("condition", ["nonempty", "sizes"])
def test_a_condition_on_the_whole_reweighs_the_classes(build, condition):
    (mixture, joint), (on_model, on_table) = build(), CONDITIONS[condition]
    assert_answers_everything(on_model(mixture), on_table(joint.sum(axis=1)))
    assert_every_method_follows(on_model(mixture), on_table(joint.sum(axis=1)), 20_000)


@pytest.mark.parametrize("name", ["dense", "low rank and a diagonal"])
@pytest.mark.parametrize("size", [0.01, 3.5])
def test_rescale_tilts_by_size(name, size):
    mixture, joint = sharing(name)
    for original in mixture, Mixture(mixture.weights, mixture.components):
        scaled = original.rescale(size)
        assert type(scaled._law) is type(original._law)
        assert scaled.expected_size == pytest.approx(size, rel=1e-10)
        ratios = scaled.size_distribution()[:2] / original.size_distribution()[:2]
        assert_has_law(scaled, joint.sum(axis=1) * (ratios[1] / ratios[0]) ** SIZES)
    with pytest.raises(ValueError, match="each have an L"):
        unrelated("nonempty")[0].rescale(2)


def test_class_probabilities_follow_labels_and_counts():
    parts = [DPP(L=np.diag(odds), items=["tea", "milk"]) for odds in ([3, 1], [1, 3], [0, 1])]
    mixture = Mixture([1, 1, 0], parts)
    counted = dppfit.Samples.from_table([0, 1, 2, 0], items=["milk", "tea"])
    expected = [[0.25, 0.75, 0], [0.75, 0.25, 0], [0.75, 0.25, 0]]
    assert_allclose(mixture.class_probabilities(counted), expected)
    assert_allclose(mixture.given(["tea"]).weights, [0.6, 0.4])
    with pytest.raises(ValueError, match=r"no class can draw data\[1\]"):
        Mixture([1], parts[2:]).class_probabilities([["milk"], ["tea"]])


def test_classes_far_apart_in_scale_neither_overflow_nor_vanish():
    log_odds = np.array([[300.0] * N, [-300.0] * N])
    mixture = Mixture._sharing([1, 1], SIMILARITIES["identity"](), log_odds)
    expected = np.logaddexp(-300 * SIZES, -300 * (N - SIZES)) - np.log(2)
    assert_allclose(mixture.log_prob(SUBSETS), expected)
    assert_allclose(mixture.complete_many([[], [0, 1, 2]], 2)[1], [[0.2, 0.2], [0.5, 0.5]])


ONE = DPP(L=np.eye(2), items=["a", "b"])


@pytest.mark.parametrize(
    ("weights", "components", "message"),
    [
        ([], [], "at least one"),
        ([1], [ONE, ONE], "each of the 2 components"),
        ([1, -1], [ONE, ONE], "not be negative"),
        ([1, np.nan], [ONE, ONE], "finite"),
        ([0, 0], [ONE, ONE], "not all be zero"),
        ([1, 1], [ONE, np.eye(2)], r"components\[1\] must be a distribution"),
        ([1, 1], [ONE, DPP(L=np.eye(2), items=["b", "a"])], "same order"),
    ],
)
def test_bad_mixtures_are_refused(weights, components, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Mixture(weights, components)
