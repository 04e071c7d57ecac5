from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

MAX_ITEMS: int

def best_signs(
    W: NDArray[np.float64], report: Callable[[int, float], object] | None = None
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]: ...
