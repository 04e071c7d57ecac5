"""Saved models: a zip archive of .npy arrays, as `numpy.savez` writes.

It holds `dppfit_format`, the version; `items`, the labels as JSON in UTF-8, if there are any; the
arrays of one form of kernel; and `pins` for a conditional DPP.
"""

from __future__ import annotations

import json
import math
import os
from typing import IO, TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from dppfit._data import Items, atomic_write
from dppfit._kernels import validation
from dppfit._kernels.blocks import BlockKernel
from dppfit._kernels.eigenvalues import Coins
from dppfit._kernels.kernel import Arrays, Kernel, SpectralKernel
from dppfit._kernels.limits import check_dense_size
from dppfit._kernels.pinned import BARRED, FORCED, FREE, PinnedKernel, Pins
from dppfit._kernels.spectrum import Spectrum
from dppfit._linalg import decompose
from dppfit._typing import FloatArray

if TYPE_CHECKING:
    from zipfile import ZipFile, ZipInfo

FORMAT_VERSION = 1
MAX_SAVED_BYTES = 2**33
# `save` does not compress. A file compressed afterwards may grow this much, or to a usual size.
MAX_EXPANSION = 20
USUAL_BYTES = 2**27
MAX_ARRAYS = 16
BYTES_AT_ONCE = 2**18
TOLERANCE = 1e-7

_TYPES = {"dppfit_format": "i8", "items": "u1", "pins": "i1", "partners": "i8"}


def save(path: str | os.PathLike[str], kernel: Kernel, items: Items) -> None:
    arrays: dict[str, Any] = {"dppfit_format": np.int64(FORMAT_VERSION), **kernel.arrays()}
    if not items.is_numbered:
        arrays["items"] = _encoded(list(items.labels))
    if sum(array.nbytes + 1024 for array in arrays.values()) > MAX_SAVED_BYTES:
        raise ValueError(f"the model is past the limit of {MAX_SAVED_BYTES:,} bytes for a file")
    with atomic_write(path) as file:
        np.savez(file, **arrays)


def load(path: str | os.PathLike[str]) -> tuple[Kernel, Items]:
    import tokenize
    import zipfile
    import zlib

    name = os.fspath(path)
    # What zipfile, NumPy's header parser and json raise on bytes that are not as they should be.
    damage = (
        *(zipfile.BadZipFile, zlib.error, tokenize.TokenError, SyntaxError, EOFError, OSError),
        *(ValueError, TypeError, RuntimeError, OverflowError),
    )
    with open(name, "rb") as file:
        try:
            arrays = _read_archive(file)
            labels = arrays.pop("items", None)
            kernel = restored(arrays)
            _require(kernel.n_items > 0, "it has no items")
            return kernel, Items.coerce(
                None if labels is None else _decoded(labels), kernel.n_items
            )
        except damage as error:
            raise ValueError(
                f"cannot load {name}, which is damaged or is not a model that this version of "
                f"dppfit saves: {error}"
            ) from None


def check_version(version: int, what: str) -> None:
    if version != FORMAT_VERSION:
        advice = ", which is newer; upgrade dppfit" if version > FORMAT_VERSION else ""
        raise ValueError(f"{what} has format version {version}, not {FORMAT_VERSION}{advice}")


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def _read_archive(file: IO[bytes]) -> Arrays:
    import zipfile

    limit = min(max(MAX_EXPANSION * os.fstat(file.fileno()).st_size, USUAL_BYTES), MAX_SAVED_BYTES)
    with zipfile.ZipFile(file) as archive:
        members = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}
        _require("dppfit_format" in members, "it has no format version")
        _require(
            sum(info.file_size for info in members.values()) <= limit,
            f"its arrays are past the limit of {limit:,} bytes for a file of its size",
        )
        check_version(_read_array(archive, members.pop("dppfit_format")).item(), "it")
        _require(len(members) <= MAX_ARRAYS, "it has too many arrays")
        return {name: _read_array(archive, info) for name, info in members.items()}


def _read_array(archive: ZipFile, info: ZipInfo) -> NDArray[Any]:
    """`numpy.load` would allocate whatever a header claims, so the claim is checked first."""
    import zipfile

    name = info.filename.removesuffix(".npy")
    is_plain = info.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
    _require(is_plain, f"{name} is compressed by an unknown method")
    with archive.open(info) as member:
        _require(np.lib.format.read_magic(member) == (1, 0), f"{name} has an unknown header")
        shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(member)
        expected = _TYPES.get(name, "f8")
        _require(dtype.str[1:] == expected, f"{name} holds values of type {dtype}")
        n_bytes = math.prod(shape) * dtype.itemsize
        is_whole = n_bytes == info.file_size - member.tell() and max(shape, default=0) < 2**31
        _require(is_whole, f"{name} does not have its stated shape")
        entries = np.empty(n_bytes, np.uint8)
        for first in range(0, n_bytes, BYTES_AT_ONCE):
            chunk = entries[first : first + BYTES_AT_ONCE]
            chunk.data[:] = member.read(len(chunk))
    array = entries.view(dtype).reshape(shape, order="F" if is_fortran else "C")
    return array.astype(expected, order="C", copy=False)


