"""The fit with neither classes nor covariates, from which those families take a start."""

from __future__ import annotations

from dppfit._data import Samples
from dppfit._families import full, independent, low_rank
from dppfit._fitting.options import FitOptions
from dppfit._fitting.problem import Problem
from dppfit._fitting.protocols import Family
from dppfit._fitting.scoring import mean_log_likelihood
from dppfit._models import DPP

# The share of the effort that goes to a search which only proposes a similarity.
PROPOSAL_EFFORT = 0.1
# In total nats for each parameter of the similarity: more than a longer search would gain.
CLEAR_LEAD = 0.5

_FAMILIES: tuple[Family, ...] = (independent, low_rank, full)


def plain_family(options: FitOptions) -> Family:
    return next(family for family in _FAMILIES if family.accepts(options))


def plain_fit(problem: Problem, samples: Samples, seed: int, share: float = PROPOSAL_EFFORT) -> DPP:
    """With the problem's other options, and this share of its effort."""
    options = problem.options.starting_at(None)
    options = options._replace(
        classes=None, covariates=False, effort=options.effort * share, seed=seed
    )
    found = plain_family(options).fit(
        Problem(samples, options, problem.threads, is_draft=share < 1)
    )
    model = found.to_model(samples._items)
    assert isinstance(model, DPP)
    return model


def plain_rival(problem: Problem, value: float, n_links: int) -> DPP:
    """On the seen items. So that a larger family never fits worse, it gets its whole search
    unless it is clearly below that family's best `value`."""
    samples, seed = problem.seen_samples, problem.options.seed
    model = plain_fit(problem, samples, seed)
    lead = (value - mean_log_likelihood(model, samples, problem.condition)) * samples.n_samples
    return plain_fit(problem, samples, seed, 1) if lead < CLEAR_LEAD * n_links else model
