import numpy as np
from numpy.typing import NDArray

def choose(
    rows: NDArray[np.float64],
    are_features: bool,
    diagonal: NDArray[np.float64],
    most: int,
    floor: float,
) -> list[int] | None: ...
