import numpy as np
from numpy.typing import NDArray

def flip_signs(weights: NDArray[np.float64], sweeps: float, seed: int) -> NDArray[np.float64]: ...
