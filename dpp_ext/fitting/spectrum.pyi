import numpy as np
from numpy.typing import NDArray

def apply_sign_rule(kernels: NDArray[np.float64]) -> None: ...
