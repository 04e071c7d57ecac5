"""The sums over sets of a fit with hidden classes."""

from pkgutil import extend_path

__path__ = extend_path(__path__, __name__)
