"""What this installation is, and what it runs on."""

from __future__ import annotations

import functools
import platform
from typing import Any, Literal, overload

from dpp_ext.simd import cpu
from dppfit._runtime.cores import available_cores


@functools.cache
def version(distribution: str = "dppfit") -> str:
    from importlib import metadata

    return metadata.version(distribution)


@overload
def show_config(mode: Literal["stdout"] = "stdout") -> None: ...
@overload
def show_config(mode: Literal["dicts"]) -> dict[str, Any]: ...
def show_config(mode: str = "stdout") -> dict[str, Any] | None:
    """Print the versions, SIMD variant, BLAS libraries and threads in use.

    Parameters
    ----------
    mode : {"stdout", "dicts"}
        With "dicts", return the same as a dictionary instead.

    Examples
    --------
    >>> show_config("dicts")["SIMD"] in ("baseline", "avx2", "avx512")
    True
    """
    if mode not in ("stdout", "dicts"):
        raise ValueError(f"mode must be 'stdout' or 'dicts'; got {mode!r}")
    config = _gather()
    if mode == "dicts":
        return config
    for name, value in config.items():
        print(f"{name + ':':<21}{'; '.join(value) if isinstance(value, list) else value}")
    return None


def _gather() -> dict[str, Any]:
    from dpp_ext.embedding.table import INTERFACE_VERSION

    return {
        "dppfit": version(),
        "embedding interface": INTERFACE_VERSION,
        "Python": platform.python_version(),
        "platform": platform.platform(),
        "NumPy": version("numpy"),
        "SciPy": version("scipy"),
        "SIMD": cpu.variant,
        "SIMD supported": list(cpu.supported),
        "BLAS": _blas_libraries(),
        "threads": available_cores(),
    }


def _blas_libraries() -> list[str]:
    """NumPy and SciPy may each bring one; threadpoolctl cannot see Apple's Accelerate."""
    from threadpoolctl import threadpool_info

    loaded = [
        f"{found['internal_api']} {found['version']} (threads: {found['num_threads']})"
        for found in threadpool_info()
        if found["user_api"] == "blas"
    ]
    if loaded:
        return loaded
    import scipy

    return [scipy.show_config(mode="dicts")["Build Dependencies"]["blas"]["name"]]
