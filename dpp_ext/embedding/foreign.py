"""The kernels as ctypes functions, which Numba calls from compiled code at the cost of a C call.

Pointers are passed as addresses, such as `array.ctypes.data`. As in C, nothing can check that an
address leads to an array of the right type and size.
"""

from __future__ import annotations

import ctypes
import enum
import importlib
from typing import Any

import numpy as np


class Status(enum.IntEnum):
    """What a kernel returns."""

    OK = 0
    BAD_SIZE = 1
    BAD_ARGUMENT = 2
    SMALL_WORKSPACE = 3
    BAD_KERNEL = 4
    BAD_DATA = 5
    SINGULAR = 6
    IMPOSSIBLE = 7
    NOT_CONVERGED = 8


def _struct(**fields: type) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


# The structs of dppfit.h.
DATA = _struct(
    n_items=np.intp,
    table=np.uintp,
    n_sets=np.intp,
    indptr=np.uintp,
    indices=np.uintp,
    weights=np.uintp,
)
FIT_OPTIONS = _struct(
    local=np.intc,
    from_start=np.intc,
    nonempty=np.intc,
    max_iter=np.intc,
    effort=float,
    seed=np.uint64,
)
FIT_RESULT = _struct(
    log_likelihood=float, n_iter=np.intc, n_local_fits=np.intc, n_zeros=np.intc, n_ones=np.intc
)

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def address(name: str) -> int:
    """The address of the kernel with this name in dppfit.h."""
    capsule = _capsule(name)
    return int(_capsule_pointer(capsule, _capsule_name(capsule)))


def function(name: str) -> Any:
    """The kernel with this name in dppfit.h, as a ctypes function that releases the GIL.

    Examples
    --------
    >>> function("convert_workspace")(4)
    52
    """
    result, arguments = _capsule_name(_capsule(name)).decode().rstrip(")").split("(")
    result_type = ctypes.c_char_p if "char" in result else _ctype(result)
    return ctypes.CFUNCTYPE(result_type, *map(_ctype, arguments.split(",")))(address(name))


def _capsule(name: str) -> object:
    exported = importlib.import_module("dpp_ext.embedding.kernels").__pyx_capi__
    names = sorted(key for key in exported if not key.startswith("interface_version"))
    if name not in names:
        raise ValueError(f"there is no kernel {name!r}; the kernels are {', '.join(names)}")
    return exported[name]


def _ctype(declaration: str) -> Any:
    if "*" in declaration:
        return ctypes.c_void_p
    return ctypes.c_ssize_t if "ptrdiff_t" in declaration else ctypes.c_int
