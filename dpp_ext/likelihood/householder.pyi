import numpy as np
from numpy.typing import NDArray

def log_dets(
    features: NDArray[np.float64],
    diagonal: NDArray[np.float64],
    starts: NDArray[np.int64],
    ends: NDArray[np.int64],
    indices: NDArray[np.int32],
) -> NDArray[np.float64]: ...
def absorb(
    columns: NDArray[np.float64], row: NDArray[np.float64], own: float
) -> tuple[int, float, NDArray[np.float64]]: ...
