"""Saving, loading and pickling."""

import copy
import datetime
import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from models.zoo import CONDITIONS, MODELS
from numpy.testing import assert_allclose

import dppfit
from dppfit import DPP

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model"


def write(path, **arrays):
    with open(path, "wb") as file:
        np.savez(file, **{"dppfit_format": 1, **arrays})


@pytest.mark.parametrize("name", MODELS)
def test_a_copy_is_the_same_model(name, path):
    model, _ = MODELS[name]()
    model.sample(1000, rng=0)
    model.save(path)
    for twin in DPP.load(path), pickle.loads(pickle.dumps(model)), copy.deepcopy(model):
        assert np.array_equal(twin.probabilities(), model.probabilities())
        assert twin.sample(30, rng=1).to_sets() == model.sample(30, rng=1).to_sets()
        assert twin.items == range(5)
    with np.load(path, allow_pickle=False) as archive:
        assert all(array.dtype != object for array in archive.values())


@pytest.mark.parametrize("name", ["L", "K on both bounds", "features", "blocks"])
def test_a_model_with_every_item_pinned(name, path):
    MODELS[name]()[0].given([0, 3], [1, 2, 4]).save(path)
    assert DPP.load(path).sample().tolist() == [0, 3]


@pytest.mark.parametrize("name", ["L", "features and a diagonal", "conditional"])
@pytest.mark.parametrize("condition", CONDITIONS)
def test_a_copy_keeps_its_condition(name, condition, path):
    model, _ = MODELS[name]()
    law = CONDITIONS[condition][0](model)
    law.save(path)
    for twin in dppfit.load(path), pickle.loads(pickle.dumps(law)):
        assert repr(twin) == repr(law)
        assert np.array_equal(twin.probabilities(), law.probabilities())
        assert twin.sample(30, rng=1).to_sets() == law.sample(30, rng=1).to_sets()
    assert np.array_equal(DPP.load(path).K, model.K)


@pytest.mark.parametrize(
    "labels",
    [
        ["thé", "a\0", ""],
        [10, 2**70, -1],
        ["1", 1, 1.5],
        [("a", 1), ("a", (2,)), "b"],
        [datetime.date(2020, 1, 31), datetime.datetime(2020, 1, 31, 8), "2020-01-31"],
        list(np.array([1, 2, 10**18], "datetime64[ns]")),
    ],
)
def test_labels_survive(labels, path):
    DPP(L=np.diag([1, 0, 3]), items=labels).save(path)
    loaded = DPP.load(path)
    assert [loaded.inclusion_probability([label]) for label in labels] == pytest.approx(
        [0.5, 0, 0.75]
    )
    assert list(loaded.items) == list(DPP(L=np.eye(3), items=labels).items)


def test_a_failed_save_leaves_the_old_file(path):
    DPP(L=[[3]]).save(path)
    with pytest.raises(TypeError, match="pickle the model"):
        DPP(L=[[1]], items=[frozenset()]).save(path)
    assert DPP.load(path).L == 3
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("name", "K"),
    [
        ("L", [[0.4, 0.2], [0.2, 0.6]]),
        ("K", [[0.8, 0.2], [0.2, 0.8]]),
        ("features", [[0.4, 0.2], [0.2, 0.6]]),
        ("spectrum", [[0.68, 0.24], [0.24, 0.82]]),
        ("blocks", [[0.4, 0.2], [0.2, 0.6]]),
        ("conditional", [[1, 0], [0, 0.5]]),
    ],
)
def test_version_1_files_still_load(name, K):
    model = DPP.load(FIXTURES / f"version_1_{name}.npz")
    assert list(model.items) == ["tea", "café"]
    assert_allclose(model.K, K)


def test_a_version_1_file_keeps_the_condition_in_its_comment(path):
    dppfit.load(FIXTURES / "version_1_nonempty.npz").save(path)
    assert_allclose(dppfit.load(path).probabilities(), [0, 0.25, 0.5, 0.25])
    assert_allclose(DPP.load(path).L, [[1, 1], [1, 2]])


