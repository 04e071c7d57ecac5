import numpy as np
from numpy.typing import NDArray

from dpp_ext.likelihood.observations import Prepared

def covariance_root(
    prepared: Prepared,
    K: NDArray[np.float64],
    n_zeros: int,
    n_ones: int,
    condition: int,
    of_ensemble: bool,
) -> NDArray[np.float64]: ...
def table_variances(
    tables: NDArray[np.float64],
    K: NDArray[np.float64],
    n_zeros: NDArray[np.intc],
    n_ones: NDArray[np.intc],
    condition: int,
    of_ensemble: bool,
) -> NDArray[np.float64]: ...
