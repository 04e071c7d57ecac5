"""Draws from each of a stack of kernels and refits it, inside @njit. Run: python sweep.py"""

import numba
import numpy as np

from dpp_ext.embedding.foreign import DATA, Status, function

sample, sample_workspace = function("sample"), function("sample_workspace")
fit, fit_workspace = function("fit"), function("fit_workspace")


# Numba frees an array after its last use, and an address is not a use. So the caller owns them all.
@numba.njit(nogil=True)
def sweep(kernels, n_draws, rng, items, size, data, work, tables, estimates):
    n = len(items)
    for step, K in enumerate(kernels):
        for _ in range(n_draws):
            status = sample(n, K.ctypes, rng, items.ctypes, size.ctypes, work.ctypes, len(work))
            if status != Status.OK.value:
                raise ValueError("sample failed")
            subset = 0
            for item in items[: size[0]]:
                subset |= 1 << item
            tables[step, subset] += 1
        data[0].n_items = n
        data[0].table = tables[step].ctypes.data
        status = fit(data.ctypes, 0, estimates[step].ctypes, 0, work.ctypes, len(work))
        if status != Status.OK.value:
            raise ValueError("fit failed")


def run(kernels, n_draws=20_000, seed=0):
    """The counts and the estimate of K for each kernel."""
    kernels = np.ascontiguousarray(kernels, float)
    n_steps, n, _ = kernels.shape
    bit_generator = np.random.PCG64(seed)
    rng = bit_generator.ctypes.bit_generator.value
    items, size, data = np.empty(n, np.intc), np.empty(1, np.intp), np.zeros(1, DATA)
    work = np.empty(max(sample_workspace(n), fit_workspace(n, 0)))
    tables, estimates = np.zeros((n_steps, 2**n)), np.empty_like(kernels)
    sweep(kernels, n_draws, rng, items, size, data, work, tables, estimates)
    return tables, estimates


if __name__ == "__main__":
    print(run([[[0.5, link], [link, 0.4]] for link in (0.1, 0.2, 0.3)])[1].round(2))
