"""Every kind of kernel under every condition: its answers, its draws, its file, and damage."""

import contextlib
import pickle
from functools import cache

import brute_force
import numpy as np
import pytest
from models import test_mixture as mixtures
from models import test_nonsymmetric as nonsymmetric
from models import test_points as points
from models.checks import assert_answers_everything
from models.zoo import CONDITIONS, MEMBERS, MODELS, SIZES

import dppfit


def symmetric(name):
    model, K = MODELS[name]()
    return model, brute_force.probabilities(K)


def of_points(name):
    model, L = points.model_and_kernel(name)
    return model, points.minors(L)


def mixture(build, name):
    model, joint = build(name)
    return model, joint.sum(axis=1)


def with_covariates(_):
    rng = np.random.default_rng(0)
    sets = MODELS["L"]()[0].sample(300, rng=rng)
    model = dppfit.fit(sets, covariates=rng.standard_normal((300, 1)), rank=1).model
    return model, brute_force.minors(model.L)


KINDS = {
    **{name: (symmetric, name) for name in MODELS},
    **{f"nonsymmetric {name}": (nonsymmetric.ZOO.get, name) for name in nonsymmetric.ZOO},
    **{f"points, {name}": (of_points, name) for name in points.KINDS},
    **{f"classes, {name}": (mixture, mixtures.sharing, name) for name in mixtures.SIMILARITIES},
    **{f"mixture, {name}": (mixture, mixtures.unrelated, name) for name in ("none", "sizes")},
    "covariates": (with_covariates, None),
}
EVERY_CONDITION = {
    **mixtures.WITH_NONE,
    "items": (lambda m: m.given([0], [4]), lambda table: table * MEMBERS[:, 0] * ~MEMBERS[:, 4]),
    "size, then an item": (
        lambda model: model.given_size(2).given([1]),
        lambda table: table * (SIZES == 2) * MEMBERS[:, 1],
    ),
}


@cache
def built(kind):
    build, *arguments = KINDS[kind]
    model, weights = build(*arguments)
    return model, np.where(weights > 1e-14 * weights.sum(), weights / weights.sum(), 0)


@pytest.mark.parametrize("condition", EVERY_CONDITION)
@pytest.mark.parametrize("kind", KINDS)
def test_it_agrees_with_enumeration_or_is_refused(kind, condition, tmp_path):
    (model, table), (on_model, on_table) = built(kind), EVERY_CONDITION[condition]
    weights = on_table(table)
    if not weights.any() or (condition == "sizes" and weights.sum() < 3.5):
        with pytest.raises(ValueError, match=r"probability zero|no draw has"):
            on_model(model)
        return
    law = on_model(model)
    drawn = law.sample(500, rng=0)
    nonsymmetric.assert_draws_follow(drawn, weights)
    assert_answers_everything(law, weights)
    if kind == "points, function" and "item" not in condition:
        with pytest.raises(TypeError, match="function cannot be saved"):
            law.save(tmp_path / "model")
        return
    law.save(tmp_path / "model")
    for twin in dppfit.load(tmp_path / "model"), pickle.loads(pickle.dumps(law)):
        assert repr(twin) == repr(law)
        np.testing.assert_allclose(twin.probabilities(), law.probabilities(), atol=1e-12)
        assert twin.sample(500, rng=0).to_sets() == drawn.to_sets()


def altered(array):
    yield from (array[..., :-1], array[..., :0], array[None], array[::-1]) if array.ndim else ()
    values = {"f": [np.nan, np.inf, 1e160, -1], "i": [-1, 7, 100]}.get(array.dtype.kind, [0])
    for value in values * bool(array.size):
        changed = array.copy()
        changed.flat[array.size // 2] = value
        yield changed


def test_a_file_with_an_altered_array_is_a_distribution_or_is_refused(tmp_path):
    path, files = tmp_path / "model.npz", {}
    laws = [built(kind)[0] for kind in KINDS if kind != "points, function"]
    for law in laws + [on_model(laws[0]) for on_model, _ in CONDITIONS.values()]:
        law.save(path)
        with np.load(path) as file:
            files[file["model"].tobytes(), *sorted(file)] = dict(file)
    for arrays in files.values():
        for name in sorted(name for name in arrays if "." not in name):
            for array in altered(arrays[name]):
                np.savez(path, **{**arrays, name: array})
                law = None
                with contextlib.suppress(ValueError):
                    law = dppfit.load(path)
                if law is not None:
                    assert law.probabilities().sum() == pytest.approx(1), name
                    assert (law.log_prob(law.sample(5, rng=0)) > -np.inf).all(), name
