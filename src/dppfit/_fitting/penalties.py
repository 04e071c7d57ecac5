"""Shrinkage: a pull towards independent items, and a prior that leaves every item possible."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dppfit._typing import FloatArray

# The prior is worth as many sets as hold this much of a typical item,
PRIOR_COUNT = 1
# but no more than this share of the data, so that the marginals stay about as seen.
LARGEST_PRIOR_SHARE = 0.05


class Shrinkage(NamedTuple):
    """Weights in the mean log-likelihood: of the links, and of log Kᵢᵢ and log (1 − Kᵢᵢ).

    The prior is centred on the mean frequency, and so leaves the mean size as it was seen.
    """

    links: float
    present: float
    absent: float

    @staticmethod
    def of(amount: float, frequencies: FloatArray, n_samples: float) -> Shrinkage:
        cells = n_samples * len(frequencies)
        typical = (cells * float(frequencies.mean()) + 0.5) / (cells + 1)
        n_sets = PRIOR_COUNT / min(typical, 1 - typical)
        share = min(n_sets, max(LARGEST_PRIOR_SHARE * n_samples, 1)) / n_samples
        return Shrinkage(amount / n_samples, share * typical, share * (1 - typical))

    @property
    def weights(self) -> tuple[float, float, float]:
        return self

    def smoothed(self, frequencies: FloatArray) -> FloatArray:
        return (frequencies + self.present) / (1 + self.present + self.absent)

    def term(
        self, shared: FloatArray, own: FloatArray, rank: int
    ) -> tuple[float, FloatArray, FloatArray]:
        """In O(N): Lᵢᵢ stands for an item's odds, and links are averaged over directions."""
        odds = shared + own + 1e-300
        shares = shared / odds
        crowding = shares @ shares
        # (zᵢ·zⱼ)⁴ averages 3 |zᵢ|⁴ |zⱼ|⁴ / (r (r + 2)).
        weight = self.links * 1.5 / (rank * (rank + 2))
        strength = self.present + self.absent
        prior = self.present * np.log(odds).sum() - strength * np.log1p(odds).sum()
        in_odds = self.present / odds - strength / (1 + odds)
        in_shares = -4 * weight * crowding * shares / odds
        return (
            float(prior - weight * crowding**2),
            in_odds + in_shares * (1 - shares),
            in_odds - in_shares * shares,
        )
