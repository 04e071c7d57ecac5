import numpy as np
from numpy.typing import NDArray

from dpp_ext.likelihood.observations import Prepared

def matrix_log_dets(
    prepared: Prepared, matrix: NDArray[np.float64], first: int, stop: int, out: NDArray[np.float64]
) -> None: ...
def feature_log_dets(
    prepared: Prepared,
    B: NDArray[np.float64],
    diagonal: NDArray[np.float64],
    first: int,
    stop: int,
    out: NDArray[np.float64],
) -> None: ...
def add_feature_sums(
    prepared: Prepared,
    B: NDArray[np.float64],
    rank: int,
    diagonal: NDArray[np.float64],
    first: int,
    stop: int,
    B_gradient: NDArray[np.float64],
    diagonal_gradient: NDArray[np.float64],
) -> float: ...
