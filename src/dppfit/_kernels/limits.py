"""The largest models that are accepted."""

from dpp_ext.linalg.symmetric import absolute_sum
from dppfit._typing import FloatArray

# 7 GB a matrix; beyond it, LAPACK's 32-bit workspace sizes overflow.
MAX_DENSE_ITEMS = 30_000
# The trace of L, which keeps every eigenvalue and its reciprocal finite.
MAX_TRACE = 1e307


def check_dense_size(n_items: int, what: str) -> None:
    if n_items > MAX_DENSE_ITEMS:
        raise ValueError(
            f"{what} is {n_items:,} by {n_items:,}, and the limit is {MAX_DENSE_ITEMS:,} items; "
            "a DPP(features=...) samples and answers queries without forming it"
        )


def check_trace(*diagonals: FloatArray) -> None:
    if sum(map(absolute_sum, diagonals)) > MAX_TRACE:
        raise ValueError(f"the kernel's trace is past the limit of {MAX_TRACE:g}; scale it down")
