import numpy as np
from numpy.typing import NDArray

def distribution(
    chances: NDArray[np.float64], complements: NDArray[np.float64]
) -> NDArray[np.float64]: ...
def partial(
    chances: NDArray[np.float64], complements: NDArray[np.float64], most: int
) -> NDArray[np.float64]: ...
def shift_for_mean(log_odds: NDArray[np.float64], mean: float) -> float: ...
