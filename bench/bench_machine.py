"""How much of the core the hottest kernels use, and whether calls leak."""

import resource
from pathlib import Path

import numpy as np
import pytest
from cases import random_kernel
from conftest import median_time

import dppfit


@pytest.fixture(scope="module")
def peak():
    """A large matrix product is as near to the core's peak as anything gets."""
    A = np.random.default_rng(0).random((1200, 1200))
    return 2 * len(A) ** 3 / median_time(lambda: A @ A, 1)[1]


def record_share(record, peak, label, operations, call):
    rate = operations / median_time(call, 0.5)[1]
    record(f"{label}: share of {peak / 1e9:.0f} GFLOP/s", f"{rate / peak:.0%}")


def random_sets(n_items, size, count, rng):
    sets = [rng.choice(n_items, size, replace=False) for _ in range(count)]
    return dppfit.Samples.from_sets(sets, n_items)


def test_tree(record, peak, seed):
    rng = np.random.default_rng(seed)
    likelihood = dppfit.Likelihood(dppfit.Samples.from_table(rng.random(2**20)), 1)
    L = random_kernel(20, rng)
    # A node of n rows: its Schur complement, lift and sum, and 26 for a division and a logarithm.
    operations = sum(2 ** (20 - n) * (3.5 * n * (n - 1) + n + 26) for n in range(1, 21))
    record_share(record, peak, "tree, N = 20", operations, lambda: likelihood.gradient(L))


@pytest.mark.parametrize("size", [8, 30])
def test_lanes(record, peak, seed, size):
    rng = np.random.default_rng(seed)
    likelihood = dppfit.Likelihood(random_sets(100, size, 20_000, rng), 1)
    L = random_kernel(100, rng)
    operations = 20_000 * (size**3 + 2 * size**2 + 4 * size + 22)
    record_share(record, peak, f"lanes, sets of {size}", operations, lambda: likelihood.gradient(L))


@pytest.mark.parametrize("size", [10, 60])
def test_low_rank(record, peak, seed, size):
    rng = np.random.default_rng(seed)
    likelihood = dppfit.Likelihood(random_sets(2000, size, 20_000, rng), threads=1)
    B, d = rng.standard_normal((2000, 20)), rng.random(2000) + 0.1
    small, large = sorted([size, 20])
    operations = 20_000 * (3 * small**2 * large + small**3 + 2 * size * 20)
    label = f"rank 20, sets of {size}"
    record_share(
        record,
        peak,
        label,
        operations,
        lambda: likelihood.value_and_gradient(features=B, diagonal=d),
    )


def test_a_million_calls(record, seed):
    L, rng = np.eye(3) + 1, np.random.default_rng(seed)
    model = dppfit.DPP(L=L)
    samples = model.sample(500, rng=rng)
    table, likelihood = dppfit.Samples.from_table(samples.to_table()), dppfit.Likelihood(samples)

    def resident_after(rounds):
        for _ in range(rounds):
            model.sample(rng=rng)
            likelihood.value_and_gradient(L)
            dppfit.fit(table, "newton", start=L)
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()

    before = resident_after(10_000)
    growth = resident_after(10**6) - before
    record("growth after a million draws, gradients and fits", f"{growth / 1024:.0f} KiB")
