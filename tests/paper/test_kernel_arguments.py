"""The compiled modules refuse what would take them out of bounds."""

import numpy as np
import pytest

from dpp_ext.fitting.fitter import OUTCOME
from dpp_ext.likelihood.observations import Prepared
from dpp_ext.paper.alignment import best_signs
from dpp_ext.paper.estimator import Estimator
from dpp_ext.paper.pairs import count_in_sets, count_in_tables

TABLE = Prepared(2, 4, np.ones(4))
SETS = Prepared(2, 1, None, (np.array([0, 1]), np.array([1], np.int32), None))
NO_SETS = Prepared(2, 1, None, (np.array([0]), np.array([], np.int32), None))
SGD = Estimator("sgd", np.eye(2), 1, 0.1, 0)


@pytest.mark.parametrize(
    "call",
    [
        lambda: Estimator("sgd", None, 1, 0.1, 0),
        lambda: Estimator("sgd", np.ones((2, 3)), 1, 0.1, 0),
        lambda: Estimator("sgd", np.eye(3), 1, 0.1, 0).fit(TABLE),
        lambda: SGD.fit(NO_SETS),
        lambda: SGD.fit_tables(np.ones((2, 4)), 0, np.empty(1, OUTCOME)),
        lambda: SGD.fit_tables(np.ones((1, 5)), 0, np.empty(1, OUTCOME)),
        lambda: SGD.fit_tables(np.ones((1, 0)), 0, np.empty(1, OUTCOME)),
        lambda: count_in_tables(np.ones((1, 4)), np.array([[0, 2]])),
        lambda: count_in_tables(np.ones((1, 4)), np.array([[0]])),
        lambda: count_in_sets(SETS, np.array([[-1, 0]])),
        lambda: count_in_sets(TABLE, np.array([[0, 1]])),
        lambda: best_signs(np.ones((1, 2, 3)), np.eye(2)),
        lambda: best_signs(np.ones((1, 0, 0)), np.eye(0)),
        lambda: best_signs(np.ones((1, 1001, 1001)), np.eye(1001)),
    ],
)
def test_refused(call):
    with pytest.raises(ValueError, match=r"\w"):
        call()
