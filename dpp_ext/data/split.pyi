import numpy as np
from numpy.typing import NDArray

def split_unquoted(
    text: bytes, separator: int
) -> tuple[NDArray[np.int64], NDArray[np.int32], list[str]]: ...
