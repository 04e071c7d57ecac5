import numpy as np
from numpy.typing import NDArray

from dpp_ext.likelihood.observations import Prepared

def count_in_tables(
    tables: NDArray[np.float64], blocks: NDArray[np.intp]
) -> NDArray[np.float64]: ...
def count_in_sets(prepared: Prepared, blocks: NDArray[np.intp]) -> NDArray[np.float64]: ...
