from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

LARGEST_SLOPE: float
RADIAL_DAMPING: float

def climb(
    function: Callable[[NDArray[np.float64]], float],
    precondition: Callable[[NDArray[np.float64]], object],
    x: NDArray[np.float64],
    max_iter: int,
    tolerance: float,
) -> tuple[float, int, bool]: ...
def canonical_signs(K: NDArray[np.float64]) -> NDArray[np.float64]: ...
