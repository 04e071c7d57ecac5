import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]
_Complex = NDArray[np.complex128]

class Circles:
    nodes: _Complex
    def __init__(
        self, cumulants: _Floats, first: float, step: float, sizes: NDArray[np.intp], n_items: int
    ) -> None: ...
    def logs(self, log_dets: _Complex) -> _Floats: ...
    def pull_back(self, weights: _Floats) -> _Complex: ...
