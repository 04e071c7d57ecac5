import numpy as np
from numpy.typing import NDArray

def canonical_signs(K: NDArray[np.float64]) -> NDArray[np.float64]: ...
