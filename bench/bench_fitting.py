import itertools
import time
import tracemalloc

import baseline
import numpy as np
import pytest
from cases import REGISTRIES, random_kernel, random_tables, read_registry
from truths import FAMILIES, draw_case, million_draws_case

import dppfit

BEST_KNOWN = dict(zip(REGISTRIES, [-4.2800, -4.7437, -7.3046, -10.0083, -12.0481], strict=True))
N_KERNELS = 6


def timed(call):
    start = time.perf_counter()
    result = call()
    return result, time.perf_counter() - start


def random_batches(n_items, n_samples, n_tables, seed):
    rng = np.random.default_rng(seed)
    kernels = [random_kernel(n_items, rng) for _ in range(N_KERNELS)]
    return [(L, random_tables(L, n_samples, n_tables, rng)) for L in kernels]


@pytest.mark.parametrize("n_items", [3, 4, 6, 10])
def test_one_newton_fit(race, seed, n_items):
    cases = random_batches(n_items, 30_000, 1, seed)

    def ours():
        return [
            dppfit.fit(
                dppfit.Samples.from_table(table), "newton", start=L, threads=1
            ).log_likelihood
            for L, (table,) in cases
        ]

    def theirs():
        return [baseline.newton(baseline.Likelihood.from_table(t), L)[1] for L, (t,) in cases]

    label = f'one `fit(…, "newton")`, N = {n_items}'
    found, expected = race(label, ours, theirs, goal=30, per=(N_KERNELS, N_KERNELS))
    # Two local methods may pick different maxima, a fraction of a nat apart in all.
    assert np.median(np.subtract(found, expected)) > -1e-5


@pytest.mark.parametrize("method", ["newton", "mle"])
@pytest.mark.parametrize("n_samples", [1000, 30_000])
@pytest.mark.parametrize(
    ("n_items", "n_tables"), [(3, 500), (4, 200), (5, 80), (6, 30), (7, 10), (8, 4), (10, 1)]
)
def test_fit_many(race, seed, n_items, n_tables, n_samples, method):
    cases = random_batches(n_items, n_samples, n_tables, seed)

    def ours():
        return [
            dppfit.fit_many(t, method, start=L if method == "newton" else None, threads=1)
            for L, t in cases
        ]

    found, expected = race(
        f"`fit_many`, {method}, N = {n_items}, n = {n_samples:,}, each table",
        ours,
        lambda: [baseline.newton_batched(tables, L)[1] for L, tables in cases],
        goal=20 if method == "newton" else 1,
        per=(N_KERNELS * n_tables,) * 2,
    )
    assert np.median([batch.log_likelihood for batch in found] - np.array(expected)) > -1e-7


@pytest.mark.parametrize(("method", "n_tables"), [("newton", 20_000), ("mle", 1000)])
def test_fit_many_on_two_threads(race, seed, method, n_tables):
    L, tables = random_batches(5, 3000, n_tables, seed)[0]
    race(
        f"`fit_many`, {method}: two threads against one",
        lambda: dppfit.fit_many(tables, method, start=L, threads=2),
        lambda: dppfit.fit_many(tables, method, start=L, threads=1),
        goal=1.8,
        seconds=1.5,
    )


def test_one_large_fit_on_two_threads(race, seed):
    rng = np.random.default_rng(seed)
    truth = dppfit.DPP(L=random_kernel(41, rng)).rescale(10)
    samples = truth.sample(20_000, rng=rng)
    race(
        "one local fit, N = 41, 20,000 sets: two threads against one",
        lambda: dppfit.fit(samples, "newton", start=truth, threads=2),
        lambda: dppfit.fit(samples, "newton", start=truth, threads=1),
    )


def test_memory_of_a_million_tables(record, seed):
    rng = np.random.default_rng(seed)
    L = random_kernel(3, rng)
    tables = random_tables(L, 3000, 10**6, rng)
    tracemalloc.start()
    batch = dppfit.fit_many(tables, "newton", start=L)
    arrays = [tables, batch.L, batch.K, batch.log_likelihood, batch.converged]
    peak = tracemalloc.get_traced_memory()[1] + tables.nbytes
    tracemalloc.stop()
    ratio = peak / sum(array.nbytes for array in arrays)
    record("a million tables at N = 3: peak memory over input and output", f"{ratio:.2f}", "2")


@pytest.mark.parametrize("n_items", range(3, 13))
def test_search_quality(record, seed, n_items):
    rng = np.random.default_rng([seed, n_items])
    n_cases, n_long = (500, 200) if n_items <= 7 else (200, 50) if n_items <= 10 else (50, 20)
    for n_samples in 1000, 30_000:
        kernels = [random_kernel(n_items, rng) for _ in range(n_cases)]
        tables = np.vstack([random_tables(L, n_samples, 1, rng) for L in kernels])
        found = dppfit.fit_many(tables).log_likelihood + 0.01 / n_samples
        from_truth = [
            dppfit.fit(dppfit.Samples.from_table(table), "newton", start=L).log_likelihood
            for L, table in zip(kernels, tables, strict=True)
        ]
        longer = dppfit.fit_many(tables[:n_long], effort=10, rng=rng).log_likelihood
        record(
            f"N = {n_items}, n = {n_samples:,}: as good as a climb from the truth / as a search "
            "ten times as long",
            f"{np.sum(found >= from_truth)} of {n_cases} / "
            f"{np.sum(found[:n_long] >= longer)} of {n_long}",
            "99% / 95%",
        )


