"""Recognises the words that head columns."""

from __future__ import annotations

import re

import numpy as np
from numpy.typing import NDArray

_ID = (
    r"(?i)((set|basket|transaction|order|invoice|receipt|sample|site|plot|session|customer|user"
    r"|row)[ _.-]?(id|no\.?|number|name)?|t?id|index|.*[ _.]id)"
)
_ITEMS = r"(?i)(items?|products?|baskets?|sets?|itemsets?|transactions?|species|item\(s\))"


def names_ids(text: str) -> bool:
    return bool(re.fullmatch(_ID, text))


def names_items(text: str) -> bool:
    return bool(re.fullmatch(_ITEMS, text))


def stem(text: str) -> str | None:
    """What comes before the number that ends a text, if one does."""
    start = text.rstrip("0123456789")
    return None if start == text else start


def is_numbering(words: list[str]) -> bool:
    """Whether the words count columns, as "item 1", "item 2" or 0, 1, 2 do."""
    start = stem(words[0]) if len(words) > 1 else None
    return start is not None and any(
        words == [f"{start}{first + i}" for i in range(len(words))] for first in (0, 1)
    )


def usual(values: NDArray[np.int64]) -> int:
    """The most common value; of several, the largest."""
    counts = np.bincount(values)
    return int(np.flatnonzero(counts == counts.max())[-1])
