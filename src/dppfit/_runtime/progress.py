"""Progress bars on standard error."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from tqdm import tqdm

SECONDS_BEFORE_SHOWING = 1.0


def wants_progress(progress: bool | None) -> bool:
    """`progress=None` means: only at a terminal."""
    if progress is None:
        return sys.stderr is not None and sys.stderr.isatty()
    return bool(progress)


@contextmanager
def progress_bar(
    progress: bool | None, description: str, unit: str, total: int | None = None
) -> Iterator[tqdm[NoReturn] | None]:
    """A bar, or None if none is wanted. Unless asked for, it appears only on long work."""
    if not wants_progress(progress):
        yield None
        return
    from tqdm import tqdm

    delay = 0 if progress else SECONDS_BEFORE_SHOWING
    with tqdm(desc=description, unit=f" {unit}", total=total, delay=delay, leave=False) as bar:
        yield bar
