"""The independent items that a fit is compared with."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from dppfit._diagnostics import independent_model, item_frequencies
from dppfit._estimation.structured import with_prior_singles
from dppfit._fitting.scoring import count_empty
from dppfit._models import DPP

if TYPE_CHECKING:
    from dppfit._results.single import FitResult


def independent_rival(result: FitResult, nonempty: bool) -> DPP:
    """Fitted to the same sets with the same shrinkage; with `nonempty`, to those not empty."""
    samples = with_prior_singles(result._samples) if result.shrinkage else result._samples
    frequencies = item_frequencies(samples)
    n_nonempty = samples.n_samples - count_empty(samples)
    if nonempty and n_nonempty:
        frequencies = np.minimum(frequencies * (samples.n_samples / n_nonempty), 1)
    return independent_model(frequencies, samples._items, nonempty or result.nonempty)
