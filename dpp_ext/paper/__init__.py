"""The estimators of the paper, and the search for the signs that align two kernels."""

from pkgutil import extend_path

__path__ = extend_path(__path__, __name__)
