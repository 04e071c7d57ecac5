"""Statistics of data beside a model, with nothing N by N."""

from dppfit._diagnostics.attraction import attracting_pair, size_dispersion
from dppfit._diagnostics.counts import commonest, item_frequencies, pair_counts, size_frequencies
from dppfit._diagnostics.independent import independent_log_likelihood, independent_model
from dppfit._diagnostics.pairs import (
    pair_chances,
    strongest_repulsions,
)

__all__ = [
    "attracting_pair",
    "commonest",
    "independent_log_likelihood",
    "independent_model",
    "item_frequencies",
    "pair_chances",
    "pair_counts",
    "size_dispersion",
    "size_frequencies",
    "strongest_repulsions",
]
