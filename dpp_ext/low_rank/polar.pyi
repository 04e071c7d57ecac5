import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

class Polar:
    B: _Floats
    t: _Floats
    d: _Floats
    floors: _Floats
    least: _Floats
    def __init__(self, n: int, rank: int) -> None: ...
    def unfold(self, flat: _Floats) -> float: ...
    def pull_back(self, flat: _Floats, in_B: _Floats, in_d: _Floats) -> None: ...
