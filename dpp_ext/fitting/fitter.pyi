from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from dpp_ext.likelihood.observations import Prepared

MAX_ITEMS: int
DEFAULT_MAX_ITER: int
MAX_STEPS: int
ANY_SET: int
NONEMPTY: int
GIVEN_SIZE: int
OUTCOME: np.dtype[np.void]

class Fitter:
    def __init__(
        self,
        search: bool,
        max_iter: int,
        effort: float,
        seed: int,
        condition: int = 0,
        penalty: tuple[float, float, float] = (0, 0, 0),
        start: NDArray[np.float64] | None = None,
        start_is_marginal: bool = False,
    ) -> None: ...
    def fit(
        self,
        prepared: Prepared,
        report: Callable[[int, float], object] | None = None,
        n_chunks: int = 1,
        run_chunks: Callable[[Callable[[int], None], int], object] | None = None,
        n_threads: int = 1,
    ) -> tuple[
        NDArray[np.float64], tuple[float, int, int, int, int, int, int], NDArray[np.float64]
    ]: ...
    def fit_tables(
        self,
        tables: NDArray[np.float64],
        K: NDArray[np.float64],
        outcomes: NDArray[np.void],
        report: Callable[[int, float], object] | None = None,
    ) -> None: ...

def ensemble_kernels(K: NDArray[np.float64]) -> NDArray[np.float64]: ...
