"""A long study on two worker processes, beside one."""

import contextlib
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from cases import random_kernel
from numpy.testing import assert_array_equal

import dppfit


@contextlib.contextmanager
def processes(count):
    with ProcessPoolExecutor(count, multiprocessing.get_context("spawn")) as pool:
        yield pool


@contextlib.contextmanager
def dask(count):
    distributed = pytest.importorskip("distributed")
    with distributed.Client(
        n_workers=count,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        set_as_default=False,
    ) as client:
        yield client.get_executor()


@pytest.mark.parametrize("start", [processes, dask])
def test_two_workers(race, seed, start):
    model = dppfit.DPP(L=random_kernel(5, np.random.default_rng(seed)))

    def study(executor, replicates=3000):
        return dppfit.simulate(model, [1000, 30_000], replicates, rng=seed, executor=executor)

    with start(1) as one, start(2) as two:
        # Workers import the library on their first task.
        study(one, 8), study(two, 300)
        label = f"simulate on two workers against one, {start.__name__}"
        ours, theirs = race(label, lambda: study(two), lambda: study(one), goal=1.7)
    assert_array_equal(ours.estimates, theirs.estimates)
