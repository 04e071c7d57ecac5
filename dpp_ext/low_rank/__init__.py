"""The loops of a fit that is held as a diagonal plus a low rank."""

from pkgutil import extend_path

__path__ = extend_path(__path__, __name__)
