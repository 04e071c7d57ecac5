"""Real kernels that are not symmetric, under which items may attract."""

from dppfit._kernels.nonsymmetric.validity import from_ensemble, from_features, from_marginal

__all__ = ["from_ensemble", "from_features", "from_marginal"]
