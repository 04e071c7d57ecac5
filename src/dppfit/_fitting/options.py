"""The options of a fit, checked once."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dpp_ext.fitting.fitter import MAX_STEPS
from dppfit._checks import finite_number, integer, seed_from, semidefinite_matrix
from dppfit._data import Items
from dppfit._models import DPP
from dppfit._typing import FloatArray, Seed

# The options that each method takes, besides `rng`.
METHODS = {
    "mle": {"start", "rank", "nonempty", "shrinkage", "max_iter", "effort"},
    "newton": {"start", "nonempty", "shrinkage", "max_iter"},
    "closed-form": {"blocks"},
    "moments": set(),
    "frequency": set(),
    "newton-raphson": {"start", "max_iter"},
    "sgd": {"start", "max_iter", "step_size"},
}
MAXIMISERS = ("mle", "newton")
UNGUARDED = ("newton-raphson", "sgd")


class FitOptions(NamedTuple):
    """Checked, and small enough to send to a worker. None stands for the method's default."""

    method: str = "mle"
    # An L, or with `start_is_marginal` a K.
    start: FloatArray | None = None
    start_is_marginal: bool = False
    rank: int | None = None
    nonempty: bool = False
    shrinkage: float | Literal["cv"] = 0.0
    # As the user gave them.
    blocks: Any = None
    max_iter: int | None = None
    step_size: float | None = None
    effort: float = 1.0
    seed: int = 0

    @property
    def suits_tables(self) -> bool:
        """Whether a stack of tables can be fitted in one compiled loop."""
        return self.rank is None and not self.shrinkage


def check_options(
    items: Items,
    method: str = "mle",
    start: ArrayLike | DPP | None = None,
    rank: int | None = None,
    nonempty: bool = False,
    shrinkage: float | Literal["cv"] = 0,
    blocks: Any = None,
    max_iter: int | None = None,
    step_size: float | None = None,
    effort: float | None = None,
    rng: Seed = None,
) -> FitOptions:
    if not isinstance(method, str) or method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(map(repr, METHODS))}; got {method!r}")
    if start is None and method in UNGUARDED:
        raise ValueError(f"method {method!r} needs start, an N by N kernel L")
    is_marginal = isinstance(start, DPP) and method in MAXIMISERS
    if start is not None:
        _require_option(method, "start")
        if isinstance(start, DPP):
            start = _kernel_of(start, items, is_marginal)
        start = semidefinite_matrix(start, "start", len(items))
    if rank is not None:
        _require_option(method, "rank")
        rank = integer(rank, "rank", 0)
        if start is not None:
            raise ValueError("a fit with rank chooses its own start; leave out start or rank")
    if nonempty is not False:
        if not isinstance(nonempty, bool | np.bool_):
            raise TypeError(f"nonempty must be True or False, not {nonempty!r}")
        if nonempty:
            _require_option(method, "nonempty")
    if not (type(shrinkage) is int and shrinkage == 0):
        shrinkage = _check_shrinkage(method, shrinkage)
    if blocks is not None:
        _require_option(method, "blocks")
    if max_iter is not None:
        _require_option(method, "max_iter")
        max_iter = min(integer(max_iter, "max_iter", 1), MAX_STEPS)
    return FitOptions(
        method,
        start,
        is_marginal,
        rank,
        bool(nonempty),
        shrinkage,
        blocks,
        max_iter,
        None if step_size is None else _positive(method, "step_size", step_size),
        1.0 if effort is None else _positive(method, "effort", effort),
        0 if rng is None else seed_from(rng),
    )


def _require_option(method: str, option: str) -> None:
    if option not in METHODS[method]:
        takers = " or ".join(repr(name) for name, taken in METHODS.items() if option in taken)
        raise ValueError(f"{option} does not apply to method {method!r}, only to {takers}")


def _positive(method: str, option: str, value: float) -> float:
    _require_option(method, option)
    if finite_number(value, option) <= 0:
        raise ValueError(f"{option} must be positive; got {value}")
    return float(value)


def _check_shrinkage(method: str, shrinkage: float | str) -> float | Literal["cv"]:
    if isinstance(shrinkage, str):
        if shrinkage != "cv":
            raise ValueError(f"shrinkage must be a number or 'cv'; got {shrinkage!r}")
        _require_option(method, "shrinkage")
        return "cv"
    if finite_number(shrinkage, "shrinkage") < 0:
        raise ValueError(f"shrinkage cannot be negative; got {shrinkage}")
    if shrinkage:
        _require_option(method, "shrinkage")
    return float(shrinkage)


def _kernel_of(model: DPP, items: Items, marginal: bool) -> FloatArray:
    if model.n_items != len(items):
        raise ValueError(f"start has {model.n_items} items, but the data have {len(items)}")
    kernel = model.K if marginal else model.L
    if items.is_numbered or model._items.is_numbered:
        return kernel
    rows = model._items.positions(items.labels, "data")
    return kernel[np.ix_(rows, rows)]
