"""What the data say about a fit's uncertainty, and about the model itself."""

from dppfit._inference.comparison import Comparison
from dppfit._inference.errors import covariance, std_errors, table_std_errors
from dppfit._inference.fitted import Fitted
from dppfit._inference.goodness import GoodnessOfFit, goodness_of_fit
from dppfit._inference.intervals import intervals, table_intervals

__all__ = [
    "Comparison",
    "Fitted",
    "GoodnessOfFit",
    "covariance",
    "goodness_of_fit",
    "intervals",
    "std_errors",
    "table_intervals",
    "table_std_errors",
]
