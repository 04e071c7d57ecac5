"""The benchmarks' fixtures, and the table of ratios that `pytest bench` prints."""

import os
import statistics
import time
from pathlib import Path

import pytest
from threadpoolctl import threadpool_limits

LONGEST_REPEATED_SECONDS = 1
ROWS = []
FIGURES = []


def pytest_addoption(parser):
    parser.addoption("--seed", type=int, default=0, help="seed for the random cases")
    parser.addoption(
        "--data", type=Path, default=os.environ.get("DPPFIT_DATA"), help="folder of public data"
    )


@pytest.fixture(autouse=True, scope="session")
def one_blas_thread():
    import scipy.linalg  # noqa: F401  (loaded first, so that its BLAS is limited too)

    with threadpool_limits(1):
        yield


@pytest.fixture
def seed(request):
    return request.config.getoption("--seed")


@pytest.fixture
def data_folder(request):
    folder = request.config.getoption("--data")
    if folder is None:
        pytest.skip("needs --data FOLDER; see docs/performance.md")
    return folder


def plan(call, seconds):
    """Call once, and return the result, its time, and the calls a round and rounds that fit."""
    start = time.perf_counter()
    result = call()
    once = time.perf_counter() - start
    calls = max(1, int(0.005 / once))
    return result, once, calls, min(30, int(seconds / (once * calls)))


def median_time(call, seconds):
    result, once, calls, rounds = plan(call, seconds)
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        for _ in range(calls):
            call()
        times.append((time.perf_counter() - start) / calls)
    return result, statistics.median(times or [once])


@pytest.fixture
def race(benchmark):
    """Time `ours` beside `yardstick`, add a row to the table, and return both results.

    `per` gives how many units of work each does, where they differ. `peers` maps further names
    to `(call, units)`.
    """

    def run(label, ours, yardstick, *, goal=1, per=(1, 1), peers=None, seconds=0.3):
        expected, yardstick_time = median_time(yardstick, seconds)
        result, _, calls, rounds = plan(ours, seconds)
        benchmark.pedantic(ours, iterations=calls, rounds=max(rounds, 1))
        our_time = benchmark.stats.stats.median
        # A shared machine has slow spells, which should not fall on one side alone.
        for _ in range(2 if our_time + yardstick_time < LONGEST_REPEATED_SECONDS else 0):
            yardstick_time = min(yardstick_time, median_time(yardstick, seconds / 2)[1])
            our_time = min(our_time, median_time(ours, seconds / 2)[1])
        our_time /= per[0]
        others = ", ".join(
            f"{median_time(call, seconds)[1] / units / our_time:.1f}x {name}"
            for name, (call, units) in (peers or {}).items()
        )
        ROWS.append((label, our_time, yardstick_time / per[1], goal, others))
        return result, expected

    return run


@pytest.fixture
def record():
    """Add a measured figure that is not a ratio of times."""
    return lambda label, figure, goal="": FIGURES.append((label, figure, goal))


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def pytest_terminal_summary(terminalreporter):
    write = terminalreporter.write_line
    if ROWS:
        write("\n| work | dppfit | yardstick | ratio | goal | also |\n|---|---|---|---|---|---|")
    for label, ours, theirs, goal, others in ROWS:
        ratio = f"{theirs / ours:.3g}" if theirs < 1000 * ours else f"{theirs / ours:.0f}"
        verdict = " (short)" if theirs / ours < goal else ""
        times = f"{duration(ours)} | {duration(theirs)}"
        write(f"| {label} | {times} | {ratio}{verdict} | {goal:g} | {others} |")
    if FIGURES:
        write("\n| measure | figure | goal |\n|---|---|---|")
    for label, figure, goal in FIGURES:
        write(f"| {label} | {figure} | {goal} |")
