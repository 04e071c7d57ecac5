"""Both sides of each size at which a model changes its way, against NumPy; and the limits."""

import tracemalloc

import numpy as np
import pytest
from brute_force import marginal_kernel, random_kernel
from models.zoo import complex_normals, rotation
from numpy.testing import assert_allclose

from dpp_ext.linalg.decompositions import LARGEST_IN_ONE_PIECE, is_definite
from dppfit import DPP, _checks
from dppfit._kernels import conditioning, dense, kernel, limits, spectral, validation
from dppfit._linalg import cholesky, decompose, largest
from dppfit._sampling.methods import MAX_ALIAS_ITEMS

# The most rows that go the way for small matrices.
THRESHOLDS = [
    decompose.FEWEST_ROWS_AS_COMPLEX - 1,
    decompose.LARGEST_WITHOUT_BLAS_THREADS,
    decompose.FEWEST_ROWS_TO_PIVOT - 1,
    cholesky.FEWEST_ROWS_IN_SINGLE_PRECISION - 1,
    LARGEST_IN_ONE_PIECE,
    dense.FEWEST_ROWS_TO_THIN - 1,
    spectral.MOST_ITEMS_TO_DECOMPOSE,
]
FORMS = {
    "L": lambda B, L: DPP(L=L),
    "K": lambda B, L: DPP(K=marginal_kernel(L)),
    "features": lambda B, L: DPP(
        features=B, diagonal=(L - B @ B.conj().T).diagonal().real.round(9)
    ),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("diagonal", [0, 0.01])
@pytest.mark.parametrize("parts", [1, 2])
@pytest.mark.parametrize("threshold", THRESHOLDS)
def test_queries_on_both_sides(threshold, parts, diagonal, form):
    for n in threshold // parts, threshold // parts + 1:
        B = complex_normals((n, max(n // 6, 4)), n) / n**0.5
        B = B.real if parts == 1 else B
        L = B @ B.conj().T + diagonal * np.eye(n)
        model, K = FORMS[form](B, L), marginal_kernel(L)
        assert_allclose(model.marginals, K.diagonal().real)
        log_prob = np.linalg.slogdet(L[:3, :3])[1] - np.linalg.slogdet(L + np.eye(n))[1]
        assert model.log_prob([[0, 1, 2]]) == pytest.approx(log_prob)
        rest = L[2:, 2:] - np.outer(L[2:, 0], L[0, 2:]) / L[0, 0]
        assert_allclose(model.given([0], [1]).K[2:, 2:], marginal_kernel(rest), atol=1e-10)
        pairs = (np.outer(L.diagonal(), L.diagonal()) - L * L.T).real
        assert_allclose(model.given_size(2).marginals, 2 * pairs.sum(axis=0) / pairs.sum())
        first = L.diagonal().argmax()
        assert model.greedy_map(2).tolist() == [first, pairs[first].argmax()]
        error = model.sample(50, rng=0).to_indicator().sum() / 50 - K.trace().real
        assert abs(error) < 4 * (K.trace().real / 50) ** 0.5


@pytest.mark.parametrize("n", [LARGEST_IN_ONE_PIECE + extra for extra in range(3)])
def test_definiteness_in_one_piece_or_two(n):
    A = rotation(n) * np.linspace(1, 2, n) @ rotation(n).T
    assert is_definite(A, 1, -0.999) and not is_definite(A, 1, -1.001)
    assert is_definite(A, -1, 2.001) and not is_definite(A, -1, 1.999)
    scale = 1 - np.linalg.eigvalsh(A / np.sqrt(np.outer(A.diagonal(), A.diagonal())))[0]
    assert is_definite(A, 1, 0, 1.001 * scale) and not is_definite(A, 1, 0, 0.999 * scale)


def test_a_tie_does_not_part_the_rows_of_a_complex_item():
    L = np.array([[2, 1.9j, 0.1], [-1.9j, 2, 0], [0.1, 0, 2]])
    for order in [0, 1, 2], [1, 0, 2], [2, 1, 0]:
        chosen = DPP(L=L[np.ix_(order, order)], items=order).greedy_map(2)
        assert 2 in chosen


@pytest.mark.parametrize("n_items", [MAX_ALIAS_ITEMS, MAX_ALIAS_ITEMS + 1])
def test_the_largest_table_to_draw_from(n_items):
    model = DPP(L=random_kernel(n_items, np.random.default_rng(0)))
    method = "table" if n_items <= MAX_ALIAS_ITEMS else "auto"
    assert ("table" in model._law.plan.methods) == (method == "table")
    draws = model.sample(10_000, rng=0, method=method).to_indicator()
    assert_allclose(draws.mean(axis=0), marginal_kernel(model.L).diagonal(), atol=0.02)


@pytest.mark.parametrize("extra", [-1, 1])
def test_links_in_one_tile_or_more(extra):
    n = kernel.ROWS_IN_A_TILE + extra
    B = np.random.default_rng(0).standard_normal((n, 3))
    B[::2, 0] = B[1::2, 1:] = 0
    law = DPP(features=B)._law
    expected = np.sort(np.abs(np.triu(marginal_kernel(B @ B.T), 1)), axis=None)[-200:]
    for way in kernel.Kernel, type(law):
        assert_allclose(np.sort(np.abs(way.strong_links(law, np.ones(n), 200)[2]))[-200:], expected)
        assert way.components(law, 1e-9).tolist() == [i % 2 for i in range(n)]


@pytest.mark.parametrize("extra", [0, 1])
def test_leaders_by_sorting_or_by_partition(extra):
    values = np.random.default_rng(0).integers(1, 30, largest._FEW_TO_SORT + extra).astype(float)
    assert largest.largest(values, 9, 0).tolist() == np.argsort(-values, kind="stable")[:9].tolist()


def test_greedy_with_and_without_room_for_its_columns(monkeypatch):
    model = DPP(features=np.random.default_rng(0).standard_normal((40, 3)), diagonal=0.5)
    expected = DPP(L=model.L).greedy_map(12).tolist()
    monkeypatch.setattr(conditioning, "GREEDY_ENTRIES", 40 * 11)
    assert model.greedy_map(11).tolist() == expected[:11]
    assert model.greedy_map(12).tolist() == expected


@pytest.mark.parametrize("name", ["L", "K"])
def test_past_the_limit_of_eigenvectors_the_other_calls_work(name, monkeypatch):
    monkeypatch.setattr(_checks, "MOST_DOUBLES", 3 * 400**2)
    model = DPP(**{name: random_kernel(400, np.random.default_rng(0)) / 200})
    assert np.isfinite(model.log_prob(model.given(exclude=[0]).sample(5))).all()
    assert len(model.sample(2000)) == 2000
    assert model.size_distribution() @ np.arange(401) == pytest.approx(model.expected_size)
    with pytest.raises(ValueError, match=r"eigenvectors.* is limited to"):
        model.given_size(3)


@pytest.mark.parametrize(
    ("name", "call", "limit"),
    [
        *[(name, lambda model: model.log_prob([[0]]), limits.MAX_GIVEN_ITEMS) for name in "LK"],
        *[(name, lambda model: model.given([0]), limits.MAX_GIVEN_ITEMS) for name in "LK"],
        ("L", lambda model: model.marginals, limits.MAX_GIVEN_ITEMS),
        ("L", lambda model: model.sample(), limits.MAX_GIVEN_ITEMS),
        ("L", lambda model: model.sample(method="spectral"), limits.MAX_DECOMPOSED_ITEMS),
    ],
)
def test_a_call_needs_no_more_matrices_than_fit_at_its_limit(name, call, limit):
    matrix = random_kernel(600, np.random.default_rng(0)) / 100
    tracemalloc.start()
    call(DPP(**{name: matrix}))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak / matrix.nbytes < 2**30 / limit**2


def factor(n_items, rank, span=1):
    """The diagonal of its kernel spans this factor, and the eigenvalues are below 1."""
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((n_items, rank)) / np.sqrt(10 * n_items)
    return rows * np.geomspace(1, span**-0.5, n_items)[:, None]


@pytest.mark.parametrize("n_items", [decompose.FEWEST_ROWS_TO_PIVOT + step for step in (-1, 0)])
@pytest.mark.parametrize("rank", [6, 49, 52])
def test_a_graded_kernel_keeps_its_rank_and_its_small_items(n_items, rank):
    B = factor(n_items, rank, 1e16)
    B[5] = 0
    ours, theirs = (model.given_size(rank) for model in (DPP(L=B @ B.T), DPP(features=B)))
    assert_allclose(ours.marginals, theirs.marginals, rtol=1e-6)
    with pytest.raises(ValueError, match="rank"):
        DPP(L=B @ B.T).given_size(rank + 1)


@pytest.mark.parametrize("name", ["L", "K"])
@pytest.mark.parametrize("rounded", [np.float32, lambda matrix: matrix.round(8)])
def test_a_repair_has_a_limit_and_keeps_within_it(name, rounded, monkeypatch):
    B = factor(400, 360)
    matrix = rounded(B @ B.T)
    tracemalloc.start()
    model = DPP(**{name: matrix})
    peak = tracemalloc.get_traced_memory()[1] + matrix.nbytes
    tracemalloc.stop()
    assert peak / (8 * matrix.size) < limits.MATRICES_TO_DECOMPOSE
    assert_allclose(getattr(model, name), matrix, atol=1e-6)
    assert np.linalg.matrix_rank(getattr(model, name)) == 360
    monkeypatch.setattr(validation, "MAX_DECOMPOSED_ITEMS", 399)
    with pytest.raises(ValueError, match=f"rounded {name} is limited to 399"):
        DPP(**{name: matrix})


@pytest.mark.parametrize(
    ("name", "span", "call"),
    [
        ("L", 1, lambda model: model.given([0])),
        ("K", 1, lambda model: model.given([0])),
        ("L", 1e10, lambda model: model.given_size(3)),
    ],
)
def test_the_limit_for_a_singular_kernel_falls_as_its_rank_rises(name, span, call, monkeypatch):
    monkeypatch.setattr(_checks, "MOST_DOUBLES", 5 * 400**2)
    low, high = (factor(400, rank, span) for rank in (20, 360))
    assert np.isfinite(call(DPP(**{name: low @ low.T})).marginals).all()
    with pytest.raises(ValueError, match="to fit in 8 GiB"):
        call(DPP(**{name: high @ high.T}))