@pytest.mark.parametrize("n_items", [3, 5, 7, 10, 14, 20, 40, 100, 300])
def test_known_truths(record, seed, n_items):
    sizes = [10**3, 10**4, 10**6] if n_items <= 16 else [10**3, 10**4]
    cells = list(itertools.product(FAMILIES, sizes, [False, True]))
    misses = []
    for family, n_samples, nonempty in cells:
        case = draw_case(family, n_items, n_samples, nonempty=nonempty, seed=seed)
        excess = case.excess(dppfit.fit(case.samples, nonempty=nonempty, threads=1))
        if excess < 0:
            misses.append(f"; {family}, n = {n_samples:,}{', nonempty' * nonempty}: {excess:.0f}")
    record(
        f"full fits, N = {n_items}: at least as likely as the truth",
        f"{len(cells) - len(misses)} of {len(cells)}{''.join(misses)}",
        "99%",
    )


def test_a_million_sets(record):
    case = million_draws_case()
    result, seconds = timed(lambda: dppfit.fit(case.samples, threads=1))
    figure = f"{case.excess(result):+.0f} in {seconds:.1f} s"
    record("N = 24, a million sets: nats above the truth", figure, "0")


@pytest.mark.parametrize("n_samples", [1000, 30_000])
@pytest.mark.parametrize(("n_items", "n_tables"), [(7, 12), (9, 6), (12, 2)])
def test_given_size(race, seed, n_items, n_tables, n_samples):
    rng = np.random.default_rng([seed, n_items])
    tables = [
        random_tables(random_kernel(n_items, rng), n_samples, 1, rng) for _ in range(n_tables)
    ]
    data = [dppfit.Samples.from_table(table) for (table,) in tables]
    race(
        f"`fit`, N = {n_items}, n = {n_samples:,}: `given_size` against the plain fit",
        lambda: [dppfit.fit(samples, given_size=True, threads=1) for samples in data],
        lambda: [dppfit.fit(samples, threads=1) for samples in data],
        goal=1 / 3,
        per=(n_tables, n_tables),
    )


@pytest.mark.parametrize("n_items", [14, 24])
def test_one_search_on_two_threads(race, seed, n_items):
    samples = draw_case("wishart", n_items, 2000, seed=seed).samples
    race(
        f"one search, N = {n_items}, 2,000 sets: two threads against one",
        lambda: dppfit.fit(samples, threads=2),
        lambda: dppfit.fit(samples, threads=1),
        goal=1.5,
    )


def test_registries(record, seed, data_folder):
    ratios = []
    for name, best in BEST_KNOWN.items():
        sets, n_items = read_registry(data_folder, name)
        result, ours = timed(lambda: dppfit.fit(sets, threads=1))  # noqa: B023
        theirs = baseline.Likelihood(sets, n_items)
        start = baseline.wishart_start(n_items, np.random.default_rng(seed))
        em = timed(lambda: baseline.em(theirs, start))[1]  # noqa: B023
        lbfgs = timed(lambda: baseline.lbfgs(theirs, start, goal=best - 2e-4))[1]  # noqa: B023
        ratios.append([em / ours, lbfgs / ours])
        record(f"`fit` on {name}", f"{result.log_likelihood:.5f} in {ours:.2f} s", f"{best:.4f}")
    em, lbfgs = np.exp(np.log(ratios).mean(axis=0))
    record("registries: times as fast as EM / as L-BFGS", f"{em:.1f} / {lbfgs:.1f}", "4 / 10")


def test_nottingham(record, seed, data_folder):
    samples = dppfit.read_samples(data_folder / "nottingham_train.txt", blank="empty")
    default, seconds = timed(lambda: dppfit.fit(samples))
    others = [dppfit.fit(samples, rng=[seed, other]).log_likelihood for other in range(10)]
    record("`fit` on Nottingham", f"{default.log_likelihood:.4f} in {seconds:.1f} s", "-7.9148")
    record("the same, ten other seeds", f"{min(others):.4f} to {max(others):.4f}", "-7.9148")


@pytest.mark.parametrize("n_items", [30, 100, 300, 1000])
def test_growth_with_the_number_of_items(record, seed, n_items):
    rng = np.random.default_rng(seed)
    truth = dppfit.DPP(L=random_kernel(n_items, rng)).rescale(10)
    samples = truth.sample(20_000, rng=rng)
    result, seconds = timed(lambda: dppfit.fit(samples, threads=1))
    assert result.log_likelihood > truth.log_prob(samples).mean()
    record(
        f"`fit`, N = {n_items:,}, 20,000 sets of mean size 10",
        f"{seconds:.1f} s, {result.n_local_fits} local fits, {result.n_iter:,} steps, "
        + ("converged" if result.converged else "not converged"),
    )
