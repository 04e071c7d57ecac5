import numpy as np
from numpy.typing import NDArray

def newton_steps(
    information: NDArray[np.float64], slopes: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]: ...
