"""Determinants and samplers for real kernels that are not symmetric."""

from pkgutil import extend_path

__path__ = extend_path(__path__, __name__)
