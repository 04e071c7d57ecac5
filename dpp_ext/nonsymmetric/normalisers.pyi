import numpy as np
from numpy.typing import NDArray

def log_normalisers(
    S: NDArray[np.float64], qualities: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]: ...
