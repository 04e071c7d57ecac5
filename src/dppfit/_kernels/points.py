"""Kernels for people who have points or similarities."""

from __future__ import annotations

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from dppfit._checks import check_kernel_name, finite_number, require_finite
from dppfit._kernels import validation
from dppfit._kernels.dense import EnsembleKernel
from dppfit._kernels.features import FeatureKernel
from dppfit._kernels.kernel import Kernel
from dppfit._kernels.limits import MAX_DENSE_ITEMS, check_trace
from dppfit._linalg import decompose
from dppfit._linalg.real_form import complex_form
from dppfit._typing import FloatArray

ROWS_FOR_A_BANDWIDTH = 300
# Squared distances from inner products lose this factor of accuracy at most.
FARTHEST_SQUARED = 1e3


def nearest_kernel(matrix: ArrayLike, kernel: Literal["L", "K"] = "L") -> FloatArray:
    """Repair a symmetric or Hermitian matrix: the nearest valid kernel in the Frobenius norm.

    Negative eigenvalues become 0, and for ``kernel="K"``, those above 1 become 1.

    Examples
    --------
    >>> dppfit.nearest_kernel([[1, 2], [2, 1]])
    array([[1.5, 1.5],
           [1.5, 1.5]])
    """
    check_kernel_name(kernel)
    matrix, is_complex = validation.real_kernel(matrix, "matrix")
    if is_complex:
        return complex_form(nearest_kernel(matrix, kernel))
    values, vectors = decompose.eigh(validation.square_matrix(matrix, "matrix")[0])
    factor = vectors * np.sqrt(
        np.maximum(np.minimum(values, 1.0) if kernel == "K" else values, 0.0)
    )
    return decompose.product(factor, factor.T)


def from_points(
    points: ArrayLike, similarity: str, bandwidth: float | None, quality: ArrayLike | None
) -> Kernel:
    if similarity not in ("rbf", "cosine"):
        raise ValueError(f'similarity must be "rbf" or "cosine", not {similarity!r}')
    X = validation.rows_of_items(points, "points")
    require_finite(X, "points")
    if not X.size:
        raise ValueError(f"points must have a row and a column; got shape {X.shape}")
    qualities = _qualities(quality, len(X))
    if similarity == "rbf":
        return EnsembleKernel(_weighted(_rbf(X, bandwidth), qualities))
    if bandwidth is not None:
        raise TypeError('bandwidth= goes with similarity="rbf"')
    directions = decompose.unit_rows(X)
    lengths = np.sqrt(decompose.squared_rows(directions))
    if not lengths.all():
        raise ValueError(
            f"points[{lengths.argmin()}] is zero, so it has no cosine with any other; "
            'drop it, or use similarity="rbf"'
        )
    directions *= (qualities / lengths)[:, None]
    return FeatureKernel(directions, None)


def _qualities(quality: ArrayLike | None, n_items: int) -> FloatArray:
    qualities = validation.per_item(1 if quality is None else quality, "quality", n_items)
    with np.errstate(over="ignore"):
        check_trace(qualities**2)
    return qualities


def _weighted(S: FloatArray, qualities: FloatArray) -> FloatArray:
    if (qualities != 1).any():
        for rows in decompose.row_chunks(S):
            S[rows] *= np.outer(qualities[rows], qualities)
    return S


def _rbf(X: FloatArray, bandwidth: float | None) -> FloatArray:
    if len(X) > MAX_DENSE_ITEMS:
        raise ValueError(
            f"an RBF kernel on {len(X):,} points is past the limit of {MAX_DENSE_ITEMS:,}; use "
            'similarity="cosine", or DPP(features=...) with Nyström or random Fourier features'
        )
    if bandwidth is not None and not finite_number(bandwidth, "bandwidth") > 0:
        raise ValueError(f"bandwidth must be positive; got {bandwidth}")
    ordered = np.sort(X[_spread(len(X))], axis=0)
    X = X / 2 - ordered[len(ordered) // 2] / 2
    extent = float(np.abs(X).max()) or 1.0
    X /= extent
    width = _usual_bandwidth(X) if bandwidth is None else float(bandwidth) / 2 / extent
    X /= max(width, 1e-100)
    halves = decompose.squared_rows(X) / 2
    if halves.max() > FARTHEST_SQUARED:
        return _rbf_from_differences(X)
    S = decompose.product(X, X.T)
    halves = S.diagonal() / 2
    for rows in decompose.row_chunks(S):
        S[rows] -= halves[rows, None] + halves
        np.exp(S[rows], out=S[rows])
    return S


def _rbf_from_differences(X: FloatArray) -> FloatArray:
    from scipy.spatial.distance import cdist

    S = np.empty((len(X), len(X)))
    for rows in decompose.row_chunks(S):
        np.exp(-0.5 * cdist(X[rows], X, "sqeuclidean"), out=S[rows])
    return S


def _spread(n_items: int) -> slice:
    return slice(None, None, -(-n_items // ROWS_FOR_A_BANDWIDTH))


def _usual_bandwidth(X: FloatArray) -> float:
    """The lowest decile of the distances. The usual median leaves points in one or two dimensions
    a kernel of so low a rank that it cannot hold twenty of them."""
    from scipy.spatial.distance import pdist

    distances = pdist(X[_spread(len(X))])
    distances = distances[distances > 0]
    rank = len(distances) // 10
    return float(np.partition(distances, rank)[rank]) if len(distances) else 1.0
