"""Determinants of principal blocks, and the likelihood built from them."""

from dppfit._likelihood.determinants import feature_log_dets, set_log_dets
from dppfit._likelihood.engines import count_chunks, prepare, require_data
from dppfit._likelihood.fisher import asymptotic_covariance
from dppfit._likelihood.likelihood import MAX_HESSIAN_ITEMS, Likelihood
from dppfit._likelihood.tables import principal_inverses, principal_minors, probability_table

__all__ = [
    "MAX_HESSIAN_ITEMS",
    "Likelihood",
    "asymptotic_covariance",
    "count_chunks",
    "feature_log_dets",
    "prepare",
    "principal_inverses",
    "principal_minors",
    "probability_table",
    "require_data",
    "set_log_dets",
]
