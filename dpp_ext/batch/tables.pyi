from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

MAX_ITEMS: int

def fit_in_lanes(
    tables: NDArray[np.float64],
    K: NDArray[np.float64],
    outcomes: NDArray[np.void],
    search: bool,
    max_iter: int,
    effort: float,
    seed: int,
    condition: int = 0,
    start: NDArray[np.float64] | None = None,
    start_is_marginal: bool = False,
    report: Callable[[int, float], object] | None = None,
) -> None: ...
