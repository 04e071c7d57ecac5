"""Dense linear algebra: LAPACK, and vector loops for matrices too small for it."""

from pkgutil import extend_path

__path__ = extend_path(__path__, __name__)
