"""Other ways to write one kernel. For any diagonal D, the matrix DSD⁻¹ has the minors of S."""

from __future__ import annotations

import numpy as np

from dppfit._typing import FloatArray

SWEEPS = 30


def balanced(S: FloatArray) -> FloatArray:
    """The form in which each row is about as long as its column (Osborne 1960)."""
    squares, weights = S * S * (1 - np.eye(len(S))), np.ones(len(S))
    floor = 1e-4 * np.sqrt(squares * squares.T).mean() + 1e-300
    for _ in range(SWEEPS):
        across, down = weights * (squares @ (1 / weights)), (weights @ squares) / weights
        weights *= ((down + floor) / (across + floor)).clip(1e-8, 1e8) ** 0.25
    roots = np.sqrt(weights)
    return np.asarray(S * roots[:, None] / roots)


def semidefinite_form(S: FloatArray) -> FloatArray:
    """The form whose symmetric part is semidefinite, or as nearly so as a descent finds."""
    if np.linalg.eigvalsh(S + S.T)[0] > -1e-9:
        return S
    from scipy.optimize import minimize

    S = balanced(S)

    def form(logs: FloatArray) -> FloatArray:
        return np.asarray(S * np.exp(logs[:, None] - logs))

    def shortfall(logs: FloatArray) -> tuple[float, FloatArray]:
        M = form(logs)
        values, vectors = np.linalg.eigh(M + M.T)
        terms = (vectors * values.clip(max=0)) @ vectors.T * M
        return float(terms.sum()), 2 * (terms.sum(axis=1) - terms.sum(axis=0))

    start, bounds = np.zeros(len(S)), [(-8, 8)] * len(S)
    found = minimize(shortfall, start, jac=True, bounds=bounds, tol=1e-14, options={"maxiter": 200})
    return form(found.x)


def skew_factor(B: FloatArray, core: FloatArray, count: int) -> FloatArray:
    """[U V], with `count` orthogonal columns in each, where UVᵀ − VUᵀ is nearest to B core Bᵀ."""
    Q, R = np.linalg.qr(B)
    values, vectors = np.linalg.eigh(1j * (R @ core @ R.T))
    kept = min(count, len(values) // 2)
    Z = np.zeros((len(B), count), complex)
    Z[:, :kept] = Q @ (vectors * np.sqrt(2 * values.clip(0)))[:, ::-1][:, :kept]
    return np.hstack([Z.imag, Z.real])
