"""Determinants of principal submatrices, and their derivatives."""

from pkgutil import extend_path

__path__ = extend_path(__path__, __name__)
