"""A scikit-learn density estimator. It needs the extra ``dppfit[sklearn]``."""

from __future__ import annotations

from collections.abc import Sized
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dppfit._checks import finite_number, integer
from dppfit._data import Items, ItemsLike, Samples, as_samples, frames
from dppfit._data.covariate_samples import CovariateSamples, with_covariates
from dppfit._data.inputs import checked_weights
from dppfit._evaluate import samples_for
from dppfit._fit import fit
from dppfit._fitting.scoring import log_probs, mean_log_likelihood
from dppfit._likelihood import require_data
from dppfit._runtime import extras
from dppfit._typing import FloatArray, Seed

extras.require("sklearn", "sklearn", "dppfit.sklearn")

from sklearn.base import BaseEstimator, DensityMixin  # noqa: E402
from sklearn.preprocessing import binarize as above_threshold  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

__all__ = ["DPPEstimator"]


class DPPEstimator(DensityMixin, BaseEstimator):  # type: ignore[misc]
    """A DPP fitted to rows of 0 and 1, with one column for each item.

    X may also be `Samples`, or a list of sets. A list of equal-length lists of numbers is a
    matrix, as elsewhere in scikit-learn.

    Parameters
    ----------
    method, start, rank, nonempty, given_size, shrinkage, classes, symmetric, blocks
        As in `dppfit.fit`. ``rank=0`` fits independent items.
    max_iter, step_size, effort, threads
        As in `dppfit.fit`.
    items : int or sequence, optional
        The labels, unless X names its columns. With a list of sets, it keeps the items that a
        training fold lacks.
    binarize : float, optional
        Values above this count as 1, and the others as 0. By default only 0 and 1 are accepted.
    random_state : int, Generator or RandomState, optional
        Seeds the search and `sample`. Without it, every fit gives the same answer.

    Attributes
    ----------
    result_ : FitResult
    model_ : DPP or Mixture
    n_iter_, converged_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> from dppfit.sklearn import DPPEstimator
    >>> X = dppfit.DPP(L=[[1, 1], [1, 2]]).sample(1000, rng=0).to_indicator()
    >>> estimator = DPPEstimator().fit(X)
    >>> round(estimator.score(X), 1), estimator.sample(5).shape
    (-1.3, (5, 2))
    """

    def __init__(
        self,
        method: str = "mle",
        *,
        start: ArrayLike | None = None,
        rank: int | None = None,
        nonempty: bool = False,
        given_size: bool = False,
        shrinkage: float | Literal["cv"] = 0,
        classes: int | Literal["auto"] | None = None,
        symmetric: bool = True,
        blocks: Any = None,
        max_iter: int | None = None,
        step_size: float | None = None,
        effort: float | None = None,
        items: ItemsLike = None,
        binarize: float | None = None,
        random_state: Seed | np.random.RandomState = None,
        threads: int | None = None,
    ) -> None:
        self.method = method
        self.start = start
        self.rank = rank
        self.nonempty = nonempty
        self.given_size = given_size
        self.shrinkage = shrinkage
        self.classes = classes
        self.symmetric = symmetric
        self.blocks = blocks
        self.max_iter = max_iter
        self.step_size = step_size
        self.effort = effort
        self.items = items
        self.binarize = binarize
        self.random_state = random_state
        self.threads = threads

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(
        self, X: Any, y: None = None, sample_weight: ArrayLike | None = None, covariates: Any = None
    ) -> Self:
        """Fit the model. `y` is ignored, and a weight of two counts a row twice.

        `covariates` has a row for each of X's, as in `dppfit.fit`; the other methods then need it.
        """
        options = self.get_params(deep=False)
        for name in ("items", "binarize", "random_state"):
            del options[name]
        samples = self._training_samples(X)
        if covariates is not None:
            samples = with_covariates(samples, X, covariates)
        samples = _weighted(samples, sample_weight)
        result = fit(samples, rng=_seed(self.random_state), progress=False, **options)
        self.model_, self.result_ = result.model, result
        self.n_iter_, self.converged_ = result.n_iter, result.converged
        return self

    def score_samples(self, X: Any, covariates: Any = None) -> FloatArray:
        """The log-probability of each row; −inf where it is impossible."""
        check_is_fitted(self, "model_")
        condition = self.result_._options.condition
        samples = samples_for(self.model_, self._scored_samples(X), covariates, X)
        return log_probs(self.model_, samples, condition, self.threads)

    def score(
        self, X: Any, y: None = None, sample_weight: ArrayLike | None = None, covariates: Any = None
    ) -> float:
        """The mean log-likelihood of the rows. `y` is ignored."""
        check_is_fitted(self, "model_")
        samples = _weighted(
            samples_for(self.model_, self._scored_samples(X), covariates, X), sample_weight
        )
        require_data(samples)
        return mean_log_likelihood(self.model_, samples, self.result_._options.condition)

    def sample(
        self, n_samples: int = 1, random_state: Seed | np.random.RandomState = None
    ) -> NDArray[np.int32]:
        """Exact draws, as rows of 0 and 1; seeded by the estimator's `random_state` by default."""
        check_is_fitted(self, "model_")
        rng = _seed(self.random_state if random_state is None else random_state)
        count = integer(n_samples, "n_samples")
        draws = self.result_.distribution.sample(count, rng=rng, threads=self.threads)
        return np.asarray(draws.to_indicator())

    def _training_samples(self, X: Any) -> Samples:
        X = frames.listed_sets(X) or X
        self._takes_sets = _lists_sets(X)
        if not self._takes_sets:
            matrix = self._matrix(X, reset=True)
            # scikit-learn keeps only the names that are strings.
            names = getattr(self, "feature_names_in_", frames.column_labels(X))
            return Samples.from_indicator(matrix, self.items if names is None else names)
        items = None if self.items is None else Items.coerce(self.items)
        samples = as_samples(X, items) if isinstance(X, Samples) else Samples.from_sets(X, items)
        self.n_features_in_ = samples.n_items
        self.__dict__.pop("feature_names_in_", None)
        return samples

    def _scored_samples(self, X: Any) -> Samples:
        items, listed = self.model_._items, frames.listed_sets(X)
        # The sets of a test fold may all happen to have one size.
        if listed or _lists_sets(X) or (self._takes_sets and isinstance(X, list | tuple)):
            return as_samples(X, items)
        matrix, names = self._matrix(X, reset=False), frames.names_along(X, 1)
        # Columns that only count go by position, as do names for a model that has none.
        if names and not all(name in items for name in names):
            is_unnamed = items.is_numbered and all(isinstance(name, str) for name in names)
            names = None if is_unnamed else frames.column_labels(X)
        if names is None:
            return as_samples(matrix, items)
        return as_samples(Samples.from_indicator(matrix, names), items)

    def _matrix(self, X: Any, reset: bool) -> Any:
        if self.binarize is None and frames.is_frame(X):
            validate_data(self, X, reset=reset, skip_check_array=True)
            return Samples.from_indicator(X).to_indicator(sparse=True)
        matrix = validate_data(self, X, reset=reset, accept_sparse="csr")
        if self.binarize is None:
            return matrix
        return above_threshold(matrix, threshold=finite_number(self.binarize, "binarize"))


