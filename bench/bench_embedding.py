"""One embedded call, beside its share of a batch from Python that uses the same method."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from cases import random_kernel, random_tables

import dpp_ext
import dppfit
from dpp_ext.sampling.samplers import SequentialSampler

# At most 1.2 times the cost.
GOAL = round(1 / 1.2, 2)


@pytest.fixture(scope="module")
def loops(tmp_path_factory):
    import importlib

    from Cython.Build import cythonize
    from setuptools import Extension, setup

    folder, include = tmp_path_factory.mktemp("loops"), [dpp_ext.get_include()]
    shutil.copy(Path(__file__).with_name("embedded_loops.pyx"), folder)
    extension = Extension("embedded_loops", ["embedded_loops.pyx"], include_dirs=include)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        modules = cythonize(extension, include_path=include, quiet=True)
        setup(ext_modules=modules, script_args=["-q", "build_ext", "--inplace"])
        patch.syspath_prepend(folder)
        return importlib.import_module("embedded_loops")


@pytest.mark.parametrize(("n_items", "count"), [(5, 200_000), (53, 5000)])
def test_prepared_draws(race, loops, seed, n_items, count):
    rng = np.random.default_rng(seed)
    model = dppfit.DPP(L=random_kernel(n_items, rng)).rescale(n_items**0.5)
    size, _ = race(
        f"embedded draw, N = {n_items}",
        lambda: loops.draw("draw", model.K, count, rng.bit_generator),
        lambda: model.sample(count, rng=rng, threads=1),
        goal=GOAL,
        per=(count, count),
    )
    assert size == pytest.approx(model.expected_size, rel=0.02)


@pytest.mark.parametrize("name", ["sample_unchecked", "sample"])
@pytest.mark.parametrize(("n_items", "count"), [(5, 50_000), (53, 2000)])
def test_draws_with_no_set_up(race, loops, seed, name, n_items, count):
    """A batch checks its kernel once, so `sample` is shown with no goal."""
    rng = np.random.default_rng(seed)
    model = dppfit.DPP(L=random_kernel(n_items, rng))
    batch = SequentialSampler(model.K)
    size, _ = race(
        f"embedded {name}, N = {n_items}",
        lambda: loops.draw(name, model.K, count, rng.bit_generator),
        lambda: batch.draw_many(count, rng.bit_generator, model.expected_size),
        goal=GOAL if name == "sample_unchecked" else 0,
        per=(count, count),
    )
    assert size == pytest.approx(model.expected_size, rel=0.02)


@pytest.mark.parametrize(("method", "count"), [("newton", 1000), ("mle", 200)])
def test_fits(race, loops, seed, method, count):
    rng = np.random.default_rng(seed)
    tables = random_tables(random_kernel(5, rng), 10_000, count, rng)
    K, batch = race(
        f"embedded fit, {method}, N = 5",
        lambda: loops.fit(tables, 5, method == "newton"),
        lambda: dppfit.fit_many(tables, method, threads=1),
        goal=GOAL,
        per=(count, count),
    )
    np.testing.assert_allclose(K, batch.K, atol=1e-12)
