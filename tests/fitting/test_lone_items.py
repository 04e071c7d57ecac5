"""Independent items beside others that repel strongly."""

import numpy as np
import pytest
from scipy.linalg import block_diag

import dppfit
from dppfit import DPP
from dppfit._families.sizes import read_sizes
from dppfit._fitting.options import FitOptions
from dppfit._fitting.problem import Problem


def beside_a_projection(chances, seed=0, rank=6):
    rng = np.random.default_rng(seed)
    ends = np.eye(rank + 1)[rng.permuted(np.tile(np.arange(rank + 1), (32, 1)), axis=1)[:, :2]]
    basis = np.linalg.qr((ends[:, 0] - ends[:, 1])[:, 1:])[0]
    truth = DPP(K=block_diag(basis @ basis.T, np.diag(chances)))
    return truth, truth.sample(8000, rng=rng)


@pytest.mark.parametrize("nonempty", [False, True])
@pytest.mark.parametrize("chances", [[], [0.5] * 12, [1, 1, 1], [0.995, 0.3, 0.02, 0]])
def test_lone_items_do_not_change_what_the_sizes_show(chances, nonempty):
    sizes = read_sizes(Problem(beside_a_projection(chances)[1], FitOptions(nonempty=nonempty)))
    assert sizes.show_a_projection and sizes.rank == 6


def test_a_few_items_that_repel_do_not_speak_for_many_lone_ones():
    sizes = read_sizes(Problem(beside_a_projection([0.5] * 24, rank=2)[1], FitOptions()))
    assert not sizes.show_strong_repulsion


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("chance", [0.5, 1])
def test_a_fit_beside_lone_items_beats_the_truth_and_keeps_the_ranks_in_order(chance, seed):
    truth, samples = beside_a_projection([chance] * 4, seed)
    exact, higher = (dppfit.fit(samples, rank=rank).log_likelihood for rank in (6, 7))
    assert higher >= exact > truth.log_prob(samples).mean()
