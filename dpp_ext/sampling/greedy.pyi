import numpy as np
from numpy.typing import ArrayLike, NDArray

def choose(
    rows: NDArray[np.float64], are_features: bool, diagonal: ArrayLike, most: int, floor: float
) -> list[int] | None: ...
