import numpy as np
from numpy.typing import NDArray

def all_inverses(matrix: NDArray[np.float64]) -> NDArray[np.float64]: ...
