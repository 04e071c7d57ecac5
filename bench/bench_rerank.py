"""Diverse selection beside pyversity."""

import numpy as np
import pytest
from sklearn.preprocessing import normalize

import dppfit

pyversity = pytest.importorskip("pyversity")
SHAPES = [(100, 256, 10), (100, 1536, 50), (500, 384, 20), (2000, 768, 50), (10_000, 256, 10),
          (10_000, 1536, 50)]  # fmt: skip


def candidates(n, d, scored_by, seed):
    """Embeddings in clusters, as those of retrieved documents are."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((12, d))[rng.integers(12, size=n)] + 0.7 * rng.standard_normal((n, d))
    scores = X @ X[:3].mean(axis=0) if scored_by == "a query" else rng.random(n)
    return X.astype(np.float32), scores.astype(np.float32)


@pytest.mark.parametrize("scored_by", ["a query", "chance"])
@pytest.mark.parametrize(("n", "d", "k"), SHAPES)
def test_rerank(race, seed, n, d, k, scored_by):
    X, scores = candidates(n, d, scored_by, seed)
    ours, theirs = race(
        f"`rerank`, {k} of {n:,} in {d:,} dimensions, scored by {scored_by}, against pyversity",
        lambda: dppfit.rerank(X, scores, k),
        lambda: pyversity.dpp(X, scores, k).indices,
        goal=5,
        seconds=0.1,
    )
    assert ours.tolist() == theirs.tolist()


@pytest.mark.parametrize("has_quality", [False, True])
@pytest.mark.parametrize(("n", "d", "k"), SHAPES)
def test_greedy_map_by_cosine(race, seed, n, d, k, has_quality):
    X, scores = candidates(n, d, "chance", seed)
    quality = np.exp((scores - scores.mean()) / scores.std() / 2) if has_quality else None
    ours, theirs = race(
        f"`from_points` and `greedy_map`, {k} of {n:,} in {d:,} dimensions, "
        f"{'with' if has_quality else 'without'} qualities, against pyversity",
        lambda: dppfit.DPP.from_points(X, "cosine", quality=quality).greedy_map(k),
        lambda: pyversity.dpp(X, scores, k, diversity=0.5 if has_quality else 1).indices,
        seconds=0.1,
    )
    if not has_quality and ours[1] != theirs[1]:
        # In pyversity's single precision, all that are nearly orthogonal to the first pick tie.
        units = normalize(X.astype(float))
        squares = (units @ units[theirs[0]]) ** 2
        assert ours[1] == squares.argmin()
        assert squares[theirs[1]] < 2 * np.finfo(np.float32).eps
    else:
        assert ours.tolist() == theirs.tolist()
