"""How often the 95% intervals hold the truth, and how wide they are beside Wald's.

A cell is one kernel at one sample size. The least of many shares lies below the truth by chance
alone, so two figures allow for the noise: the entries that are significantly under 90%, and the
coverage of each cell's worst entry on replicates other than those that singled it out.
"""

import zlib

import numpy as np
import pytest
from scipy.stats import binom
from truths import FAMILIES, LARGEST_TABLE

import dppfit

SIZES = [300, 3000, 100_000]
PAPER = {
    "H1": [[1, 0.2, 0], [0.2, 2, 0.3], [0, 0.3, 3]],
    "H2": np.diag([7, 5, 9]),
    "H3": [[1, 1], [1, 2]],
}
# Beyond this many items, a sample of the entries stands for all.
LARGEST_WHOLE = 12
SAMPLED_ENTRIES = 12


def generator(seed, *names):
    return np.random.default_rng([seed, zlib.crc32(repr(names).encode())])


def draw(law, n_samples, rng):
    if law.n_items > LARGEST_TABLE:
        return law.sample(n_samples, rng=rng)
    chances = law.probabilities().clip(0)
    return dppfit.Samples.from_table(rng.multinomial(n_samples, chances / chances.sum()))


def run_cell(truth, n_samples, replicates, rng, law=None, **options):
    """For L and K: whether each interval holds, whether Wald's does, and the ratio of their widths.

    Each is replicates by entries. A fit that does not converge has no intervals, and is left out.
    """
    entries = np.transpose(np.triu_indices(truth.n_items))
    if truth.n_items > LARGEST_WHOLE:
        entries = rng.choice(entries, SAMPLED_ENTRIES, replace=False)
    found = {"L": [], "K": []}
    for _ in range(replicates):
        result = dppfit.fit(draw(law or truth, n_samples, rng), threads=1, **options)
        has_L = np.linalg.eigvalsh(result.K)[-1] < 1 - 1e-12
        for kernel in found if result.converged else ():
            # Where the fit has no L, its signs are those of K.
            form = kernel if has_L else "K"
            aligned = dppfit.align(getattr(truth, form), getattr(result, form), exact=False)
            signs = np.where(aligned * getattr(truth, form) < 0, -1, 1)
            true = (signs * getattr(truth, kernel))[*entries.T]
            low, high = result.conf_int(0.95, kernel, entries, threads=1)
            errors, distances = np.full((2, len(entries)), np.nan)
            if form == kernel and truth.n_items <= LARGEST_WHOLE:
                errors = result.std_errors(kernel)[*entries.T]
                distances = abs(getattr(result, kernel)[*entries.T] - true)
            holds = np.where(np.isnan(low), np.nan, (low < true + 1e-12) & (true - 1e-12 < high))
            found[kernel].append([holds, distances < 1.96 * errors, (high - low) / (3.92 * errors)])
    cells = {kernel: np.swapaxes(rows, 0, 1) for kernel, rows in found.items()}
    return {kernel: cell[:, :, ~np.isnan(cell[0, 0])] for kernel, cell in cells.items()}


def report(record, label, cells):
    for kernel in "LK":
        holds, wald, ratios = zip(*(cell[kernel] for cell in cells), strict=True)
        means = [one.mean() for one in holds]
        n_entries = sum(one.shape[1] for one in holds)
        n_low = sum((binom.cdf(one.sum(axis=0), len(one), 0.9) < 0.01).sum() for one in holds)
        worst = np.mean(
            [
                one[1 - k :: 2, one[k::2].sum(axis=0).argmin()].mean()
                for one in holds
                for k in (0, 1)
            ]
        )
        figure = (
            f"mean {np.mean(means):.1%} (least cell {min(means):.1%}), worst entries {worst:.1%}, "
            f"{n_low} of {n_entries:,} under 90%, {sum(map(len, holds)):,} fits"
        )
        if any(one.any() for one in wald):
            figure += f"; Wald {np.mean([one.mean() for one in wald]):.0%}"
        record(f"coverage of {kernel}, {label}", figure, "mean 94%, entries 90%")
        # Wald's intervals count as accurate in a cell if their least covered entry is within noise.
        accurate = [
            np.nanmedian(ratio, axis=0)
            for ratio, one in zip(ratios, wald, strict=True)
            if len(one) >= 100 and one.mean() > 0.94 and one.mean(axis=0).min() > 0.9
        ]
        if accurate:
            widths = np.concatenate(accurate)
            figure = (
                f"median {np.median(widths):.3f}, {(widths < 1.1).mean():.0%} under 1.1, "
                f"largest {widths.max():.2f}; {len(accurate)} cells"
            )
            record(f"width of {kernel} over an accurate Wald's, {label}", figure, "1.1")


@pytest.mark.parametrize("n_samples", SIZES)
@pytest.mark.parametrize(
    ("n_items", "replicates"), [(3, 400), (5, 200), (8, 50), (12, 10), (16, 4), (20, 2)]
)
def test_families(record, seed, n_items, replicates, n_samples):
    cells, effort = [], 1 if n_items <= LARGEST_WHOLE else 0.1
    for family, make in FAMILIES.items():
        rng = generator(seed, family, n_items, n_samples)
        cells.append(run_cell(make(n_items, rng)[0], n_samples, replicates, rng, effort=effort))
    report(record, f"N = {n_items}, n = {n_samples:,}", cells)


def test_twelve_items_with_doubtful_signs(record, seed):
    factor = np.random.default_rng(5).standard_normal((12, 12))
    truth = dppfit.DPP(L=factor @ factor.T / 12 + 0.1 * np.eye(12))
    cell = run_cell(truth, 20_000, 150, generator(seed))
    report(record, "one kernel of 12 items, n = 20,000", [cell])


def test_one_factor(record, seed):
    """Weak links whose signs agree, so that their errors add up in L."""
    cells, rng = [], generator(seed, "factor")
    for n_items, n_samples in (5, 1000), (6, 10_000), (8, 3000), (9, 30_000):
        loadings = rng.uniform(0.5, 1, n_items)
        truth = dppfit.DPP(L=np.outer(loadings, loadings) + np.diag(rng.uniform(0.3, 0.8, n_items)))
        cells.append(run_cell(truth, n_samples, 50, rng))
    report(record, "one factor", cells)


@pytest.mark.parametrize("name", PAPER)
def test_the_papers_kernels(record, seed, name):
    truth, rng = dppfit.DPP(L=PAPER[name]), generator(seed, name)
    report(record, name, [run_cell(truth, size, 1000, rng) for size in (300, 3000, 30_000)])


@pytest.mark.parametrize("design", ["nonempty", "given_size", "one size", "blocks"])
def test_conditions_and_blocks(record, seed, design):
    cells = []
    for family in ["blocks"] * 3 if design == "blocks" else ["wishart", "rbf", "weak"]:
        rng = generator(seed, family, design, len(cells))
        truth = FAMILIES[family](8 if design in ("one size", "blocks") else 6, rng)[0]
        law, options = None, {design: True}
        if design == "nonempty":
            law = truth.given_nonempty()
        elif design == "one size":
            truth = truth.rescale(3)
            law, options = truth.given_size(3), {"given_size": True, "effort": 0.2}
        elif design == "blocks":
            options = {"blocks": truth.blocks()}
        replicates = 20 if design == "one size" else 60
        cells += [run_cell(truth, n, replicates, rng, law, **options) for n in (1000, 30_000)]
    report(record, design, cells)
