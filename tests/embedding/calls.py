"""Calls the kernels as an embedder does, with workspaces of exactly the size they ask for."""

import numpy as np

from dpp_ext.embedding.foreign import DATA, FIT_OPTIONS, FIT_RESULT, Status, function

GUARD = 64


def address(argument):
    if isinstance(argument, np.ndarray):
        assert argument.flags.c_contiguous
        return argument.ctypes.data
    if isinstance(argument, np.random.BitGenerator):
        return argument.ctypes.bit_generator.value
    return argument.struct.ctypes.data if isinstance(argument, Data) else argument


def call(name, n_work, *arguments):
    """The workspace starts as NaN, so that reading it first shows, and has a guard at each end."""
    guarded = np.full(max(n_work, 0) + 2 * GUARD, np.nan)
    status = function(name)(*map(address, arguments), guarded[GUARD:].ctypes.data, n_work)
    assert np.isnan(guarded[:GUARD]).all() and np.isnan(guarded[-GUARD:]).all()
    return Status(status)


def room(name, *sizes):
    return function(f"{name}_workspace")(*sizes)


class Data:
    def __init__(self, n_items, table=None, sets=(), weights=None):
        self.n_items, self.n_sets = n_items, len(sets)
        self.table = None if table is None else np.array(table, float)
        self.weights = None if weights is None else np.array(weights, float)
        self.indptr = np.cumsum([0, *map(len, sets)], dtype=np.int64)
        self.indices = np.array([item for items in sets for item in items], np.intc)
        fields = tuple(address(getattr(self, name)) or 0 for name in DATA.names)
        self.struct = np.array([fields], DATA)


def draws(name, K, count, bit_generator):
    """Lists of items, from "sample", "sample_unchecked", "complex_sample" or "draw"."""
    n = len(K)
    items, size = np.empty(n, np.intc), np.empty(1, np.intp)
    work = np.full(room(prefix(K) + ("sampler" if name == "draw" else "sample"), n), np.nan)
    source = (prepared(K),) if name == "draw" else (n, K)
    kernel = function(name)
    arguments = [*map(address, (*source, bit_generator, items, size, work)), len(work)]
    found = []
    for _ in range(count):
        assert kernel(*arguments) == Status.OK
        found.append(items[: size[0]].tolist())
    return found


def prefix(K):
    return "complex_" if np.iscomplexobj(K) else ""


def prepared(K):
    """A copy of the sampler, whose original is then spoilt."""
    name = prefix(K) + "sampler"
    sampler = np.empty(function(f"{name}_size")(len(K)))
    status = call(f"prepare_{name}", room(name, len(K)), len(K), K, sampler, len(sampler))
    assert status == Status.OK
    copy = sampler.copy()
    sampler[:] = np.nan
    return copy


def fit(data, start=None, **options):
    """The status, K and the result."""
    chosen, result = np.zeros(1, FIT_OPTIONS), np.zeros(1, FIT_RESULT)
    for name, value in (options | {"from_start": start is not None}).items():
        chosen[name] = value
    K = np.full((data.n_items,) * 2, np.nan) if start is None else np.array(start, float)
    status = call("fit", room("fit", data.n_items, data.n_sets), data, chosen, K, result)
    return status, K, result[0]
