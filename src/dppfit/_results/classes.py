"""What a summary says of hidden classes."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from dppfit._estimation import family_of
from dppfit._fitting.protocols import Model
from dppfit._fitting.scoring import mean_log_likelihood
from dppfit._inference import Fitted
from dppfit._results.report import Table, counted, label_text
from dppfit._runtime.wording import option
from dppfit._typing import FloatArray

N_CLASSES = 8
N_ITEMS = 3


def describe_classes(fitted: Fitted, unlinked: Model) -> Iterator[str | Table]:
    """`unlinked` is the same classes with S = I, and no shrinkage."""
    samples, options, estimate = fitted
    linked, bare = (
        family_of(one).count_parameters(samples, one) for one in (options, options._replace(rank=0))
    )
    if n_links := linked - bare:
        unlinked = fitted.unlinked(estimate.shrinkage) if estimate.shrinkage else unlinked
        gain = estimate.outcome.value - mean_log_likelihood(unlinked, samples, options.condition)
        yield (
            f"The similarity adds {gain:z.4f} nats to the same classes with {option('rank', 0)}, "
            f"before any correction for its {counted(n_links, 'parameter')}."
        )
    parts, labels = fitted.parts, samples.items
    shares = np.array([part.share for part in parts])
    mixes = np.array([part.dpp.marginals / part.dpp.expected_size for part in parts])
    rows = [
        [
            str(number),
            ", ".join(label_text(labels[row]) for row in _typical(mixes[number], shares @ mixes)),
            f"{shares[number]:.1%}",
            f"{parts[number].sizes @ np.arange(len(parts[number].sizes)):.2f}",
        ]
        for number in np.argsort(-shares, kind="stable")[:N_CLASSES]
    ]
    title = "Classes" if len(rows) == len(parts) else f"The largest of {len(parts)} classes"
    yield Table(title, ["class", "typical items", "sets", "mean size"], rows, n_text_columns=2)


def _typical(own: FloatArray, overall: FloatArray) -> list[int]:
    """The items that add most to the divergence of a class's mix of items from that of all."""
    terms = own * np.log((own + 1e-300) / (overall + 1e-300))
    return [int(row) for row in np.argsort(-terms, kind="stable")[:N_ITEMS] if terms[row] > 0]
