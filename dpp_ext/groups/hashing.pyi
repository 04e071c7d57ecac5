import numpy as np
from numpy.typing import NDArray

def hash_rows(*tables: NDArray[np.float64]) -> NDArray[np.uint64]: ...
