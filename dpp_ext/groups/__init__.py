"""Many small kernels L = diag(q) S diag(q), one in each vector lane."""

from pkgutil import extend_path

__path__ = extend_path(__path__, __name__)
