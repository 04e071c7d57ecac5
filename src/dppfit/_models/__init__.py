"""DPPs, and every question one asks of them.

`DPP` deals in labels and checks its arguments. Behind it a `Kernel` deals in row numbers, with
one subclass for each way of holding the matrix.
"""

from dppfit._models.distribution import Distribution
from dppfit._models.dpp import DPP
from dppfit._models.similarity import nearest_kernel

__all__ = ["DPP", "Distribution", "nearest_kernel"]
