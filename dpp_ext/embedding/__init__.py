"""The kernels for Cython, C and Numba. See docs/embedding.md."""

from pkgutil import extend_path

__path__ = extend_path(__path__, __name__)
