"""DPPs, and every question one asks of them.

`DPP` deals in labels and checks its arguments. Behind it a `Kernel` deals in row numbers, with
one subclass for each way of holding the matrix.
"""

from dppfit._kernels.points import nearest_kernel
from dppfit._models.distribution import Distribution
from dppfit._models.dpp import DPP

__all__ = ["DPP", "Distribution", "nearest_kernel"]
