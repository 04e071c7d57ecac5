"""Type aliases shared by the whole package."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

FloatArray: TypeAlias = NDArray[np.float64]
BoolArray: TypeAlias = NDArray[np.bool_]
# Rows of a kernel.
Positions: TypeAlias = NDArray[np.intp]
# Packed sets: where each one ends, and their members.
Ends: TypeAlias = NDArray[np.int64]
Members: TypeAlias = NDArray[np.int32]
Seed: TypeAlias = (
    "int | Sequence[int] | np.random.SeedSequence | np.random.BitGenerator"
    " | np.random.Generator | None"
)
