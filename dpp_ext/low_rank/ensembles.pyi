from typing import Any

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

class Ensembles:
    n_items: int
    _B: _Floats
    _d: _Floats
    _odds: _Floats | None
    _nodes: NDArray[Any]
    def __init__(self, B: _Floats, d: _Floats, odds: _Floats | None = None) -> None: ...
    def log_dets(self, nodes: NDArray[Any]) -> NDArray[Any]: ...
    def gradient(self, weights: NDArray[Any]) -> tuple[_Floats, _Floats, _Floats]: ...
