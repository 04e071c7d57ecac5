"""The vector type, and the choice of instruction set."""

from pkgutil import extend_path

__path__ = extend_path(__path__, __name__)
