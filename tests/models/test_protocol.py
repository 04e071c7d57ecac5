"""A kernel that supplies only what the protocol asks for answers every question."""

import brute_force
import numpy as np
from models.checks import assert_answers_everything
from models.zoo import SIZES, N
from numpy.testing import assert_allclose

from dppfit import DPP
from dppfit._data import Items
from dppfit._kernels.kernel import Kernel
from dppfit._kernels.saved import Saved
from dppfit._sampling import Method, methods


class Plain(Kernel):
    """From any L with positive minors, symmetric or not."""

    def __init__(self, L):
        self.n_items, self.matrix, self.minors = len(L), L, brute_force.minors(L)

    def K_on(self, rows):
        return brute_force.marginal_kernel(self.matrix)[np.ix_(rows, rows)]

    def L_on(self, rows):
        return self.matrix[np.ix_(rows, rows)]

    def conditioned(self, include, free):
        block = self.L_on(np.concatenate([include, free]))
        return Plain(np.linalg.inv(np.linalg.inv(block)[len(include) :, len(include) :]))

    def scaled(self, log_scale):
        return Plain(self.matrix * np.exp(log_scale))

    def log_probs(self, indptr, indices, threads):
        masks = [(2**items).sum() for items in np.split(indices, indptr[1:-1])]
        return np.log(self.minors[masks]) + self.log_empty()

    def log_empty(self):
        return -np.log(self.minors.sum())

    def find_marginals(self):
        return brute_force.marginal_kernel(self.matrix).diagonal()

    def size_range(self):
        return 0, self.n_items

    def size_distribution(self):
        return np.bincount(SIZES[: len(self.minors)], self.minors) / self.minors.sum()

    def methods(self, nonempty=False):
        weights = self.minors * (SIZES[: len(self.minors)] >= nonempty)
        return [Method("plain", *methods.by_table(self.n_items, lambda: weights)[0][1:])]

    def saved(self):
        return Saved("plain", {"L": self.matrix})


def test_a_kernel_with_no_spectrum_answers_every_question():
    rng = np.random.default_rng(0)
    skew = rng.standard_normal((N, N))
    L = brute_force.random_kernel(N, rng) + skew - skew.T
    model = DPP._from_kernel(Plain(L), Items.coerce(N))
    assert_answers_everything(model, brute_force.minors(L))
    assert_allclose(model.rescale(2).expected_size, 2)
    assert model.is_irreducible()
