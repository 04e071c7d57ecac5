from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

_Floats: TypeAlias = NDArray[np.float64]

DETERMINANT: int
LANES: int

def logistic(
    log_odds: _Floats, weights: _Floats | None = None
) -> tuple[_Floats, _Floats, _Floats]: ...
def regression(
    columns: _Floats, coefficients: _Floats, first: int, stop: int, weights: _Floats | None = None
) -> tuple[float, _Floats, _Floats]: ...

class Groups:
    def __init__(
        self, lengths: ArrayLike, sizes: ArrayLike, weights: ArrayLike, condition: int
    ) -> None: ...
    def independent(
        self, log_odds: _Floats, directions: _Floats
    ) -> tuple[_Floats, _Floats, _Floats]: ...
    def with_points(
        self, log_odds: _Floats, points: _Floats, bandwidth: float, strength: float
    ) -> tuple[_Floats, _Floats, float, float]: ...
    def with_matrix(
        self, log_odds: _Floats, packed: _Floats, keeps: bool
    ) -> tuple[_Floats, _Floats, _Floats]: ...
