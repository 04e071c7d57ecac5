from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from dpp_ext.likelihood.observations import Prepared

MAX_WHOLE_ITEMS: int

def find_extents(
    prepared: Prepared,
    K: NDArray[np.float64],
    condition: int,
    of_ensemble: bool,
    may_be_unbounded: bool,
    allowed: NDArray[np.float64],
    contested: float,
    guesses: NDArray[np.float64],
    entries: NDArray[np.intp],
    report: Callable[..., object] | None = None,
) -> NDArray[np.float64]: ...
