"""Known kernels and data drawn from them: a good fit is at least as likely as the truth."""

import zlib
from dataclasses import dataclass
from functools import partial

import numpy as np

import dppfit

LARGEST_TABLE = 16


def wishart(n_items, rng):
    """Many weak links of either sign. Sets hold about ten items at most, on average."""
    factor = rng.standard_normal((n_items, n_items))
    model = dppfit.DPP(L=factor @ factor.T / n_items + rng.uniform(0.05, 0.5) * np.eye(n_items))
    return model.rescale(min(model.expected_size, 10)), None


def rbf(n_items, rng):
    """Random points in a square, which repel their neighbours."""
    points = rng.random((n_items, 2))
    squares = ((points[:, None] - points) ** 2).sum(axis=2)
    bandwidth = rng.uniform(0.6, 1.5) / np.sqrt(n_items)
    model = dppfit.DPP(L=np.exp(-squares / (2 * bandwidth**2)) + 1e-3 * np.eye(n_items))
    return model.rescale(min(rng.uniform(0.15, 0.35) * n_items, 12)), None


def planted(n_items, rng, scale, rank=None):
    """A low rank whose eigenvalues of L are near `scale`; at 10,000 it is nearly a projection."""
    rank = rank or int(np.clip(round(n_items / rng.uniform(3, 6)), 2, 10))
    features = rng.standard_normal((n_items, rank)) * np.sqrt(scale / n_items)
    diagonal = np.full(n_items, 0.001 if scale < 1e4 else 0)
    return dppfit.DPP(features=features, diagonal=diagonal), rank


def groups_of(n_items, rng):
    """Two to six items in each, but for the last."""
    ends = np.cumsum(rng.integers(2, 7, n_items))
    return np.split(rng.permutation(n_items), ends[ends < n_items])


def blocks(n_items, rng):
    """Groups that are independent of each other."""
    L = np.zeros((n_items, n_items))
    for group in groups_of(n_items, rng):
        L[np.ix_(group, group)] = wishart(len(group), rng)[0].L
    model = dppfit.DPP(L=L)
    return model.rescale(min(model.expected_size, 10)), None


def exclusive(n_items, rng):
    """Groups from which a set never holds two items."""
    groups = groups_of(n_items, rng)
    features = np.zeros((n_items, len(groups)))
    for column, group in enumerate(groups):
        features[group, column] = np.sqrt(rng.uniform(0.2, 1.5, len(group)))
    model = dppfit.DPP(features=features)
    return model.rescale(min(model.expected_size, 10)), len(groups)


def rare(n_items, rng):
    """A Wishart kernel whose items' odds spread over a factor of a thousand."""
    quality = np.sqrt(10 ** rng.uniform(-3, 0, n_items))
    quality /= quality.max()
    return dppfit.DPP(L=2 * quality[:, None] * wishart(n_items, rng)[0].L * quality), None


# Each returns a model, and its rank if it is a diagonal plus a low rank.
FAMILIES = {
    "wishart": wishart,
    "rbf": rbf,
    "weak": partial(planted, scale=1),
    "strong": partial(planted, scale=30),
    "projection": partial(planted, scale=1e4),
    "blocks": blocks,
    "exclusive": exclusive,
    "rare": rare,
}
LOW_RANK_FAMILIES = ["weak", "strong", "projection", "exclusive"]


@dataclass(frozen=True)
class Case:
    truth: dppfit.DPP
    samples: dppfit.Samples
    nonempty: bool = False
    rank: int | None = None

    def excess(self, result):
        """The fit's total log-likelihood less the truth's, in nats."""
        law = self.truth.given_nonempty() if self.nonempty else self.truth
        return self.samples.n_samples * result.log_likelihood - law.log_prob(self.samples).sum()


def draw_case(family, n_items, n_samples, *, nonempty=False, seed=0):
    """The truth depends on the family, the number of items and the seed alone."""
    rng = np.random.default_rng([seed, zlib.crc32(family.encode()), n_items])
    truth, rank = FAMILIES[family](n_items, rng)
    if n_items <= LARGEST_TABLE:
        chances = np.maximum(truth.probabilities(), 0)
        chances[0] *= not nonempty
        samples = dppfit.Samples.from_table(rng.multinomial(n_samples, chances / chances.sum()))
    else:
        samples = (truth.given_nonempty() if nonempty else truth).sample(n_samples, rng=rng)
    return Case(truth, samples, nonempty, rank)


def planted_case(n_items, rank, scale, n_samples, seed=0):
    rng = np.random.default_rng(seed)
    truth, _ = planted(n_items, rng, scale, rank)
    return Case(truth, truth.sample(n_samples, rng=rng), rank=rank)


def million_draws_case(n_items=24, seed=24):
    """So many sets that every sign is firm, and a wrong one costs hundreds of nats."""
    rng = np.random.default_rng(seed)
    factor = rng.standard_normal((n_items, n_items))
    truth = dppfit.DPP(L=(factor @ factor.T / n_items + 0.1 * np.eye(n_items)) / 2)
    return Case(truth, truth.sample(10**6, rng=rng))
