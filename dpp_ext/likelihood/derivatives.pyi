from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpp_ext.likelihood.observations import Prepared

class Evaluation:
    def __init__(
        self,
        prepared: Prepared,
        order: int,
        L: NDArray[np.float64],
        V: NDArray[np.float64] | None = None,
    ) -> None: ...
    @property
    def n_sums(self) -> int: ...
    def add(self, first: int, stop: int) -> NDArray[np.float64]: ...
    def finish(self, totals: NDArray[np.float64]) -> tuple[float, Any, Any]: ...