def _lists_sets(X: Any) -> bool:
    """Whether X cannot be a matrix of numbers, and its rows can be sets."""
    is_column = getattr(X, "ndim", None) == 1 and getattr(X, "dtype", None) == np.dtype(object)
    if not (is_column or isinstance(X, list | tuple)):
        return isinstance(X, Samples)
    if not len(X) or not all(isinstance(row, Sized) for row in X):
        return False
    first = next(iter(X))
    is_ragged = any(len(row) != len(first) for row in X)
    has_labels = any(isinstance(item, str) for item in first)
    return is_column or is_ragged or has_labels or isinstance(first, set | frozenset)


def _weighted(samples: Samples, sample_weight: ArrayLike | None) -> Samples:
    if sample_weight is None:
        return samples
    weights, total = checked_weights(sample_weight, "sample_weight")
    if len(weights) != len(samples):
        raise ValueError(f"there are {len(samples)} rows but {len(weights)} in sample_weight")
    if not total:
        raise ValueError("sample_weight needs at least one weight that is not zero")
    if isinstance(samples, CovariateSamples):
        return samples._kept(weights, samples._items)
    indptr, indices, _ = samples._expanded()
    return Samples._from_packed((indptr, indices, weights), samples._items)


def _seed(random_state: Seed | np.random.RandomState) -> Seed:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    return random_state
