"""Standard errors and profile likelihood intervals."""

from pkgutil import extend_path

__path__ = extend_path(__path__, __name__)
