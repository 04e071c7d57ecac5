from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

class Sampler:
    def draw_one(self, bit_generator: np.random.BitGenerator) -> NDArray[np.int64]: ...
    def draw_many(
        self,
        n: int,
        bit_generator: np.random.BitGenerator,
        mean_size: float = 0,
        report: Callable[[int, float], object] | None = None,
    ) -> tuple[NDArray[np.int64], NDArray[np.int32]]: ...

class TableSampler(Sampler):
    def __init__(self, table: ArrayLike) -> None: ...

class SequentialSampler(Sampler):
    def __init__(self, K: NDArray[np.float64], nonempty: bool = False) -> None: ...

class Eigenvectors:
    def __init__(self, vectors: NDArray[np.float64]) -> None: ...

class CoinRow:
    def __init__(self, chances: NDArray[np.float64], nonempty: bool = False) -> None: ...

class SpectralSampler(Sampler):
    def __init__(self, vectors: Eigenvectors, row: CoinRow) -> None: ...

class FixedSizeSampler(Sampler):
    def __init__(self, vectors: Eigenvectors, chances: NDArray[np.float64]) -> None: ...

class PairSampler(Sampler):
    def __init__(self, row: CoinRow, partners: ArrayLike, stays: NDArray[np.float64]) -> None: ...

class SizeFilter(Sampler):
    def __init__(self, inner: Sampler, size: int) -> None: ...

class PinnedSampler(Sampler):
    def __init__(self, inner: Sampler, free: ArrayLike, forced: ArrayLike) -> None: ...
