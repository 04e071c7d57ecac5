"""Draws from Slater determinants, beside ffsim."""

import numpy as np
import pytest

import dppfit

ORBITALS, DRAWS = 128, 1000


@pytest.mark.parametrize("form", ["K", "features"])
@pytest.mark.parametrize("filled", [32, 64, 96])
def test_slater_determinant(race, seed, filled, form):
    ffsim = pytest.importorskip("ffsim")
    rotation = ffsim.random.random_unitary(ORBITALS, seed=seed)
    V = rotation[:, :filled]

    def ours():
        if form == "K":
            return dppfit.DPP(K=V @ V.conj().T).sample(DRAWS, rng=seed, threads=1)
        return dppfit.DPP(features=V).given_size(filled).sample(DRAWS, rng=seed, threads=1)

    found, strings = race(
        f"1,000 draws of {filled} fermions in 128 orbitals, from {form}, beside ffsim",
        ours,
        lambda: ffsim.sample_slater(ORBITALS, range(filled), rotation, shots=DRAWS, seed=seed),
        goal=10,
    )
    theirs = np.array([list(string[::-1]) for string in strings]) == "1"
    for draws in found.to_indicator(), theirs:
        errors = draws.mean(axis=0) - (np.abs(V) ** 2).sum(axis=1)
        assert np.abs(errors).max() < 2.5 / np.sqrt(DRAWS)
