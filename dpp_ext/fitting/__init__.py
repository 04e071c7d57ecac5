"""Local maximisers of the likelihood, and the search over them."""

from pkgutil import extend_path

__path__ = extend_path(__path__, __name__)
