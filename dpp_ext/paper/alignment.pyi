from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

MAX_ITEMS: int

def best_signs(
    L: NDArray[np.float64],
    R: NDArray[np.float64],
    report: Callable[[int, float], object] | None = None,
) -> tuple[NDArray[np.float64], NDArray[np.float64], bool]: ...
