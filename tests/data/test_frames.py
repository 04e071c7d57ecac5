"""Whatever carries labels is matched by label, or refused."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from dppfit._data import Items
from dppfit._data.frames import by_label, column_labels, row_labels

ABC = Items.coerce(list("abc"))
L = np.array([[1.0, 0.1, 0.2], [0.1, 2, 0.3], [0.2, 0.3, 3]])
ORDER = [2, 0, 1]
MIXED = L[np.ix_(ORDER, ORDER)]


def test_labels_that_only_count_are_none():
    for value in (L, None, [1], pd.DataFrame(L), pl.DataFrame(L), pl.Series([1]), pa.array([1])):
        assert row_labels(value) is None and column_labels(value) is None
    assert row_labels(pd.Series([5, 6], [1, 0])) == [1, 0]
    assert column_labels(pa.table({"b": [1], "a": [2]})) == ["b", "a"]


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(MIXED, list("cab"), list("cab")),
        pd.DataFrame(L[ORDER], list("cab"), list("abc")),
        pd.DataFrame(MIXED, index=list("cab")),
        pd.DataFrame(MIXED, columns=list("cab")),
        pl.DataFrame(MIXED, schema=list("cab")),
        pl.DataFrame(MIXED, schema=list("cab")).lazy(),
        pa.table(dict(zip("cab", MIXED, strict=True))),
        pd.DataFrame(L),
        L,
    ],
)
def test_a_kernel_is_put_in_the_order_of_the_items(frame):
    assert np.array_equal(by_label(frame, ABC, "L", (0, 1)), L)


def test_integer_labels_are_labels_in_any_order():
    series = pd.Series([10, 11, 12])
    assert by_label(series[ORDER], Items.coerce(3), "q").tolist() == [10, 11, 12]
    assert by_label(series, Items.coerce(ORDER), "q").tolist() == [12, 10, 11]
    assert by_label(series, Items.coerce([3, 2, 1]), "q").tolist() == [10, 11, 12]


@pytest.mark.parametrize(
    ("index", "message"), [("abd", "unknown item 'd'"), ("aab", "'a' 2 times"), ("ab", "item 'c'")]
)
def test_a_mismatch_is_refused_by_name(index, message):
    with pytest.raises(ValueError, match=f"quality.*{message}"):
        by_label(pd.Series(1.0, list(index)), ABC, "quality")


def test_an_indicator_row_is_not_a_set():
    five = Items.coerce(5)
    with pytest.raises(ValueError, match="indicator"):
        five.positions_of_set(np.array([0, 0, 0, 1, 1]), "items")
    assert five.positions_of_set([1, 0, 1], "items").tolist() == [1, 0, 1]
    assert Items.coerce(2).positions_of_set([0, 1], "items").tolist() == [0, 1]
