"""The largest models that are accepted."""

from dpp_ext.linalg.symmetric import absolute_sum
from dppfit._checks import most_items
from dppfit._typing import FloatArray

# At each limit, the matrices named above it fill 8 GiB. Forming K or L takes one matrix.
MAX_DENSE_ITEMS = 30_000
# The caller's matrix, its copy, and half a matrix to check it.
MAX_GIVEN_ITEMS = 20_500
# The kernel, its eigenvectors, and two matrices for LAPACK. A repair needs as many.
MATRICES_TO_DECOMPOSE = 4.08
MAX_DECOMPOSED_ITEMS = most_items(MATRICES_TO_DECOMPOSE)
# Its real form has four times the entries, and the eigenvectors are made complex again.
MAX_COMPLEX_ITEMS = 5_000
# The trace of L, which keeps every eigenvalue and its reciprocal finite.
MAX_TRACE = 1e307


def check_dense_size(n_items: int, what: str, limit: int = MAX_DENSE_ITEMS) -> None:
    if n_items > limit:
        raise ValueError(
            f"{what} is {n_items:,} by {n_items:,}, and the limit is {limit:,} items; "
            "a DPP(features=...) samples and answers queries without forming it"
        )


def check_trace(*diagonals: FloatArray) -> None:
    if sum(map(absolute_sum, diagonals)) > MAX_TRACE:
        raise ValueError(f"the kernel's trace is past the limit of {MAX_TRACE:g}; scale it down")
