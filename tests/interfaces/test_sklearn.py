import numpy as np
import pandas as pd
import pytest
from brute_force import probabilities
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer
from sklearn.utils.estimator_checks import parametrize_with_checks

import dppfit
from dppfit.sklearn import DPPEstimator

TRUTH = dppfit.DPP(L=[[2, 1.8, 0.8], [1.8, 2, 0.9], [0.8, 0.9, 1.5]], items=list("abc"))
DATA = TRUTH.sample(900, rng=0)
X = DATA.to_indicator()


# The checks draw real numbers, which `binarize` turns into sets.
@parametrize_with_checks([DPPEstimator(binarize=0.5, effort=0.1)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "data",
    [X, X.tolist(), csr_array(X), pd.DataFrame(X, columns=list("abc")), DATA, DATA.to_sets()],
)
def test_every_form_of_data_scores_as_enumeration_does(data):
    estimator = DPPEstimator().fit(data)
    expected = np.log(probabilities(dppfit.fit(X).K))[X @ [1, 2, 4]]
    assert estimator.score_samples(data) == pytest.approx(expected)
    assert estimator.score(data) == pytest.approx(expected.mean())


def test_columns_keep_their_names():
    frame = pd.DataFrame(X, columns=["z", "y", "x"])
    assert DPPEstimator().fit(frame).model_.items == ["z", "y", "x"]
    assert DPPEstimator(items=list("xyz")).fit(frame).model_.items == ["z", "y", "x"]


def test_a_grid_search_over_a_pipeline_prefers_the_dpp():
    pipeline = make_pipeline(Binarizer(), DPPEstimator())
    search = GridSearchCV(pipeline, {"dppestimator__rank": [0, None]}, cv=3).fit(3.5 * X)
    assert search.best_params_ == {"dppestimator__rank": None}
    assert search.score(X) == pytest.approx(dppfit.fit(X).log_likelihood)


def test_items_keeps_what_a_fold_lacks():
    sets = [*DATA.to_sets(), {"d"}]
    estimator = clone(DPPEstimator(items=list("abcd"), shrinkage=1))
    assert np.isfinite(cross_val_score(estimator, sets, cv=3)).all()


def test_nonempty_carries_over_to_scores_and_draws():
    rows = dppfit.DPP(L=np.eye(3) / 5).given_nonempty().sample(300, rng=0).to_indicator()
    estimator = DPPEstimator(nonempty=True, shrinkage=100, random_state=0).fit(rows)
    assert estimator.score(rows) == pytest.approx(estimator.result_.log_likelihood)
    assert estimator.sample(300).any(axis=1).all()
    assert (estimator.sample(50) == estimator.sample(50, random_state=0)).all()
    assert estimator.sample(2, np.random.RandomState(0)).shape == (2, 3)


def test_a_row_of_no_weight_is_not_scored():
    estimator = DPPEstimator().fit([[1, 0], [0, 0]])
    assert estimator.score([[1, 0], [0, 1]], sample_weight=[1, 0]) == pytest.approx(np.log(0.5))


def test_quantities_are_refused_without_binarize():
    with pytest.raises(ValueError, match="only 0 and 1"):
        DPPEstimator().fit(2 * X)


@pytest.mark.parametrize("columns", [[0, 1, 2], [2, 0, 1], [30, 10, 20]])
@pytest.mark.parametrize("binarize", [None, 0.5])
def test_integer_column_names_are_matched_by_label(columns, binarize):
    frame = pd.DataFrame(X, columns=columns)
    estimator = DPPEstimator(binarize=binarize).fit(frame)
    assert list(estimator.model_.items) == columns
    for order in (columns[::-1], sorted(columns)):
        assert estimator.score(frame[order]) == pytest.approx(estimator.score(X))
    with pytest.raises(ValueError, match="unknown item 77"):
        estimator.score(frame.rename(columns={columns[0]: 77}))


@pytest.mark.parametrize("sets", [[[0, 1], [1, 2], [0, 2]] * 4, [["a"], ["b"], []] * 4 + [["z"]]])
def test_folds_of_samples_keep_their_items(sets):
    samples, estimator = dppfit.Samples.from_sets(sets), DPPEstimator(rank=0, shrinkage=1)
    scores = cross_val_score(estimator, samples, cv=2)
    assert np.isfinite(scores).all()
    assert scores == pytest.approx(cross_val_score(estimator, samples.to_indicator(), cv=2))
