"""Observed sets: their labels, their forms in memory, and their files."""

from dppfit._data.atomic import atomic_write
from dppfit._data.items import Items, ItemsLike
from dppfit._data.limits import MAX_TABLE_ITEMS, check_table_size
from dppfit._data.matching import Data, as_samples
from dppfit._data.packed import PackedSets
from dppfit._data.reading import read_samples
from dppfit._data.samples import Samples
from dppfit._data.spreadsheet import as_text

__all__ = [
    "MAX_TABLE_ITEMS",
    "Data",
    "Items",
    "ItemsLike",
    "PackedSets",
    "Samples",
    "as_samples",
    "as_text",
    "atomic_write",
    "check_table_size",
    "read_samples",
]
