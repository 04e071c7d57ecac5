import numpy as np
from numpy.typing import NDArray

from dpp_ext.likelihood.observations import Prepared

_Floats = NDArray[np.float64]

class Moments:
    def __init__(self, sets: Prepared, pairs: _Floats, scales: _Floats) -> None: ...

class Misfit:
    def __init__(self, moments: Moments, rank: int, weight: float) -> None: ...
    def evaluate(self, B: _Floats) -> float: ...
