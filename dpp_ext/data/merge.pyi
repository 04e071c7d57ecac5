import numpy as np
from numpy.typing import NDArray

def merge_equal_sets(
    indptr: NDArray[np.int64], indices: NDArray[np.int32], weights: NDArray[np.float64] | None
) -> tuple[NDArray[np.int64], NDArray[np.uint64], NDArray[np.float64]]: ...
