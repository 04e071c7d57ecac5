from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from dpp_ext.likelihood.observations import Prepared

MAX_ITEMS: dict[str, int]

class Estimator:
    def __init__(
        self,
        method: str,
        start: NDArray[np.float64] | None,
        max_iter: int,
        step_size: float,
        seed: int,
    ) -> None: ...
    def fit(
        self, prepared: Prepared, report: Callable[[int, float], object] | None = None
    ) -> tuple[NDArray[np.float64], NDArray[np.float64], tuple[float, int, int, int, int]]: ...
    def fit_tables(
        self,
        tables: NDArray[np.float64],
        first: int,
        outcomes: NDArray[np.void],
        report: Callable[[int, float], object] | None = None,
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]: ...
