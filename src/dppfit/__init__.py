"""Exact sampling and maximum-likelihood fitting of determinantal point processes."""

from dppfit._data import Samples, read_samples
from dppfit._evaluate import Evaluation, evaluate
from dppfit._fit import ConvergenceWarning, fit
from dppfit._fit_many import fit_many
from dppfit._likelihood import Likelihood, principal_inverses, principal_minors
from dppfit._models import DPP, Distribution, nearest_kernel
from dppfit._results import BatchResult, FitResult

__all__ = [
    "DPP",
    "BatchResult",
    "ConvergenceWarning",
    "Distribution",
    "Evaluation",
    "FitResult",
    "Likelihood",
    "Samples",
    "evaluate",
    "fit",
    "fit_many",
    "nearest_kernel",
    "principal_inverses",
    "principal_minors",
    "read_samples",
]
