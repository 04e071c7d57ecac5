"""The commands, and saved models, beside the script one would write. Imports are not timed."""

import contextlib
import io
import json
import os
import pickle

import baseline
import numpy as np
import pytest
from cases import catalogue, numpy_log_probs, random_kernel
from numpy.testing import assert_allclose, assert_array_equal

import dppfit
from dppfit._cli import main

SHAPES = [(5, 200), (31, 10_000), (101, 100_000)]


def run(*words):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert main([str(word) for word in words]) == 0
    return output.getvalue()


def read_sets(path):
    lines = (line.strip("{}\n") for line in path.read_text().splitlines())
    return [[int(item) for item in line.split(",")] if line else [] for line in lines]


def as_lines(sets):
    return "".join(f"{','.join(map(str, items)) or '{}'}\n" for items in sets)


@pytest.fixture
def files(tmp_path, seed, n_items, n_sets):
    """A saved model, and a file of its draws."""
    rng = np.random.default_rng(seed)
    model = dppfit.DPP(L=random_kernel(n_items, rng)).rescale(min(n_items / 3, 5))
    model.save(tmp_path / "model.npz")
    (tmp_path / "sets.csv").write_text(as_lines(model.sample(n_sets, rng=rng)))
    return tmp_path / "model.npz", tmp_path / "sets.csv"


@pytest.mark.parametrize(("n_items", "n_sets"), [(5, 200), (11, 10_000), (31, 100_000)])
def test_fit(race, seed, files, n_items, n_sets):
    def script():
        likelihood = baseline.Likelihood(read_sets(files[1]), n_items)
        start = baseline.wishart_start(n_items, np.random.default_rng(seed))
        return baseline.lbfgs(likelihood, start, max_steps=300)[1]

    output, value = race(
        f"`dppfit fit`, N = {n_items}, {n_sets:,} sets, against one climb by L-BFGS",
        lambda: run("fit", files[1], "--json", "--threads", 1),
        script,
    )
    assert json.loads(output)["log_likelihood"] > value - 1e-6


@pytest.mark.parametrize(("n_items", "n_sets"), SHAPES)
def test_sample(race, seed, files, n_items, n_sets):
    count = n_sets // 10

    def script():
        odds, vectors = np.linalg.eigh(np.load(files[0])["L"])
        chances, rng = odds / (1 + odds), np.random.default_rng(seed)
        return as_lines(baseline.sample(chances, vectors, rng).tolist() for _ in range(count))

    ours, theirs = race(
        f"`dppfit sample`, N = {n_items}, {count:,} sets",
        lambda: run("sample", files[0], "-n", count, "--threads", 1),
        script,
    )
    assert ours.count("\n") == theirs.count("\n")


@pytest.mark.parametrize(("n_items", "n_sets"), SHAPES)
def test_score(race, files, n_items, n_sets):
    def script():
        L, sets = np.load(files[0])["L"], read_sets(files[1])
        p = 1 - np.linalg.inv(L + np.eye(n_items)).diagonal()
        logs = numpy_log_probs(L, sets)
        gains = logs - numpy_log_probs(np.diag(p / (1 - p)), sets)
        return logs.mean(), gains.mean(), gains.std(ddof=1) / np.sqrt(n_sets)

    output, expected = race(
        f"`dppfit score`, N = {n_items}, {n_sets:,} sets",
        lambda: run("score", *files, "--json", "--threads", 1),
        script,
    )
    found = json.loads(output)
    assert_allclose([found[key] for key in ("log_likelihood", "gain", "gain_error")], expected)


@pytest.mark.parametrize("n_sets", [200, 20_000])
def test_example(race, seed, tmp_path, n_sets):
    chances, vectors = np.linalg.eigh(np.eye(6) * 0.3 + 0.1)
    rng = np.random.default_rng(seed)

    def script():
        draws = (baseline.sample(chances, vectors, rng).tolist() for _ in range(n_sets))
        (tmp_path / "plain.csv").write_text(as_lines(draws))

    label = f"`dppfit example`, {n_sets:,} sets"
    race(label, lambda: run("example", tmp_path / "ours.csv", "-n", n_sets), script)
    assert len(dppfit.read_samples(tmp_path / "ours.csv")) == n_sets


def saved_forms(seed, name):
    if name == "features of 200,003 items":
        B, d = catalogue(200_003, 20, seed)
        return {"features": B, "diagonal": d}
    return {"L": random_kernel(int(name.split()[2].replace(",", "")), np.random.default_rng(seed))}


FORMS = ["L of 7 items", "L of 101 items", "L of 1,003 items", "features of 200,003 items"]


@pytest.mark.parametrize("name", FORMS)
def test_save(race, seed, tmp_path, name):
    arrays = saved_forms(seed, name)
    model = dppfit.DPP(**arrays)

    def safely():
        with open(tmp_path / "draft", "wb") as file:
            np.savez(file, version=1, **arrays)
            file.flush()
            os.fsync(file.fileno())
        os.replace(tmp_path / "draft", tmp_path / "plain.npz")

    race(f"save, {name}", lambda: model.save(tmp_path / "ours.npz"), safely)
    for key, array in arrays.items():
        assert_array_equal(np.load(tmp_path / "ours.npz")[key], array)


@pytest.mark.parametrize("way", ["load", "unpickle"])
@pytest.mark.parametrize("name", FORMS)
def test_load(race, seed, tmp_path, name, way):
    """Both sides check what they read."""
    arrays, path = saved_forms(seed, name), tmp_path / "model.npz"
    model = dppfit.DPP(**arrays)
    model.save(path)
    pickles = pickle.dumps(model), pickle.dumps(arrays)

    def checked():
        found = dict(np.load(path)) if way == "load" else pickle.loads(pickles[1])
        assert all(np.isfinite(array).all() for array in found.values())
        if "L" in found:
            assert np.allclose(found["L"], found["L"].T)
            np.linalg.cholesky(found["L"])

    calls = {"load": lambda: dppfit.DPP.load(path), "unpickle": lambda: pickle.loads(pickles[0])}
    assert_array_equal(race(f"{way}, {name}", calls[way], checked)[0].marginals, model.marginals)
