import numpy as np
from numpy.typing import NDArray

def symmetrized(matrix: NDArray[np.float64]) -> tuple[NDArray[np.float64], float]: ...
