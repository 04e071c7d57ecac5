"""The optional dependencies."""

from __future__ import annotations

import importlib


def require(module: str, extra: str, user: str) -> None:
    """Import `module`, or say that `user` needs the extra that installs it."""
    try:
        importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{user} needs {module}, which comes with the extra dppfit[{extra}]",
            name=error.name,
        ) from error
