"""Statistics of data beside a model, with nothing N by N."""

from dppfit._diagnostics.attraction import attracting_pair, size_dispersion
from dppfit._diagnostics.counts import (
    commonest,
    count_empty,
    item_frequencies,
    on_rows,
    pair_counts,
    size_frequencies,
)
from dppfit._diagnostics.pairs import strongest_repulsions

__all__ = [
    "attracting_pair",
    "commonest",
    "count_empty",
    "item_frequencies",
    "on_rows",
    "pair_counts",
    "size_dispersion",
    "size_frequencies",
    "strongest_repulsions",
]
