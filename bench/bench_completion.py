import numpy as np
import pytest
from numpy.testing import assert_allclose

import dppfit

BASKETS, LOOPED = 10_000, 200


def build(form, n_items, rng):
    B = rng.standard_normal((n_items, 20))
    if "dense" in form:
        model = dppfit.DPP(L=B @ B.T / 20 + np.eye(n_items))
    else:
        model = dppfit.DPP(features=B, diagonal=1)
    model = model.rescale(6)
    if "classes" in form:
        log_odds = rng.standard_normal((20, n_items)) - 0.5
        model = dppfit.Mixture._sharing(np.ones(20), model, log_odds)
    if "unrelated" in form:
        model = dppfit.Mixture(model.weights[:3], model.components[:3])
    return model


@pytest.mark.parametrize(
    ("form", "n_items"),
    [
        *[("dense", n) for n in (20, 100, 1000)],
        *[("rank 20", n) for n in (100, 1000, 16_000)],
        ("20 dense classes", 100),
        ("20 classes of rank 20", 16_000),
        ("3 unrelated dense classes", 100),
        ("3 unrelated classes of rank 20", 2000),
    ],
)
def test_complete_many(race, seed, form, n_items):
    rng = np.random.default_rng(seed)
    model = build(form, n_items, rng)
    baskets = model.sample(BASKETS, rng=rng)
    few = [items.tolist() for items in baskets[:LOOPED]]
    found, expected = race(
        f"complete_many, each of 10,000 baskets, beside a loop of complete: {form}, N={n_items}",
        lambda: model.complete_many(baskets, threads=1),
        lambda: [model.complete(items) for items in few],
        goal=10,
        per=(BASKETS, LOOPED),
        seconds=0.15,
    )
    for row, one in zip(found.probabilities, expected, strict=False):
        assert_allclose(row[: len(one.items)], one.probabilities, atol=1e-10)
