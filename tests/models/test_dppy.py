"""Each recipe in docs/dppy.md is run as it is printed there, and compared with DPPy."""

import re
from pathlib import Path

import numpy as np
import pytest
from models.zoo import rotation
from numpy.testing import assert_allclose

from dppfit import DPP

FiniteDPP = pytest.importorskip("dppy.finite_dpps").FiniteDPP

PAGE = (Path(__file__).parents[2] / "docs" / "dppy.md").read_text(encoding="utf-8")
RECIPES = re.findall(r"^\| `(FiniteDPP\(.*?)` \| `(DPP.*?)`", PAGE, re.M)


def names(is_projection):
    Phi, vectors = np.random.default_rng(0).standard_normal((3, 6)), rotation(6)
    values = np.array([0, 1, 0, 1, 1, 0.0] if is_projection else [-1e-17, 0, 0.2, 0.5, 0.7, 0.9])
    return {
        "L": Phi.T @ Phi,
        "K": vectors * values @ vectors.T,
        "Phi": Phi,
        "A": Phi,
        "X": Phi.T,
        "kernel": lambda X, Y=None: (1 + X @ (X if Y is None else Y).T) ** 2,
        **{"values": values, "vectors": vectors, "np": np, "DPP": DPP, "FiniteDPP": FiniteDPP},
    }


def test_the_page_has_its_recipes():
    assert len(RECIPES) == 9


@pytest.mark.filterwarnings("ignore:Weird setting")
@pytest.mark.parametrize(("theirs", "ours"), RECIPES)
def test_a_recipe_gives_the_same_process(theirs, ours):
    known = names("projection=True" in theirs)
    peer, model = eval(theirs, known), eval(ours, known)
    peer.compute_K()
    assert_allclose(model.marginals, peer.K.diagonal(), atol=1e-9)
    for items in [0, 1], [1, 3, 4]:
        expected = np.linalg.det(peer.K[np.ix_(items, items)])
        assert model.inclusion_probability(items) == pytest.approx(expected, abs=1e-9)
