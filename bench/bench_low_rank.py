"""Fits of a diagonal plus a low rank, against the kernels that made the data."""

import itertools
import time

import pytest
from truths import LOW_RANK_FAMILIES, draw_case, planted_case

import dppfit

# Items, rank, scale and sets.
PLANTED = [(100, 10, 30, 5000), (40, 8, 1e4, 5000), (60, 20, 1e4, 5000), (200, 8, 20, 10_000)]
SIZES = [1000, 3000, 10_000, 30_000, 100_000]


def timed_fit(samples, **options):
    start = time.perf_counter()
    result = dppfit.fit(samples, threads=1, **options)
    return result, time.perf_counter() - start


def excess(family, n_items, n_samples, nonempty, seed):
    case = draw_case(family, n_items, n_samples, nonempty=nonempty, seed=seed)
    return case.excess(dppfit.fit(case.samples, rank=case.rank, nonempty=nonempty))


@pytest.mark.parametrize("is_full", [False, True])
@pytest.mark.parametrize("planted", PLANTED, ids=str)
def test_planted(record, seed, planted, is_full):
    case = planted_case(*planted, seed)
    result, seconds = timed_fit(case.samples, rank=None if is_full else case.rank)
    record(
        f"planted {planted}, {'full' if is_full else 'with `rank`'}: nats above the truth",
        f"{case.excess(result):+.0f} in {seconds:.1f} s",
        "above 0",
    )


@pytest.mark.parametrize("family", LOW_RANK_FAMILIES)
def test_few_items(record, seed, family):
    cells = itertools.product([3, 4, 6, 9, 13, 16, 20], [1000, 30_000, 10**6], [False, True])
    wins = [excess(family, *cell, seed) >= 0 for cell in cells]
    record(f"`rank`, {family}, to 20 items: beats the truth", f"{sum(wins)} of {len(wins)}", "99%")


@pytest.mark.parametrize("n_items", [30, 50, 100, 300])
@pytest.mark.parametrize("family", LOW_RANK_FAMILIES)
def test_many_items(record, seed, family, n_items):
    cells = itertools.product(SIZES, [False, True])
    misses = sorted({n for n, nonempty in cells if excess(family, n_items, n, nonempty, seed) < 0})
    record(f"`rank`, {family}, N = {n_items}: each n that ends below the truth", misses or "none")


@pytest.mark.parametrize(
    ("n_items", "rank", "n_samples"), [(20, 4, 2000), (100, 10, 10_000), (1000, 10, 20_000)]
)
def test_time_of_a_fit(race, seed, n_items, rank, n_samples):
    samples = planted_case(n_items, rank, 1, n_samples, seed).samples
    race(
        f"rank {rank}, N = {n_items:,}, n = {n_samples:,}: `given_size` against a plain fit",
        lambda: dppfit.fit(samples, rank=rank, given_size=True, threads=1),
        lambda: dppfit.fit(samples, rank=rank, threads=1),
        goal=1 / 3,
    )


def test_restarts_on_two_threads(race, seed):
    samples = draw_case("wishart", 60, 5000, seed=seed).samples
    race(
        "rank 8, N = 60, `effort=3`: two threads against one",
        lambda: dppfit.fit(samples, rank=8, effort=3, threads=2),
        lambda: dppfit.fit(samples, rank=8, effort=3, threads=1),
        goal=1.5,
    )
