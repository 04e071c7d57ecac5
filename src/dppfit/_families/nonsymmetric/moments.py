"""A kernel from the moments of a table, which is exact if the table is.

Let z_i be item i's indicator less its mean, over its standard deviation s_i, and let R be K with
each entry over √(s_i s_j) and a diagonal of zeros. Then the mean of Π z over a set A is det R_A. So
a pair gives the product R_ij R_ji. Once the links of one root item are fixed, which loses nothing,
its triple with i and j gives a quadratic for R_ij. The other sets choose between the two solutions,
as in the principal minor assignment of Griffin and Tsatsomeros (2006).
"""

from __future__ import annotations

import itertools

import numpy as np

from dppfit._typing import FloatArray

# Partial solutions that are kept at each step.
BEAM = 32


def _standard_moments(table: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """For every set, in the table's order; and the items' means and standard deviations."""
    moments, n_items = table / table.sum(), len(table).bit_length() - 1
    means = np.array([moments.reshape(-1, 2, 2**i)[:, 1].sum() for i in range(n_items)])
    spreads = np.sqrt((means * (1 - means)).clip(1e-12))
    for i, (mean, spread) in enumerate(zip(means, spreads, strict=True)):
        moments = [[1, 1], [-mean / spread, (1 - mean) / spread]] @ moments.reshape(-1, 2, 2**i)
    return moments.ravel(), means, spreads


def marginal_kernel(table: FloatArray, attempt: int) -> FloatArray:
    """K, which noise may leave invalid. Each attempt has another root, the best linked first."""
    moments, means, spreads = _standard_moments(table)
    bits = 2 ** np.arange(n := len(means))
    products = -moments[bits | bits[:, None]] * (1 - np.eye(n))
    sizes = np.sqrt(np.abs(products)) + 1e-9
    root = np.argsort(-np.log(sizes + 0.1 * sizes.mean()).sum(axis=1), kind="stable")[attempt % n]
    others = [int(i) for i in np.argsort(-sizes[root], kind="stable") if i != root]
    beam = np.zeros((1, n, n))
    beam[0, root, others] = sizes[root, others]
    beam[0, others, root] = np.copysign(sizes, products)[root, others]
    misfits = np.zeros(1)
    for place, j in enumerate(others):
        for count, i in enumerate(others[:place]):
            # The cycles through the root, i and j, each way round, have a known sum and product.
            one_way, other_way = (beam[0, root, a] * beam[0, b, root] for a, b in ((i, j), (j, i)))
            half = moments[bits[root] | bits[i] | bits[j]] / 2
            product = one_way * other_way * products[i, j]
            gap = np.sqrt(max(half**2 - product, 0))
            larger = np.copysign(max(abs(half) + gap, np.sqrt(abs(product)), 1e-300), half)
            cycles = np.repeat(
                [[larger, product / larger], [product / larger, larger]], len(beam), 0
            )
            # The first choice only tells K from its transpose.
            beam = np.concatenate([beam, beam])[: 1 if place == 1 else None]
            links = cycles[: len(beam)] / [one_way, other_way]
            beam[:, i, j], beam[:, j, i] = links.clip(-10, 10).T
            misfits = np.tile(misfits, 2)[: len(beam)]
            for size in range(1, min(count + 1, 2) + 1):
                rest = itertools.combinations([root, *others[:count]], size)
                sets = np.array([(*some, i, j) for some in rest])
                minors = np.linalg.det(beam[:, sets[:, :, None], sets[:, None]])
                misfits += ((minors - moments[bits[sets].sum(axis=1)]) ** 2).sum(axis=1)
            kept = np.argsort(misfits, kind="stable")[:BEAM]
            beam, misfits = beam[kept], misfits[kept]
    return np.asarray(beam[0] * np.sqrt(np.outer(spreads, spreads)) + np.diag(means))
