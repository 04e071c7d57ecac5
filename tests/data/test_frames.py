"""Whatever carries labels is matched by label, or refused."""

import datetime
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import dppfit
from dppfit._data import Items, Samples, as_samples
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


SETS = [{"a", "c"}, set(), {"b"}, {"a", "b"}]
LISTS = [sorted(row) for row in SETS]
TABLE = {label: [int(label in row) for row in SETS] for label in "cab"}


def test_the_likelihood_matches_a_frame_by_label():
    likelihood, frame = dppfit.Likelihood(SETS), pd.DataFrame(MIXED, list("cab"), list("cab"))
    minors = [np.linalg.det(L[np.ix_(row, row)]) for row in ([0, 2], [1], [0, 1])]
    value = np.log(minors).sum() / 4 - np.log(np.linalg.det(L + np.eye(3)))
    assert likelihood.value(frame) == pytest.approx(value)
    assert np.array_equal(likelihood.gradient(frame), likelihood.gradient(L))
    assert np.array_equal(likelihood.hessian(frame), likelihood.hessian(L))
    assert np.array_equal(likelihood.hessian_vector(L, frame), likelihood.hessian_vector(L, L))
    with pytest.raises(ValueError, match="unknown item 'x'"):
        likelihood.value(frame.rename(index={"a": "x"}))
    bare = dppfit.Likelihood(as_samples(SETS).to_indicator())
    assert bare.value(frame) == bare.value(MIXED)
    assert bare.value(pd.DataFrame(MIXED, ORDER, ORDER)) == pytest.approx(value)


@pytest.mark.parametrize("labels", [list("abc"), [0, 1, 2], [7, 5, 6]])
def test_alignment_matches_frames_by_label(labels):
    frame = pd.DataFrame(L, labels, labels)
    other = (frame * np.outer([1, -1, 1], [1, -1, 1])).iloc[ORDER, ORDER]
    assert dppfit.distance(other, frame) == dppfit.distance(frame, other) == 0
    assert np.array_equal(dppfit.align([other, frame], frame), [L, L])
    assert dppfit.distance(other, MIXED) == 0
    with pytest.raises(ValueError, match="unknown item"):
        dppfit.distance(other, pd.DataFrame(L, list("xyz"), list("xyz")))


@pytest.mark.parametrize(
    "data",
    [
        pa.table(TABLE),
        pa.record_batch(TABLE),
        pl.DataFrame(TABLE),
        pl.DataFrame(TABLE).cast(pl.Boolean).lazy(),
        pd.DataFrame(TABLE).astype({"a": bool}),
        pd.DataFrame(TABLE).astype("boolean"),
        pd.DataFrame(TABLE).astype("int8[pyarrow]"),
        pd.DataFrame(TABLE).astype(pd.SparseDtype(int, 1)),
        pd.DataFrame(TABLE).astype({"a": pd.SparseDtype(bool)}),
        pa.array(LISTS),
        pa.chunked_array([LISTS]),
        pa.table({"basket": LISTS}),
        pl.Series(LISTS),
        pl.DataFrame({"basket": LISTS}),
        pd.Series(LISTS, index=[3, 2, 1, 0]),
        pd.Series(LISTS, dtype=pd.ArrowDtype(pa.list_(pa.string()))),
        pd.DataFrame({"basket": SETS}),
        [["a", "c", ""], [None, np.nan], ["b", pd.NA], ["a", "b"]],
    ],
)
def test_every_library_gives_the_same_sets(data):
    assert as_samples(data).to_sets() == as_samples(data, ABC).to_sets() == SETS


