from collections.abc import Callable, Iterable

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

class SizeFilter(Sampler):
    def __init__(self, inner: Sampler, size: int) -> None: ...

class MixtureSampler(Sampler):
    def __init__(self, parts: Iterable[Sampler], weights: ArrayLike) -> None: ...

class PinnedSampler(Sampler):
    def __init__(self, inner: Sampler, free: ArrayLike, forced: ArrayLike) -> None: ...

class CallbackSampler(Sampler):
    def __init__(self, function: Callable[[list[int]], ArrayLike], room: int) -> None: ...
