"""Progress bars on standard error."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from tqdm import tqdm

SECONDS_BEFORE_SHOWING = 1.0


def wants_progress(progress: bool | None) -> bool:
    """`progress=None` means: only at a terminal."""
    if progress is not None:
        return bool(progress) and sys.stderr is not None
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):
        # It is None, closed, or an object that can only write.
        return False


@functools.cache
def _bar_class() -> type[tqdm[NoReturn]]:
    """tqdm's own lock is one of multiprocessing's, and making that fixes the start method."""
    from tqdm import std

    lock = std.TqdmDefaultWriteLock.th_lock  # type: ignore[attr-defined]
    return type("Bar", (std.tqdm,), {"_lock": lock})


@contextmanager
def progress_bar(
    progress: bool | None, description: str, unit: str, total: int | None = None
) -> Iterator[tqdm[NoReturn] | None]:
    """A bar, or None if none is wanted. Unless asked for, it appears only on long work."""
    if not wants_progress(progress):
        yield None
        return
    delay = 0 if progress else SECONDS_BEFORE_SHOWING
    with _bar_class()(
        desc=description, unit=f" {unit}", total=total, delay=delay, leave=False
    ) as bar:
        yield bar
