"""How a message names an option: as a keyword argument, or at the command line as a flag."""

from __future__ import annotations

import shlex
from contextvars import ContextVar

as_flags = ContextVar("as_flags", default=False)


def option(name: str, value: object = None) -> str:
    """What the user would type; without a value, the bare name."""
    if not as_flags.get():
        return name if value is None else f"{name}={value!r}"
    flag = name.replace("_", "-")
    if value is None or isinstance(value, bool):
        return f"--no-{flag}" if value is False else f"--{flag}"
    values = value if isinstance(value, list | tuple) else [value]
    return " ".join(f"--{flag} {shlex.quote(str(one))}" for one in values)
