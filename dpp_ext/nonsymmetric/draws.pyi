import numpy as np
from numpy.typing import NDArray

from dpp_ext.sampling.drawing import Sampler

def chances_in_turn(K: NDArray[np.float64], level: float) -> NDArray[np.float64]: ...

class DenseSampler(Sampler):
    def __init__(self, K: NDArray[np.float64], nonempty: bool = False) -> None: ...

class FactoredSampler(Sampler):
    def __init__(
        self,
        rows: NDArray[np.float64],
        core: NDArray[np.float64],
        odds: NDArray[np.float64],
        nonempty_chance: float = 0,
    ) -> None: ...
