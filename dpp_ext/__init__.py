"""The compiled kernels behind dppfit."""

from pkgutil import extend_path

# In a checkout this folder shadows the installed one, which holds the compiled modules.
# Every subpackage does the same.
__path__ = extend_path(__path__, __name__)
