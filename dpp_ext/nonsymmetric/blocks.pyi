import numpy as np
from numpy.typing import NDArray

from dpp_ext.likelihood.observations import Prepared

LARGEST_SET: int
COLUMNS_IN_A_LINE: int

def add_sums(
    prepared: Prepared,
    matrix: tuple[NDArray[np.float64], ...],
    first: int,
    stop: int,
    gradient: tuple[NDArray[np.float64], ...],
) -> float: ...
def log_dets(
    prepared: Prepared, matrix: tuple[NDArray[np.float64], ...], first: int, stop: int
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]: ...
