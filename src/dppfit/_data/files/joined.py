"""Files that hold each whole set in one cell, as "tea,milk" or as "['tea', 'milk']"."""

from __future__ import annotations

import json
import re
from collections import Counter
from dataclasses import replace

import numpy as np

from dpp_ext.data.labels import encode_rows
from dppfit._data import packed
from dppfit._data.files.grid import Grid
from dppfit._data.items import Items
from dppfit._data.packed import PackedSets


def split_cells(sets: PackedSets, items: Items, grid: Grid) -> tuple[PackedSets, Items]:
    """If no set has two items, and the labels are plainly lists, the sets that they list."""
    sizes = np.diff(sets.indptr)
    rows = _listed(list(items.labels)) if sizes.max(initial=0) == 1 else None
    if rows is None:
        return sets, items
    indptr, codes, texts = encode_rows([*rows, []])
    cells = replace(grid, indptr=indptr, codes=codes, texts=texts).respelled(str.strip)
    lists, items = cells.as_sets()
    chosen = np.full(len(sizes), len(rows))
    chosen[sizes > 0] = sets.indices
    return packed.take(lists, chosen), items


def _listed(labels: list[str]) -> list[list[str]] | None:
    if all(label[0] + label[-1] in ("[]", "{}") or label == "set()" for label in labels):
        return [[] if label == "set()" else _inside_brackets(label) for label in labels]
    are_numbers = all(label.replace(" ", "").isdecimal() for label in labels)
    mark = max(" " if are_numbers else ",;|", key="".join(labels).count)
    rows = [[piece.strip() for piece in label.split(mark)] for label in labels]
    uses = Counter(piece for row in rows for piece in set(row))
    # Labels such as "milk, whole" and "milk, skimmed" also share a part, but only that one.
    is_list = any(len(row) > 1 and min(uses[piece] for piece in row) > 1 for row in rows)
    return rows if is_list else None


def _inside_brackets(label: str) -> list[str]:
    """The entries of a list as Python, NumPy or JSON writes it."""
    inner = label[1:-1]
    if "'" not in inner and '"' not in inner:
        return inner.split("," if "," in inner else None)
    found = re.findall(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)\"""", inner)
    return [single or json.loads(f'"{double}"') for single, double in found]
