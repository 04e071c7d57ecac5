"""The paper's estimators, and the method of moments."""

from dppfit._families.full import count_parameters as count_parameters
from dppfit._families.full import groups as groups
from dppfit._fitting.estimate import Estimate
from dppfit._fitting.options import FitOptions
from dppfit._fitting.problem import Problem
from dppfit._paper.estimators import unguarded

fit_tables = unguarded.estimate_tables


def accepts(options: FitOptions) -> bool:
    return True


def check_size(n_items: int, options: FitOptions) -> None:
    unguarded.make_estimator(options, n_items)


def fit(problem: Problem) -> Estimate:
    return unguarded.estimate(problem.samples, problem.options)
