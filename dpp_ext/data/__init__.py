"""Loops over observed sets, and over the cells of their files."""

from pkgutil import extend_path

__path__ = extend_path(__path__, __name__)
