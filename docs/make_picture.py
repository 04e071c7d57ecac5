"""Draws the README's picture: python docs/make_picture.py"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import dppfit

rng = np.random.default_rng(0)
grid = np.mgrid[:40, :40].reshape(2, -1).T
chosen = {
    "60 places, chosen independently": rng.choice(len(grid), 60, replace=False),
    "60 places, drawn from a DPP": dppfit.DPP.from_points(grid, bandwidth=6)
    .given_size(60)
    .sample(rng=rng),
}
figure, axes = plt.subplots(1, 2, figsize=(6, 3.4), layout="constrained")
for ax, (title, rows) in zip(axes, chosen.items(), strict=True):
    ax.scatter(*grid[rows].T, s=16)
    ax.set(xticks=[], yticks=[], xlim=(-2, 41), ylim=(-2, 41), aspect=1)
    ax.set_title(title, fontsize=10)
figure.savefig(Path(__file__).with_name("figures") / "repulsion.png", dpi=85)
