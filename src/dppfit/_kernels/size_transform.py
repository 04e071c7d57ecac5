"""The size of a draw from K = diag(p) + CC*, without its N eigenvalues.

The generating function E z^|Y| = det(I + (z − 1)K) takes Nr² steps by Woodbury's identity. The
size stays within a few standard deviations of its mean, so a few dozen points on the unit circle
give its distribution, to an absolute accuracy of about 1e-14.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dppfit._linalg.decompose import product, row_chunks
from dppfit._typing import FloatArray

# Chances below exp(-NEGLIGIBLE) are dropped.
NEGLIGIBLE = 42


class Point(NamedTuple):
    """The generating function at z = exp(i angle), with D = I + (z − 1) diag(p)."""

    angle: float
    # Scaled for the inverse transform, in which the point also stands for its conjugate.
    value: complex
    inverse_diagonal: NDArray[np.complex128]
    # I + (z − 1) C* D⁻¹ C
    core: NDArray[np.complex128]


class SizeTransform:
    """With `columns` E, K is diag(p) + CEᵀ instead. The size is a sum of independent counts of up
    to `step`: 1 if K's eigenvalues are real, and 2 if L's have no negative real part."""

    def __init__(
        self,
        rows: FloatArray,
        chances: FloatArray,
        columns: FloatArray | None = None,
        step: int = 1,
    ) -> None:
        self._rows, self._chances, self._step = rows, chances, step
        self._columns = rows if columns is None else columns
        shared, gram = np.vecdot(self._columns, rows).real, product(self._columns.conj().T, rows)
        mean = float(chances.sum() + shared.sum())
        self.trace_of_square = float(chances @ (chances + 2 * shared) + (gram * gram.T).real.sum())
        self._variance = max(mean - self.trace_of_square, 0)
        # Bernstein's inequality. An odd count of points avoids z = −1, where D may be singular.
        least = NEGLIGIBLE * step / 3
        reach = least + math.sqrt(least**2 + 2 * NEGLIGIBLE * self._variance)
        self._sizes = np.arange(max(int(mean - reach), 0), min(int(mean + reach), len(rows)) + 1)
        self._n_points = len(self._sizes) | 1

    def _points(self) -> Iterator[Point]:
        rows, p = self._rows, self._chances
        for step in range(self._n_points // 2 + 1):
            angle = 2 * math.pi * step / self._n_points
            drop, rise = 2 * math.sin(angle / 2) ** 2, math.sin(angle)
            decay = min((1 - math.cos(j * angle)) / j**2 for j in range(1, self._step + 1))
            if self._variance * decay > NEGLIGIBLE:
                continue
            real, imaginary = 1 - drop * p, rise * p
            inverse = np.asarray(1 / (real + 1j * imaginary), np.complex128)
            parts = [_weighted_gram(rows, self._columns, w) for w in (inverse.real, inverse.imag)]
            core = np.eye(rows.shape[1]) + complex(-drop, rise) * (parts[0] + 1j * parts[1])
            phase, log_size = np.linalg.slogdet(core)
            log_size += np.log1p(-2 * drop * p * (1 - p)).sum() / 2
            value = phase * np.exp(log_size + 1j * np.arctan2(imaginary, real).sum())
            yield Point(angle, value * (2 if step else 1) / self._n_points, inverse, core)

    def distribution(self) -> FloatArray:
        """P(|Y| = k) for k = 0 … N."""
        terms = [(at.value * np.exp(-1j * at.angle * self._sizes)).real for at in self._points()]
        chances = np.zeros(len(self._rows) + 1)
        chances[self._sizes] = np.maximum(np.sum(terms, axis=0), 0)
        return chances

    def joint_marginals(self, size: int) -> FloatArray:
        """P(i ∈ Y and |Y| = size) for each item, for a size near the mean.

        Its generating function is that of the size, times the diagonal of zK (I + (z − 1)K)⁻¹.
        """
        rows, total = self._rows, np.zeros(len(self._rows))
        for angle, value, inverse, core in self._points():
            mixer = np.linalg.inv(core)
            parts = [_forms(rows, part, self._columns) for part in (mixer.real, mixer.imag)]
            forms = parts[0] + 1j * parts[1]
            diagonal = inverse * (self._chances + inverse * forms)
            total += (value * np.exp(1j * angle * (1 - size)) * diagonal).real
        return total


def _weighted_gram(rows: FloatArray, columns: FloatArray, weights: FloatArray) -> FloatArray:
    gram = np.zeros((rows.shape[1], rows.shape[1]), rows.dtype)
    for chunk in row_chunks(rows):
        gram += columns[chunk].conj().T @ (rows[chunk] * weights[chunk, None])
    return gram


def _forms(rows: FloatArray, matrix: ArrayLike, columns: FloatArray) -> FloatArray:
    mixer, forms = np.array(matrix, np.float64), np.zeros(len(rows), rows.dtype)
    for chunk in row_chunks(rows):
        forms[chunk] = np.einsum("ij,ij->i", rows[chunk] @ mixer, columns[chunk].conj())
    return forms
