import numpy as np
from numpy.typing import NDArray

from dpp_ext.likelihood.observations import Prepared

def padded_classes(n_classes: int) -> int: ...
def add_class_sums(
    prepared: Prepared,
    scores: NDArray[np.float64],
    first: int,
    stop: int,
    counts: NDArray[np.float64],
) -> float: ...
