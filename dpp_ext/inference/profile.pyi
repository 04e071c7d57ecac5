from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from dpp_ext.likelihood.observations import Prepared

class Surface:
    def __init__(
        self,
        prepared: Prepared,
        condition: int,
        frequencies: NDArray[np.float64],
        held: NDArray[np.bool_],
        report: Callable[[int, float], object] | None = None,
    ) -> None: ...
    def climb(self, K: NDArray[np.float64], seed: int, least: float = ...) -> float: ...
    def walk(
        self,
        K: NDArray[np.float64],
        top: float,
        i: int,
        j: int,
        side: int,
        allowed: float,
        guess: float,
        of_ensemble: bool,
        horizon: float,
    ) -> float: ...
