"""What `fit` and `fit_many` return."""

from dppfit._results.batch import BatchResult
from dppfit._results.single import FitResult

__all__ = ["BatchResult", "FitResult"]