def _encoded(labels: list[Any]) -> NDArray[np.uint8]:
    try:
        return np.frombuffer(json.dumps(labels, default=_plain).encode(), np.uint8)
    except TypeError as error:
        raise TypeError(
            f"only labels that are strings, numbers or tuples of them can be saved ({error}); "
            "convert them to strings, or pickle the model"
        ) from None


def _plain(label: object) -> object:
    if isinstance(label, np.integer | np.float32):
        return label.item()
    raise TypeError(f"one is {label!r}")


def _decoded(text: NDArray[np.uint8]) -> Any:
    def hashable(label: Any) -> Any:
        return tuple(map(hashable, label)) if isinstance(label, list) else label

    labels = json.loads(text.tobytes())
    _require(isinstance(labels, list), "its labels are not a list")
    return hashable(labels)


def restored(arrays: Arrays) -> Kernel:
    """The kernel whose `arrays()` these are, checked like any input."""
    if "pins" in arrays:
        states = arrays["pins"]
        inner = restored({name: array for name, array in arrays.items() if name != "pins"})
        is_valid = states.ndim == 1 and np.isin(states, (FREE, FORCED, BARRED)).all()
        _require(is_valid and (states == FREE).sum() == inner.n_items, "its pins do not fit")
        return PinnedKernel(inner, Pins(states))
    match sorted(arrays):
        case ["L"]:
            return validation.from_ensemble(arrays["L"])
        case ["K"]:
            return validation.from_marginal(arrays["K"])
        case ["diagonal", "features"]:
            _require(arrays["diagonal"].ndim == 1, "its diagonal has the wrong shape")
            _require(arrays["diagonal"].shape == arrays["features"].shape[:1], "its shapes differ")
            return validation.from_features(arrays["features"], arrays["diagonal"], copy=False)
        case ["chances", "complements", "eigenvectors"]:
            return _spectral(_coins(arrays), arrays["eigenvectors"])
        case ["chances", "complements", "cosines", "partners", "sines"]:
            return _blocks(arrays["partners"], _coins(arrays), arrays["cosines"], arrays["sines"])
    raise ValueError(f"the arrays {sorted(arrays)} are not those of a kernel")


def _coins(arrays: Arrays) -> Coins:
    p, q = arrays["chances"], arrays["complements"]
    _require(p.ndim == 1 and p.shape == q.shape, "its eigenvalues have the wrong shape")
    in_range = _are_bounded(p, q) and (p >= 0).all() and ((q == 0) | (q >= 1e-308)).all()
    _require(in_range and _is_small(p + q - 1), "its eigenvalues are not from 0 to 1")
    return Coins(np.minimum(p, 1), q)


def _spectral(coins: Coins, vectors: FloatArray) -> Kernel:
    rank = len(coins.chances)
    fits = vectors.ndim == 2 and len(vectors) >= vectors.shape[1] == rank
    _require(fits, "its eigenvectors have the wrong shape")
    check_dense_size(len(vectors), "its kernel")
    is_orthonormal = _are_bounded(vectors) and _is_small(
        decompose.product(vectors.T, vectors) - np.eye(rank)
    )
    _require(is_orthonormal, "its eigenvectors are not orthonormal")
    return SpectralKernel(Spectrum(coins, vectors))


def _blocks(partners: NDArray[Any], coins: Coins, cosines: FloatArray, sines: FloatArray) -> Kernel:
    items = np.arange(len(coins.chances))
    _require(partners.shape == cosines.shape == sines.shape == items.shape, "its shapes differ")
    is_pairing = np.array_equal(np.sort(partners), items) and (partners[partners] == items).all()
    _require(is_pairing, "its blocks overlap")
    is_rotation = (
        _are_bounded(cosines, sines)
        and _is_small(cosines**2 + sines**2 - 1)
        and np.array_equal(cosines[partners], cosines)
        and np.array_equal(sines[partners], -sines)
    )
    _require(is_rotation, "its eigenvectors are not orthonormal")
    return BlockKernel(partners, coins, cosines, sines)


def _are_bounded(*arrays: FloatArray) -> bool:
    return all((np.abs(array) <= 1 + TOLERANCE).all() for array in arrays)


def _is_small(errors: FloatArray) -> bool:
    return bool((np.abs(errors) <= TOLERANCE).all())
