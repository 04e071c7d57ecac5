"""What a law puts in a file, and the register of the functions that read each kind back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from dppfit._typing import FloatArray

if TYPE_CHECKING:
    from dppfit._kernels.law import Law

TOLERANCE = 1e-7

Arrays = dict[str, NDArray[Any]]
Load = TypeVar("Load", bound=Callable[..., object])


class Saved(NamedTuple):
    """`parts` are the laws that this one is built from. A kind's name and arrays never change."""

    kind: str
    arrays: Arrays
    parts: Sequence[Law] = ()


LOADERS: dict[str, tuple[Callable[..., Any], dict[str, str]]] = {}


def loader(kind: str, **types: str) -> Callable[[Load], Load]:
    """Register a function of `(*parts, **arrays)`, which checks them like any other input.

    `types` has NumPy's code, such as "i8" or "c16", for each array that is not of doubles.
    """

    def register(load: Load) -> Load:
        LOADERS[kind] = load, types
        return load

    return register


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def are_bounded(*arrays: FloatArray) -> bool:
    return all((np.abs(array) <= 1 + TOLERANCE).all() for array in arrays)


def is_small(errors: FloatArray | float) -> bool:
    return bool((np.abs(errors) <= TOLERANCE).all())


def require_chances(chances: FloatArray, count: int) -> None:
    is_sound = chances.shape == (count,) and are_bounded(chances) and (chances >= 0).all()
    require(is_sound and is_small(chances.sum() - 1), f"it needs {count} chances that sum to 1")