@pytest.mark.filterwarnings("ignore:Allowing arbitrary scalar fill_value")
@pytest.mark.parametrize("dtype", [bool, int, float])
def test_a_sparse_frame_is_not_made_dense(dtype):
    X = sparse.eye_array(200_000, 200, dtype=dtype, format="csc")
    frame = pd.DataFrame.sparse.from_spmatrix(X)
    tracemalloc.start()
    samples = Samples.from_indicator(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200_000 * 200 / 4
    assert (samples.to_indicator(sparse=True) != X).nnz == 0


@pytest.mark.parametrize(
    "data",
    [
        np.array([[2, 0], [np.nan, 1]]),
        np.ma.masked_equal([[1, 0], [2, 1]], 2),
        pd.DataFrame({"a": [1, 0, None]}, dtype="Int8"),
        pd.DataFrame({"a": [True, False, None]}, dtype="boolean"),
        pd.DataFrame({"a": [1, 0, None]}, dtype=pd.SparseDtype(float)),
        pl.DataFrame({"a": [True, None]}),
        pa.table({"a": [1, None]}),
    ],
)
def test_a_missing_value_is_not_an_absence(data):
    with pytest.raises(ValueError, match="neither present nor absent"):
        Samples.from_indicator(data)


def test_padding_does_not_hide_indicator_rows():
    with pytest.raises(ValueError, match="indicator rows"):
        Samples.from_sets([[1, 0, None], [0, 1, 1]])
    assert Samples.from_sets([[0, 1, None], [1, np.nan, np.nan]]).to_sets() == [{0, 1}, {1}]


def test_dates_stay_dates():
    days = np.array(["2020-01-01", "2020-01-02T00:00:00.000000001"], "datetime64[ns]")
    expected = [datetime.datetime(2020, 1, 1), pd.Timestamp(days[1])]
    for samples in (
        Samples.from_sets([days]),
        Samples.from_sets(days[None], items=days),
        Samples.from_sets([list(days)], items=pd.DatetimeIndex(days)),
        Samples.from_long([1, 1], days),
        Samples.from_indicator(pd.DataFrame([[1, 1]], columns=days)),
    ):
        assert samples.items == expected
        assert samples._items.positions(days[::-1], "items").tolist() == [1, 0]


@pytest.mark.parametrize("column", [list, np.array, pd.Series, pl.Series, pa.array])
def test_long_columns_give_sets_in_the_order_of_their_first_rows(column):
    ids, items = column([9, 4, 9, 7, 1, 1, 9]), column(["c", None, "a", "b", "a", "b", "a"])
    assert Samples.from_long(ids, items).to_sets() == SETS
    assert Samples.from_long(column([1, 1]), column([10**12, 5])).items == [5, 10**12]


def test_long_columns_are_checked():
    frame = pd.DataFrame({"member": [1, 1, 2, 1], "day": list("xyxx"), "item": list("abcd")})
    sets = Samples.from_long(frame[["member", "day"]], frame["item"]).to_sets()
    assert sets == [{"a", "d"}, {"b"}, {"c"}]
    for ids, message in ((frame["day"][::-1], "indexes"), ([1], "1 set_ids"), ([None] * 4, "miss")):
        with pytest.raises(ValueError, match=message):
            Samples.from_long(ids, frame["item"])


def test_plain_data_imports_no_library_of_frames():
    code = (
        "import sys, dppfit; dppfit.Likelihood([{0}, {1}]).value([[1, 0], [0, 1]]);"
        "assert not {'pandas', 'narwhals'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_lists_of_one_length_are_sets():
    rows = [[1, 2], [2, 3]]
    columns = pa.array(rows, pa.list_(pa.int32(), 2)), pl.Series(rows, dtype=pl.Array(pl.Int32, 2))
    for column in columns:
        assert as_samples(column).to_sets() == [{1, 2}, {2, 3}]


def test_counts_in_another_order_than_their_sets_are_refused():
    frame = pd.DataFrame({"sets": [[0], [1]], "n": [1, 5]})
    assert Samples.from_sets(frame["sets"], counts=frame["n"]).to_table().tolist() == [0, 1, 5, 0]
    with pytest.raises(ValueError, match="sets and counts have different indexes"):
        Samples.from_sets(frame["sets"], counts=frame["n"].sort_values(ascending=False))