def test_pickles_of_the_first_release_still_load():
    plain, nonempty, pair, pinned = pickle.loads(
        (FIXTURES / "version_1_models.pickle").read_bytes()
    )
    assert list(pair.items) == ["tea", "café"]
    assert_allclose(plain.probabilities(), [0.2, 0.2, 0.4, 0.2])
    assert_allclose(nonempty.probabilities(), [0, 0.25, 0.5, 0.25])
    assert_allclose(pair.probabilities(), [0, 0, 0, 1])
    assert_allclose(pinned.probabilities(), [0, 0.5, 0, 0.5])


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("nonempty", [0, 0.25, 0.5, 0.25]),
        ("size", [0, 1 / 3, 2 / 3, 0]),
        ("sizes", [0.25, 0.25, 0.5, 0]),
        ("pinned", [0, 0.5, 0, 0.5]),
        ("complex", [0.2, 0.2, 0.4, 0.2]),
        ("systematic", [0.25, 0.25, 0.5, 0]),
        ("mixture", [0.225, 0.225, 0.325, 0.225]),
        ("classes", [3 / 16, 3 / 16, 5 / 16, 5 / 16]),
    ],
)
def test_version_2_files_still_load(name, table):
    model = dppfit.load(FIXTURES / f"version_2_{name}.npz")
    assert list(model.items) == ["tea", "café"]
    assert_allclose(model.probabilities(), table, atol=1e-15)


def tree(kind, *parts):
    return {"kind": kind, "parts": parts}


@pytest.mark.parametrize(
    ("model", "arrays", "message"),
    [
        (tree("future"), {}, "unknown kind 'future'"),
        (tree("L"), {"L": [[1.0]], "0.L": [[1.0]]}, "belong to no part"),
        (tree("nonempty"), {}, "damaged"),
        (tree("size", tree("L")), {"size": 2, "0.L": [[1.0]]}, "rank 1"),
        (tree("sizes", tree("L")), {"chances": [0.5, 0.6], "0.L": [[1.0]]}, "sum to 1"),
        ([], {}, "tree is broken"),
    ],
)
def test_a_wrong_tree_is_refused(model, arrays, message, path):
    text = np.frombuffer(json.dumps(model).encode(), np.uint8)
    write(path, dppfit_format=2, model=text, **arrays)
    with pytest.raises(ValueError, match=message):
        dppfit.load(path)


HALVES = {"chances": [0.5, 0.5], "complements": [0.5, 0.5]}


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"dppfit_format": 3, "new": [1]}, "newer; upgrade"),
        ({}, "not those of a kernel"),
        ({"L": [[1.0, 2], [2, 1]]}, "semidefinite"),
        ({"L": np.array([[None]])}, "type object"),
        ({"L": [[1.0]], "items": np.frombuffer(b'["a", "b"]', np.uint8)}, "2 items"),
        (
            {"L": [[1.0]], "items": np.frombuffer(b"[" * 10**5, np.uint8)},
            "recursion|Stack overflow",
        ),
        ({"L": [[1.0]], "pins": np.int8([0, 0])}, "pins"),
        ({"features": np.empty((2**30, 0)), "diagonal": [1.0]}, "shapes differ"),
        ({**HALVES, "eigenvectors": np.ones((2, 2))}, "orthonormal"),
        ({**HALVES, "chances": [0.5, np.nan], "eigenvectors": np.eye(2)}, "from 0 to 1"),
        ({**HALVES, "partners": [1, 5], "cosines": [1.0, 1], "sines": [0.0, 0]}, "overlap"),
    ],
)
def test_wrong_contents_are_refused(arrays, message, path):
    write(path, **arrays)
    with pytest.raises(ValueError, match=message):
        DPP.load(path)


def test_a_header_cannot_claim_more_than_the_file_holds(path):
    write(path)
    header = io.BytesIO()
    claim = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    np.lib.format.write_array_header_1_0(header, claim)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("L.npy", header.getvalue())
    with pytest.raises(ValueError, match="stated shape"):
        DPP.load(path)


def test_a_small_file_cannot_expand_to_a_huge_model(path, monkeypatch):
    with open(path, "wb") as file:
        np.savez_compressed(file, dppfit_format=1, L=np.eye(400))
    assert DPP.load(path).n_items == 400
    monkeypatch.setattr("dppfit._models.storage.USUAL_BYTES", 10**6)
    with pytest.raises(ValueError, match="past the limit"):
        DPP.load(path)


def test_damage_is_noticed_or_harmless(path):
    model, _ = MODELS["conditional"]()
    model.save(path)
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    for place in rng.integers(len(whole), size=200):
        flipped = whole[:place] + bytes([whole[place] ^ 1 << rng.integers(8)]) + whole[place + 1 :]
        for damaged in flipped, whole[:place]:
            path.write_bytes(damaged)
            try:
                loaded = DPP.load(path)
            except ValueError as error:
                assert "damaged" in str(error)
            else:
                assert np.array_equal(loaded.K, model.K)


def test_a_missing_file_is_not_called_damaged(path):
    with pytest.raises(FileNotFoundError):
        DPP.load(path)
